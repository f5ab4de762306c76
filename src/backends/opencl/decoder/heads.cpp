// Rotary and CacheAppend. Keys are turned on their way into the cache, and one step serves an attention's q,
// k and v.

#include <algorithm>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/elementwise.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/attention_launch.hpp"
#include "src/backends/opencl/ops/movement.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::size_t most_moves = 3;

struct HeadMove {
  Count pairs, heads, tokens;
  cl_int4 x_strides{}, y_strides{};
  cl_int first_item = INT32_MAX, width = 0, turned_pairs = 0;
  cl_int last_start = -1;
};

/// The kernel's argument; heads.cl explains it.
struct HeadMoves {
  std::array<HeadMove, most_moves> moves;
  cl_int items = 0, interleaved = 0, angle_batch_stride = 0, starts_stride = 0;
  cl_int fault_code = 0;
};

/// The nodes of one move: a Rotary, a CacheAppend, or both.
struct Move {
  std::vector<NodeId> nodes;
  const Node* rotary = nullptr;
  const Node* append = nullptr;
  ValueId x = no_value;
  ValueId y = no_value;
  Program copy_program;
};

/// A step's inputs are each move's cache, each move's x, and what they share.
enum Input : std::uint8_t {
  caches = 0,
  heads = most_moves,
  starts = 2 * most_moves,
  cosines,
  sines,
  input_count
};

struct HeadMover {
  std::vector<Move> moves;
  Program program;

  void add_copy(const PlanContext& plan, LaunchStep& step, std::size_t i) const {
    const Walk walk = Walk::merged({plan.outputs[i].count()}, {{1}});
    const Walk::Argument runs = walk.argument(4);
    step.add(moves[i].copy_program, "copy")
        .args(runs, Slot::input(caches + i), walk.strides_of(0), Slot::output(i), walk.strides_of(0))
        .unless_same(Slot::input(caches + i), Slot::output(i))
        .over(runs.items);
    if (i == 0 && plan.inputs[caches].type == plan.outputs[0].type) step.reusable_inputs = 1U << caches;
  }

  Status operator()(const PlanContext& plan, LaunchStep& step) const {
    HeadMoves all;
    std::vector<Slot> slots(10, Slot::fixed());
    std::int64_t items = 0;
    for (std::size_t i = 0; i < moves.size(); ++i) {
      const Shape& shape = plan.inputs[heads + i].shape;
      const Argument& y = plan.outputs[i];
      HeadMove& move = all.moves[i];
      move = {divide_up(shape[3], 2), shape[2],      shape[1],        strides_of(plan.inputs[heads + i]),
              strides_of(y),          narrow(items), narrow(shape[3])};
      items += shape.count(0, 3) * divide_up(shape[3], 2);
      slots[i] = Slot::output(i);
      slots[most_moves + i] = Slot::input(heads + i);
      if (moves[i].rotary != nullptr) {
        const Shape& angles = plan.inputs[cosines].shape;
        move.turned_pairs = narrow(angles[2]);
        all.interleaved = moves[i].rotary->op.as<op::Rotary>()->interleaved ? 1 : 0;
        all.angle_batch_stride = narrow(angles[0] > 1 ? angles[1] * angles[2] : 0);
        slots[6] = Slot::input(cosines);
        slots[7] = Slot::input(sines);
      }
      if (moves[i].append == nullptr) continue;
      std::swap(move.y_strides.s[1], move.y_strides.s[2]);
      move.last_start = narrow(y.shape[2] - shape[1]);
      add_copy(plan, step, i);
      if (all.fault_code != 0) continue;
      INLAY_ASSIGN(
          const Fault fault,
          step.fault(*moves[i].append,
                     text(shape[1], " tokens from their start on do not fit a cache of ", y.shape[2])));
      all.starts_stride = plan.inputs[starts].count() > 1 ? 1 : 0;
      all.fault_code = fault.code;
      slots[8] = Slot::input(starts);
      slots[9] = Slot::fixed(fault.flag);
    }
    if (items > INT32_MAX - (1 << 20))
      return fail(ErrorCode::limit_exceeded, "the heads are beyond the 32-bit indices of the OpenCL kernels");
    all.items = narrow(items);
    step.add(program, "move_heads").bundle(slots).args(all).over(items);
    const bool turns = std::ranges::any_of(moves, &Move::rotary);
    step.algorithm = all.fault_code == 0 ? "rotation" : turns ? "rotation and append" : "append";
    return {};
  }
};

Status supports(const Graph& graph, const Node& node) {
  return require_plain_floats(graph, {node.inputs[0], node.inputs[1]});
}

/// The move that ends at a Rotary or a CacheAppend.
Move move_ending_at(const Lowering& lowering, NodeId id) {
  const Graph& graph = lowering.graph();
  const Node& last = lowering.node(id);
  if (last.op.is<op::Rotary>()) return {{id}, &last, nullptr, last.inputs[0], last.outputs[0]};
  Move move{{id}, nullptr, &last, last.inputs[1], last.outputs[0]};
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
  take_producer([&](const Node& node) {
    return node.op.is<op::Cast>() && is_plain_float(graph[node.inputs[0]]) &&
           graph[node.outputs[0]].type == graph[move.y].type;
  });
  move.rotary = take_producer(is_one_of<op::Rotary>);
  return move;
}

/// Whether one program and one set of angles and starts serve both, and nothing reads either's result before
/// the node `last`.
bool go_together(const Lowering& lowering, const Move& a, const Move& b, NodeId last) {
  const auto is_read_later = [&](const Move& move) {
    return std::ranges::all_of(lowering.region().index().readers(move.y), [&](NodeId reader) {
      return reader > last || lowering.node(reader).op.kind() == OpKind::shape;
    });
  };
  const auto interleaves = [](const Move& move) { return move.rotary->op.as<op::Rotary>()->interleaved; };
  const bool both_turn = a.rotary != nullptr && b.rotary != nullptr;
  const bool both_append = a.append != nullptr && b.append != nullptr;
  const bool same_kind = (a.append != nullptr) == (b.append != nullptr);
  return a.y != b.y && is_read_later(a) && is_read_later(b) &&
         lowering.storage(a.x) == lowering.storage(b.x) &&
         (!same_kind || lowering.storage(a.y) == lowering.storage(b.y)) &&
         (!both_append || a.append->inputs[2] == b.append->inputs[2]) &&
         (!both_turn || (a.rotary->inputs[1] == b.rotary->inputs[1] &&
                         a.rotary->inputs[2] == b.rotary->inputs[2] && interleaves(a) == interleaves(b)));
}

/// The move that ends at `last`, and those that feed the same attention.
std::vector<Move> find_moves(const Lowering& lowering, NodeId last) {
  const GraphIndex& index = lowering.region().index();
  std::vector<Move> moves{move_ending_at(lowering, last)};
  for (const NodeId reader : index.readers(moves[0].y)) {
    const Node& attention = lowering.node(reader);
    for (std::size_t input = 0; is_attention(attention.op) && input < 3 && moves.size() < most_moves;
         ++input) {
      const NodeId id = index.producer(attention.inputs[input]);
      if (!lowering.is_free(id) || !is_one_of<op::Rotary, op::CacheAppend>(lowering.node(id))) continue;
      const Move move = move_ending_at(lowering, id);
      if (std::ranges::all_of(moves,
                              [&](const Move& other) { return go_together(lowering, move, other, last); }))
        moves.push_back(move);
    }
  }
  return moves;
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  HeadMover mover{find_moves(lowering, id)};
  Unit unit{.inputs = std::vector<ValueId>(input_count, no_value)};
  // One that is absent takes the other's type, which spares a program.
  ValueId turned = mover.moves[0].y;
  ValueId cache = turned;
  for (std::size_t i = 0; i < mover.moves.size(); ++i) {
    Move& move = mover.moves[i];
    unit.nodes.insert(unit.nodes.end(), move.nodes.begin(), move.nodes.end());
    unit.inputs[heads + i] = move.x;
    unit.outputs.push_back(move.y);
    unit.storage.push_back(lowering.storage(move.y));
    (move.append != nullptr ? cache : turned) = move.y;
    if (move.rotary != nullptr)
      std::copy_n(move.rotary->inputs.begin() + 1, 2, unit.inputs.begin() + cosines);
    if (move.append == nullptr) continue;
    unit.inputs[caches + i] = move.append->inputs[0];
    unit.inputs[starts] = move.append->inputs[2];
    INLAY_ASSIGN(move.copy_program, move_program(lowering, move.append->inputs[0], move.y));
  }
  std::ranges::sort(unit.nodes);

  Source source("heads.cl");
  source.define("X_T", storage_name(lowering, unit.inputs[heads]))
      .define("COS_T", storage_name(lowering, unit.inputs[cosines]))
      .define("SIN_T", storage_name(lowering, unit.inputs[sines]))
      .define("Y_T", storage_name(lowering, turned))
      .define("CACHE_T", storage_name(lowering, cache));
  INLAY_ASSIGN(mover.program, lowering.context().program(source));
  unit.kernel =
      make_kernel(mover, [](std::size_t input, const Layout&) { return input >= heads && input < starts; });
  return unit;
}

}  // namespace

std::span<const Rule> head_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Rotary, op::CacheAppend>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
