// One step for a decoder's attention and the moves of its heads (heads.hpp). A single token may then take one
// launch, and a prompt whose keys leave the model in fp32 still gets tensor cores.

#include <algorithm>

#include <inlay/ops/attention.hpp>

#include "src/backends/opencl/decoder/heads.hpp"
#include "src/backends/opencl/decoder/token_kernels.hpp"
#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using op::attention_keys;
using op::attention_queries;
using op::attention_values;

/// Plans the step. The attention's inputs follow the mover's, and its result follows theirs.
struct AttentionStep {
  static constexpr std::size_t first_input = HeadMover::input_count;

  const Setup& setup;
  const Node& node;
  HeadMover mover;
  std::shared_ptr<const Kernel> attention;
  std::array<std::optional<std::size_t>, 3> move_of;  ///< For q, k and v.
  bool half_copies = false;
  bool tokens_vary = false;

  std::vector<Placed> operands(const PlanContext& plan) const {
    std::vector<Placed> placed;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<std::size_t> move = i < move_of.size() ? move_of[i] : std::nullopt;
      placed.push_back(move ? Placed{plan.outputs[*move], Slot::output(*move)}
                            : Placed{plan.inputs[first_input + i], Slot::input(first_input + i)});
    }
    return placed;
  }

  /// Whether the keys and the values are added to their pasts alike, at the position where the attention is.
  bool extends_caches() const {
    if (move_of[attention_keys] != 0 || move_of[attention_values] != 1) return false;
    const Move& keys = mover.moves()[0];
    const ValueId starts = node.input(op::attention_starts);
    return keys.has_past() && keys.into == mover.moves()[1].into &&
           (starts == no_value || (keys.into == Move::Into::cache && starts == keys.last->inputs[2]));
  }

  Result<TokenAttention> as_token(const PlanContext& plan, LaunchStep& step, const Placed& y) const {
    INLAY_ASSIGN(Attention described, describe_grouped(node, operands(plan), y, step));
    TokenAttention token{.attention = described, .q = {described.q, described.problem.q_strides}};
    for (const auto& [input, heads] :
         {std::pair(attention_queries, &token.q), std::pair(attention_keys, &token.k),
          std::pair(attention_values, &token.v)}) {
      const std::optional<std::size_t> move = move_of[input];
      if (!move) continue;
      *heads = {input_operand(plan, HeadMover::heads + *move), mover.strides_of_heads(plan, *move)};
      const Node* const rotary = mover.moves()[*move].rotary;
      if (rotary == nullptr) continue;
      heads->turned_pairs = plan.inputs[HeadMover::cosines].shape[2];
      token.cosines = input_operand(plan, HeadMover::cosines);
      token.sines = input_operand(plan, HeadMover::sines);
      token.interleaved = rotary->op.as<op::Rotary>()->interleaved;
      token.angle_batch_stride = HeadMover::angle_batch_stride(plan);
    }
    if (mover.moves()[0].into == Move::Into::concat) {
      token.past = {input_operand(plan, HeadMover::pasts), input_operand(plan, HeadMover::pasts + 1)};
      return token;
    }
    INLAY_ASSIGN(const Fault fault, mover.overflow(plan, step, 0));
    token.positions = input_operand(plan, HeadMover::starts);
    token.attention.fault = Slot::fixed(fault.flag);
    token.attention.problem.fault_code = fault.code;
    return token;
  }

  Status operator()(const PlanContext& plan, LaunchStep& step) const {
    const std::size_t last = mover.moves().size();
    const Placed y{plan.outputs[last], Slot::output(last)};
    const TokenKernels* const kernels = extends_caches() ? token_kernels(setup) : nullptr;
    const bool is_token =
        y.argument.shape[1] == 1 && mover.tokens(plan, 0) == 1 && mover.tokens(plan, 1) == 1;
    if (kernels != nullptr && y.argument.count() > 0 && (is_token || (tokens_vary && step.takes_offers()))) {
      INLAY_ASSIGN(const TokenAttention token, as_token(plan, step, y));
      const bool has_kernel = kernels->takes(step.device(), token);
      if (has_kernel && is_token) {
        for (std::size_t move = 0; move < 2 && !token.past; ++move) mover.add_past(plan, step, move);
        return kernels->add(step, token, false);
      }
      if (has_kernel) INLAY_TRY(kernels->add(step, token, true));
    }

    INLAY_ASSIGN(const std::vector<Slot> copies, mover.add(plan, step));
    std::vector<Placed> inputs = operands(plan);
    for (const std::size_t input : {attention_keys, attention_values}) {
      const std::optional<std::size_t> move = move_of[input];
      if (!half_copies || !move) continue;
      inputs[input].argument.type = DataType::f16;
      inputs[input].slot = copies[*move];
    }
    const std::string moving = step.algorithm;
    if (y.argument.count() > 0) INLAY_TRY(step.include(plan, *attention, inputs, y));
    step.algorithm = text(moving, ", ", step.algorithm);
    return {};
  }
};

// The flags of replaced scores are read at the mask's offsets, so then both are dense.
template <bool replaces>
bool reads_strided(std::size_t input, const Layout& layout) {
  if (input < AttentionStep::first_input) return HeadMover::reads_strided(input, layout);
  input -= AttentionStep::first_input;
  return input < 3 ? is_plain_view(layout) && layout.strides.back() == 1
                   : input == op::attention_mask && !replaces;
}

}  // namespace

Result<Unit> fuse_attention_step(NodeId last, Lowering& lowering) {
  const Node& node = lowering.node(last);
  if (!node.op.is<op::GroupQueryAttention>()) return Unit();
  const Region& region = lowering.region();
  std::vector<Move> moves;
  std::array<std::optional<std::size_t>, 3> move_of;
  for (const std::size_t input : {attention_keys, attention_values, attention_queries}) {
    const ValueId heads = node.inputs[input];
    const std::optional<Move> move = move_ending_at(lowering, region.index().producer(heads));
    if (!move || (move->into == Move::Into::tokens) != (input == attention_queries) ||
        !can_wait_for(lowering, *move, last) || std::ranges::count(node.inputs, heads) > 1)
      continue;
    // A token's launch does not write the turned queries. A mere view needs no move.
    const bool is_private = lowering.free_reader(heads) == last;
    if (input == attention_queries ? !is_private : is_private && !move->has_past() && move->rotary == nullptr)
      continue;
    if (!std::ranges::all_of(moves, [&](const Move& other) { return go_together(lowering, *move, other); }))
      continue;
    move_of[input] = moves.size();
    moves.push_back(*move);
  }
  if (moves.empty()) return Unit();

  const auto is_copied = [&](std::size_t input) {
    const std::optional<std::size_t> move = move_of[input];
    return move && moves[*move].into == Move::Into::by_heads && lowering.fits_half(node.inputs[input]) &&
           lowering.storage(node.inputs[input]) == DataType::f32;
  };
  const bool half_copies = is_copied(attention_keys) && is_copied(attention_values) &&
                           lowering.storage(node.inputs[attention_queries]) == DataType::f16;
  Unit unit;
  INLAY_ASSIGN(HeadMover mover, HeadMover::lower(lowering, std::move(moves), half_copies, unit));
  INLAY_ASSIGN(const Rule* rule, find_rule(lowering.graph(), node));
  INLAY_ASSIGN(Unit alone, rule->lower(last, lowering));
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    unit.inputs.push_back(i < move_of.size() && move_of[i] ? no_value : node.inputs[i]);
  unit.nodes.push_back(last);
  unit.outputs.push_back(node.outputs[0]);
  unit.storage.push_back(alone.storage[0]);
  const bool replaces = node.input(op::attention_replaced) != no_value;
  unit.kernel =
      make_kernel(AttentionStep{lowering.setup(), node, std::move(mover), std::move(alone.kernel), move_of,
                                half_copies, !lowering.graph()[node.outputs[0]].shape.is_static()},
                  replaces ? reads_strided<true> : reads_strided<false>);
  return unit;
}

}  // namespace inlay::detail::opencl
