// Rotary and CacheAppend. Keys are turned on their way into the cache.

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

/// The kernel's argument; heads.cl explains it.
struct HeadMove {
  Count pairs, heads, tokens;
  cl_int4 x_strides{}, y_strides{};
  cl_int items = 0, width = 0;
  cl_int turned_pairs = 0, interleaved = 0, angle_batch_stride = 0;
  cl_int last_start = -1;
  cl_int starts_stride = 0, fault_code = 0;
};

/// The inputs of a step. Only x is always there.
enum Input : std::uint8_t { cache, x, starts, cosines, sines, input_count };

/// Plans the step of a Rotary, a CacheAppend, or both.
struct HeadMover {
  const Node* rotary = nullptr;
  const Node* append = nullptr;
  Program program, copy_program;

  void add_copy(const PlanContext& plan, LaunchStep& step) const {
    const Walk walk = Walk::merged({plan.outputs[0].count()}, {{1}});
    const Walk::Argument runs = walk.argument(4);
    step.add(copy_program, "copy")
        .args(runs, Slot::input(cache), walk.strides_of(0), Slot::output(0), walk.strides_of(0))
        .unless_same(Slot::input(cache), Slot::output(0))
        .over(runs.items);
    if (plan.inputs[cache].type == plan.outputs[0].type) step.reusable_inputs = 1U << cache;
  }

  Status operator()(const PlanContext& plan, LaunchStep& step) const {
    const Shape& shape = plan.inputs[x].shape;
    const Argument& y = plan.outputs[0];
    HeadMove move{.pairs = divide_up(shape[3], 2),
                  .heads = shape[2],
                  .tokens = shape[1],
                  .x_strides = strides_of(plan.inputs[x]),
                  .y_strides = strides_of(y),
                  .items = narrow(shape.count(0, 3) * divide_up(shape[3], 2)),
                  .width = narrow(shape[3])};
    std::vector<Slot> slots(6, Slot::fixed());
    slots[0] = Slot::output(0);
    slots[1] = Slot::input(x);
    if (rotary != nullptr) {
      const Shape& angles = plan.inputs[cosines].shape;
      move.turned_pairs = narrow(angles[2]);
      move.interleaved = rotary->op.as<op::Rotary>()->interleaved ? 1 : 0;
      move.angle_batch_stride = narrow(angles[0] > 1 ? angles[1] * angles[2] : 0);
      slots[2] = Slot::input(cosines);
      slots[3] = Slot::input(sines);
    }
    if (append != nullptr) {
      INLAY_ASSIGN(const Fault fault,
                   step.fault(*append, text(shape[1], " tokens from their start on do not fit a cache of ",
                                            y.shape[2])));
      std::swap(move.y_strides.s[1], move.y_strides.s[2]);
      move.last_start = narrow(y.shape[2] - shape[1]);
      move.starts_stride = plan.inputs[starts].count() > 1 ? 1 : 0;
      move.fault_code = fault.code;
      slots[4] = Slot::input(starts);
      slots[5] = Slot::fixed(fault.flag);
      add_copy(plan, step);
    }
    step.add(program, "move_heads").bundle(slots).args(move).over(move.items);
    step.algorithm = append == nullptr ? "rotation" : rotary == nullptr ? "append" : "rotation and append";
    return {};
  }
};

Status supports(const Graph& graph, const Node& node) {
  return require_plain_floats(graph, {node.inputs[0], node.inputs[1]});
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& last = lowering.node(id);
  HeadMover mover;
  std::vector<NodeId> nodes{id};
  std::vector<ValueId> inputs(input_count, no_value);
  // The node of type `T` that makes the heads for this step alone, which then covers it.
  const auto take_producer = [&]<class T>(const auto& fits) -> const Node* {
    const NodeId producer = lowering.region().index().producer(inputs[x]);
    if (!lowering.is_free(producer) || lowering.free_reader(inputs[x]) != nodes.front()) return nullptr;
    const Node& node = lowering.node(producer);
    if (!node.op.is<T>() || !fits(node)) return nullptr;
    nodes.insert(nodes.begin(), producer);
    inputs[x] = node.inputs[0];
    return &node;
  };
  if (last.op.is<op::Rotary>()) {
    mover.rotary = &last;
    inputs[x] = last.inputs[0];
  } else {
    mover.append = &last;
    std::ranges::copy(last.inputs, inputs.begin());
    INLAY_ASSIGN(mover.copy_program, move_program(lowering, inputs[cache], last.outputs[0]));
    const Graph& graph = lowering.graph();
    take_producer.operator()<op::Cast>([&](const Node& cast) {
      return is_plain_float(graph[cast.inputs[0]]) &&
             graph[cast.outputs[0]].type == graph[inputs[cache]].type;
    });
    mover.rotary = take_producer.operator()<op::Rotary>([](const Node&) { return true; });
  }
  if (mover.rotary != nullptr) std::copy_n(mover.rotary->inputs.begin() + 1, 2, inputs.begin() + cosines);

  Source source("heads.cl");
  source.define("X_T", storage_name(lowering, inputs[x]))
      .define("Y_T", storage_name(lowering, last.outputs[0]));
  source.define("COS_T", storage_name(lowering, inputs[cosines]))
      .define("SIN_T", storage_name(lowering, inputs[sines]));
  INLAY_ASSIGN(mover.program, lowering.context().program(source));
  return lowering.unit(std::move(nodes), std::move(inputs),
                       make_kernel(mover, [](std::size_t input, const Layout&) { return input == x; }));
}

}  // namespace

std::span<const Rule> head_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Rotary, op::CacheAppend>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
