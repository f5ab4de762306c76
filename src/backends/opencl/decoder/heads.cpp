// Rotary and CacheAppend. Keys are turned on their way into the cache, and one step serves an attention's q,
// k and v.

#include "src/backends/opencl/decoder/heads.hpp"

#include <algorithm>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/attention_launch.hpp"
#include "src/backends/opencl/ops/movement.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using enum Move::Into;

struct HeadMove {
  Count pairs, heads, runs;
  cl_int4 x_strides{}, y_strides{};
  cl_int first_item = INT32_MAX, width = 0, turned_pairs = 0;
  cl_int last_start = -1, has_start = 0, copy_offset = -1, tokens = 0;
};

/// The kernel's argument; heads.cl explains it.
struct HeadMoves {
  std::array<HeadMove, HeadMover::most_moves> moves;
  cl_int items = 0, interleaved = 0, angle_batch_stride = 0, starts_stride = 0;
  cl_int fault_code = 0;
};

/// Whether the node swaps the axes of tokens and of heads, which for one of either is a reshape.
bool swaps_tokens_and_heads(const Graph& graph, const Node& node) {
  if (const auto* transpose = node.op.as<op::Transpose>())
    return transpose->permutation == std::vector<std::int64_t>{0, 2, 1, 3};
  const Shape& x = graph[node.inputs[0]].shape;
  return node.op.is<op::Reshape>() && x.rank() == 4 && x.is_static() && (x[1] == 1 || x[2] == 1) &&
         graph[node.outputs[0]].shape == Shape{x[0], x[2], x[1], x[3]};
}

Status supports(const Graph& graph, const Node& node) {
  return require_plain_floats(graph, {node.inputs[0], node.inputs[1]});
}

/// The move that ends at `last`, and those that feed the same attention.
std::vector<Move> find_moves(const Lowering& lowering, const Move& own, NodeId last) {
  const GraphIndex& index = lowering.region().index();
  std::vector<Move> moves{own};
  for (const NodeId reader :
       can_wait_for(lowering, own, last) ? index.readers(own.y()) : std::span<const NodeId>()) {
    const Node& attention = lowering.node(reader);
    for (std::size_t input = 0;
         is_attention(attention.op) && input < 3 && moves.size() < HeadMover::most_moves; ++input) {
      const std::optional<Move> move = move_ending_at(lowering, index.producer(attention.inputs[input]));
      if (move && move->rotary == nullptr && move->into != cache) continue;
      if (move && can_wait_for(lowering, *move, last) &&
          std::ranges::all_of(moves, [&](const Move& other) { return go_together(lowering, *move, other); }))
        moves.push_back(*move);
    }
  }
  return moves;
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const std::optional<Move> own = move_ending_at(lowering, id);
  if (!own) return refuse_type(lowering.graph()[lowering.node(id).outputs[0]]);
  Unit unit;
  INLAY_ASSIGN(const HeadMover mover,
               HeadMover::lower(lowering, find_moves(lowering, *own, id), false, unit));
  unit.kernel = make_kernel(
      [mover](const PlanContext& plan, LaunchStep& step) { return mover.add(plan, step).status(); },
      HeadMover::reads_strided);
  return unit;
}

}  // namespace

std::optional<Move> move_ending_at(const Lowering& lowering, NodeId id) {
  if (!lowering.is_free(id)) return std::nullopt;
  const Graph& graph = lowering.graph();
  const Node& last = lowering.node(id);
  if (last.op.is<op::Rotary>()) return Move{{id}, tokens, &last, &last, last.inputs[0]};
  const Value& y = graph[last.outputs[0]];
  const auto* joins = last.op.as<op::Concat>();
  Move move{.nodes = {id}, .last = &last};
  if (last.op.is<op::CacheAppend>()) {
    move.into = cache;
  } else if (!is_plain_float(y) || y.shape.rank() != 4) {
    return std::nullopt;
  } else if (joins != nullptr && last.inputs.size() == 2 && axis_of(joins->axis, y.shape) == 2) {
    move.into = concat;
    move.x_is_by_heads = true;
  } else if (last.op.is<op::Transpose>() && swaps_tokens_and_heads(graph, last)) {
    move.into = by_heads;
  } else {
    return std::nullopt;
  }
  move.x = last.inputs[move.has_past() ? 1 : 0];

  // The node that makes the heads for this move alone, which then covers it.
  const auto take_producer = [&](const auto& fits) -> const Node* {
    const NodeId producer = lowering.region().index().producer(move.x);
    if (!lowering.is_free(producer) || lowering.free_reader(move.x) != move.nodes.back() ||
        !fits(lowering.node(producer))) {
      return nullptr;
    }
    move.nodes.push_back(producer);
    move.x = lowering.node(producer).inputs[0];
    return &lowering.node(producer);
  };
  const auto rounds = [&](const Node& node) {
    return node.op.is<op::Cast>() && is_plain_float(graph[node.inputs[0]]) &&
           graph[node.outputs[0]].type == y.type && lowering.storage(move.y()) == y.type;
  };
  const bool is_rounded = take_producer(rounds) != nullptr;
  if (move.x_is_by_heads) {
    move.x_is_by_heads =
        take_producer([&](const Node& node) { return swaps_tokens_and_heads(graph, node); }) == nullptr;
    if (!is_rounded) take_producer(rounds);
  }
  if (!move.x_is_by_heads) move.rotary = take_producer(is_one_of<op::Rotary>);
  return move;
}

bool can_wait_for(const Lowering& lowering, const Move& move, NodeId last) {
  return std::ranges::all_of(lowering.region().index().readers(move.y()), [&](NodeId reader) {
    return reader > last || lowering.node(reader).op.kind() == OpKind::shape ||
           (reader == last && is_attention(lowering.node(last).op));
  });
}

bool go_together(const Lowering& lowering, const Move& a, const Move& b) {
  const auto interleaves = [](const Move& move) { return move.rotary->op.as<op::Rotary>()->interleaved; };
  const bool both_turn = a.rotary != nullptr && b.rotary != nullptr;
  const bool same_kind = (a.into == tokens) == (b.into == tokens);
  return a.y() != b.y() && lowering.storage(a.x) == lowering.storage(b.x) &&
         (!same_kind || lowering.storage(a.y()) == lowering.storage(b.y())) &&
         (a.into != cache || b.into != cache || a.last->inputs[2] == b.last->inputs[2]) &&
         (!both_turn || (a.rotary->inputs[1] == b.rotary->inputs[1] &&
                         a.rotary->inputs[2] == b.rotary->inputs[2] && interleaves(a) == interleaves(b)));
}

Result<HeadMover> HeadMover::lower(Lowering& lowering, std::vector<Move> moves, bool half_copies,
                                   Unit& unit) {
  HeadMover mover;
  unit.inputs.assign(input_count, no_value);
  // One that is absent takes the other's type, which spares a program.
  ValueId turned = moves[0].y();
  ValueId cached = turned;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    const Move& move = moves[i];
    unit.nodes.insert(unit.nodes.end(), move.nodes.begin(), move.nodes.end());
    unit.inputs[heads + i] = move.x;
    unit.outputs.push_back(move.y());
    unit.storage.push_back(lowering.storage(move.y()));
    (move.into == Move::Into::tokens ? turned : cached) = move.y();
    if (move.rotary != nullptr)
      std::copy_n(move.rotary->inputs.begin() + 1, 2, unit.inputs.begin() + cosines);
    if (move.into == cache) unit.inputs[starts] = move.last->inputs[2];
    Program& copy = mover.copy_programs_.emplace_back();
    if (!move.has_past()) continue;
    unit.inputs[pasts + i] = move.last->inputs[0];
    INLAY_ASSIGN(copy, move_program(lowering, move.last->inputs[0], move.y()));
  }
  std::ranges::sort(unit.nodes);

  mover.source_.define("X_T", storage_name(lowering, unit.inputs[heads]))
      .define("COS_T", storage_name(lowering, unit.inputs[cosines]))
      .define("SIN_T", storage_name(lowering, unit.inputs[sines]))
      .define("Y_T", storage_name(lowering, turned))
      .define("CACHE_T", storage_name(lowering, cached))
      .define("HALF_COPIES", half_copies);
  mover.moves_ = std::move(moves);
  mover.half_copies_ = half_copies;
  return mover;
}

cl_int4 HeadMover::strides_of_heads(const PlanContext& plan, std::size_t move) const {
  cl_int4 strides = strides_of(plan.inputs[heads + move]);
  if (moves_[move].x_is_by_heads) std::swap(strides.s[1], strides.s[2]);
  return strides;
}

std::int64_t HeadMover::tokens(const PlanContext& plan, std::size_t move) const {
  return plan.inputs[heads + move].shape[moves_[move].x_is_by_heads ? 2 : 1];
}

std::int64_t HeadMover::angle_batch_stride(const PlanContext& plan) {
  const Shape& angles = plan.inputs[cosines].shape;
  return angles[0] > 1 ? angles[1] * angles[2] : 0;
}

Result<Fault> HeadMover::overflow(const PlanContext& plan, LaunchStep& step, std::size_t move) const {
  return step.fault(*moves_[move].last,
                    text(tokens(plan, move), " tokens from their start on do not fit a cache of ",
                         plan.outputs[move].shape[2]));
}

void HeadMover::add_past(const PlanContext& plan, LaunchStep& step, std::size_t move) const {
  const Argument& past = plan.inputs[pasts + move];
  const Walk walk =
      Walk::merged(past.shape, {dense_strides(past.shape), dense_strides(plan.outputs[move].shape)});
  // A run is written to neighbouring places.
  const Walk::Argument runs = walk.argument(walk.strides[1][0] == 1 ? 4 : 1);
  Launch& copy = step.add(copy_programs_[move], "copy");
  copy.args(runs, Slot::input(pasts + move), walk.strides_of(0), Slot::output(move), walk.strides_of(1))
      .over(runs.items);
  if (moves_[move].into != cache) return;
  copy.unless_same(Slot::input(pasts + move), Slot::output(move));
  if (move == 0 && past.type == plan.outputs[0].type) step.reusable_inputs = 1U << pasts;
}

bool HeadMover::moves_vectors(const PlanContext& plan) const {
  for (std::size_t i = 0; i < moves_.size(); ++i) {
    const cl_int4 strides = strides_of_heads(plan, i);
    const std::int64_t turned = moves_[i].rotary != nullptr ? plan.inputs[cosines].shape[2] : 0;
    if (plan.inputs[heads + i].shape[3] % 8 != 0 || strides.s[3] != 1 ||
        (strides.s[0] | strides.s[1] | strides.s[2] | turned) % 4 != 0)
      return false;
  }
  return true;
}

Result<std::vector<Slot>> HeadMover::add(const PlanContext& plan, LaunchStep& step) const {
  const std::int64_t width = moves_vectors(plan) ? 4 : 1;
  const std::int64_t run = width == 4 ? 3 : 8;
  INLAY_ASSIGN(const Program program,
               step.context().program(Source(source_).define("WIDTH", width).define("RUN", run)));
  HeadMoves all;
  std::vector<Slot> slots(11, Slot::fixed());
  std::vector<Slot> copies(moves_.size(), Slot::fixed());
  std::int64_t items = 0;
  for (std::size_t i = 0; i < moves_.size(); ++i) {
    const Move& own = moves_[i];
    Shape shape = plan.inputs[heads + i].shape;
    if (own.x_is_by_heads) std::swap(shape[1], shape[2]);
    const Argument& y = plan.outputs[i];
    HeadMove& move = all.moves[i];
    move = {divide_up(shape[3], 2 * width),
            shape[2],
            divide_up(shape[1], run),
            strides_of_heads(plan, i),
            strides_of(y),
            narrow(items),
            narrow(shape[3])};
    move.tokens = narrow(shape[1]);
    items += shape[0] * divide_up(shape[1], run) * shape[2] * divide_up(shape[3], 2 * width);
    slots[i] = Slot::output(i);
    slots[most_moves + i] = Slot::input(heads + i);
    if (own.rotary != nullptr) {
      move.turned_pairs = narrow(plan.inputs[cosines].shape[2]);
      all.interleaved = own.rotary->op.as<op::Rotary>()->interleaved ? 1 : 0;
      all.angle_batch_stride = narrow(angle_batch_stride(plan));
      slots[6] = Slot::input(cosines);
      slots[7] = Slot::input(sines);
    }
    if (own.into == Move::Into::tokens) continue;
    std::swap(move.y_strides.s[1], move.y_strides.s[2]);
    move.last_start = narrow(y.shape[2] - shape[1]);
    if (own.has_past()) add_past(plan, step, i);
    if (own.into == by_heads && half_copies_) {
      copies[i] = step.scratch(y.count() * sizeof(Half));
      slots[10] = Slot::scratch();
      move.copy_offset = narrow(static_cast<std::int64_t>(copies[i].skip / sizeof(Half)));
    }
    move.has_start = own.into == cache ? 1 : 0;
    if (own.into != cache || all.fault_code != 0) continue;
    INLAY_ASSIGN(const Fault fault, overflow(plan, step, i));
    all.starts_stride = plan.inputs[starts].count() > 1 ? 1 : 0;
    all.fault_code = fault.code;
    slots[8] = Slot::input(starts);
    slots[9] = Slot::fixed(fault.flag);
  }
  if (std::max<std::int64_t>(items, step.scratch_bytes / 2) > INT32_MAX - (1 << 20))
    return fail(ErrorCode::limit_exceeded, "the heads are beyond the 32-bit indices of the OpenCL kernels");
  all.items = narrow(items);
  step.add(program, "move_heads").bundle(slots).args(all).over(items);
  const bool turns = std::ranges::any_of(moves_, &Move::rotary);
  const bool appends = std::ranges::any_of(moves_, &Move::has_past);
  step.algorithm = !turns ? "append" : appends ? "rotation and append" : "rotation";
  return copies;
}

std::span<const Rule> head_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Rotary, op::CacheAppend>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
