// Gathers and scatters. Indices that come from data are checked on the device.

#include <array>

#include <inlay/ops/movement.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/movement.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// Mirrors indices.cl.
struct Lookup {
  PerAxis index_strides;
  PerAxis sizes;
  PerAxis strides;
  cl_int depth = 0;
  cl_int wide = 0;
};

/// Any gather or scatter, in one form. The element at a position of `shape` pairs with the element of
/// x at that position's offset plus the offset that a tuple of indices chooses.
struct Pairing {
  Shape shape;
  Shape x_strides;
  Shape index_strides;
  Shape chosen_sizes;
  Shape chosen_strides;
  int free_axis = 0;  ///< The axis of `shape` along which positions may choose the same element.

  Lookup lookup(const PerAxis& walked_strides, const Argument& indices) const {
    return {walked_strides, per_axis(chosen_sizes), per_axis(chosen_strides), chosen_sizes.rank(),
            indices.type == DataType::i64 ? 1 : 0};
  }
};

/// Tuples choose among `depth` axes of x from `first`, and take everything inside them.
Pairing pair_slices(const Shape& x, int first, int depth, std::int64_t tuples, bool tuples_per_outer) {
  const Shape strides = dense_strides(x);
  Pairing pairing{.shape = {x.count(0, first), tuples, x.count(first + depth, x.rank())},
                  .x_strides = {x.count(first, x.rank()), 0, 1},
                  .index_strides = {tuples_per_outer ? tuples * depth : 0, depth, 0},
                  .free_axis = 1};
  for (int axis = first; axis < first + depth; ++axis) {
    pairing.chosen_sizes.push_back(x[axis]);
    pairing.chosen_strides.push_back(strides[axis]);
  }
  return pairing;
}

Pairing pair_elements(const Shape& x, const Shape& indices, int axis) {
  Shape strides = dense_strides(x);
  const std::int64_t stride = std::exchange(strides[axis], 0);
  return {indices, strides, dense_strides(indices), {x[axis]}, {stride}, axis};
}

Pairing pair_up(const Op& op, const Shape& x, const Shape& indices) {
  if (const auto* gather = op.as<op::Gather>()) {
    return pair_slices(x, axis_of(gather->axis, x), 1, indices.count(), false);
  }
  if (const auto* gather = op.as<op::GatherElements>())
    return pair_elements(x, indices, axis_of(gather->axis, x));
  if (const auto* scatter = op.as<op::ScatterElements>()) {
    return pair_elements(x, indices, axis_of(scatter->axis, x));
  }
  const auto* gather = op.as<op::GatherND>();
  const int batch_axes = gather != nullptr ? static_cast<int>(gather->batch_dims) : 0;
  return pair_slices(x, batch_axes, static_cast<int>(indices.back()),
                     indices.count(batch_axes, indices.rank() - 1), true);
}

/// The fault to raise for a bad index; none for known indices that are in range, which saves a read.
Result<Fault> index_fault(const Node& node, const Pairing& pairing, const PlanContext& plan,
                          LaunchStep& step) {
  const TensorInfo& indices = plan[node.inputs[1]];
  bool in_range = indices.is_constant();
  for (std::int64_t i = 0; in_range && i < indices.shape.count(); ++i) {
    const std::int64_t index = element_as_integer(indices.type, indices.data.get(), i);
    const std::int64_t size = pairing.chosen_sizes[static_cast<int>(i % pairing.chosen_sizes.rank())];
    in_range = index >= -size && index < size;
  }
  if (in_range) return Fault();
  return step.fault(node, text("an index is out of range for a tensor of shape ", plan.inputs[0].shape));
}

Status supports_gather(const Graph& graph, const Node& node) {
  const DataType type = graph[node.inputs[1]].type;
  if (type == DataType::i32 || type == DataType::i64) return {};
  return fail(ErrorCode::unsupported, "the OpenCL kernel takes int32 or int64 indices, not ", type);
}

Result<Unit> lower_gather(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(const Program program, move_program(lowering, node.inputs[0], node.outputs[0]));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) -> Status {
    const Pairing pairing = pair_up(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    const Walk walk =
        Walk::merged(pairing.shape, {pairing.index_strides, pairing.x_strides, dense_strides(pairing.shape)});
    const Walk::Argument runs = walk.argument(walk.strides[0][0] == 0 ? 4 : 1);
    INLAY_ASSIGN(const Fault fault, index_fault(node, pairing, plan, step));
    step.add(program, "gather")
        .args(runs, pairing.lookup(walk.strides_of(0), plan.inputs[1]), fault.flag, fault.code)
        .args(Slot::input(0), walk.strides_of(1), Slot::input(1), Slot::output(0), walk.strides_of(2))
        .over(runs.items);
    step.algorithm = "gather";
    return {};
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

Status supports_scatter(const Graph& graph, const Node& node) {
  for (const ValueId id : {node.inputs[0], node.inputs[2], node.outputs[0]}) {
    const Value& value = graph[id];
    if (value.is_quantized() ||
        !(is_real(value) || is_integer(value.type) || value.type == DataType::boolean)) {
      return refuse_type(value);
    }
  }
  return supports_gather(graph, node);
}

void add_replacing(const Program& program, const Pairing& pairing, const Fault& fault,
                   const PlanContext& plan, LaunchStep& step) {
  const std::int64_t count = plan.outputs[0].count();
  const Slot claims = step.scratch(count * sizeof(cl_int));
  const Walk walk = Walk::merged(pairing.shape, {pairing.index_strides, pairing.x_strides});
  step.add(program, "clear_claims").args(count, claims).over(count);
  step.add(program, "claim")
      .args(walk.argument(), pairing.lookup(walk.strides_of(0), plan.inputs[1]), fault.flag, fault.code)
      .args(Slot::input(1), claims, walk.strides_of(1))
      .over(pairing.shape.count());
  step.add(program, "settle_claims")
      .args(count, pairing.shape.count(), claims, Slot::input(0), Slot::input(2), Slot::output(0))
      .over(count);
  step.algorithm = "scatter by claims";
}

void add_combining(const Program& program, const Pairing& pairing, const Fault& fault,
                   const PlanContext& plan, LaunchStep& step) {
  const std::int64_t count = plan.outputs[0].count();
  constexpr std::int64_t most_batched_turns = 4096;
  const Shape update_strides = dense_strides(pairing.shape);
  Shape others = pairing.shape;
  const std::int64_t turns = std::exchange(others[pairing.free_axis], 1);
  const Walk walk = Walk::merged(others, {pairing.index_strides, pairing.x_strides, update_strides});
  step.add(program, "start_from").args(count, Slot::input(0), Slot::output(0)).over(count);
  step.add(program, "combine")
      .args(walk.argument(), pairing.lookup(walk.strides_of(0), plan.inputs[1]), fault.flag, fault.code)
      .args(Slot::input(1), Slot::output(0), walk.strides_of(1), Slot::input(2), walk.strides_of(2))
      .args(turns, pairing.index_strides[pairing.free_axis], update_strides[pairing.free_axis])
      .mark_long(turns > most_batched_turns)
      .over(others.count());
  step.algorithm = "scatter in turns";
}

Result<Unit> lower_scatter(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto* by_elements = node.op.as<op::ScatterElements>();
  const auto function =
      by_elements != nullptr ? by_elements->function : node.op.as<op::ScatterND>()->function;
  const bool replaces = function == op::ScatterFunction::replace;

  Source source("types.cl");
  source.file("walk.cl").file("indices.cl").file("scatter.cl");
  source.define("X_T", storage_name(lowering, node.inputs[0]))
      .define("UPDATE_T", storage_name(lowering, node.inputs[2]));
  source.define("Y_T", storage_name(lowering, node.outputs[0]));
  if (!replaces) {
    constexpr std::array combinations = {"", "((a) + (b))", "((a) * (b))", "SMALLER(a, b)", "LARGER(a, b)"};
    const bool is_or =
        function == op::ScatterFunction::add && lowering.storage(node.outputs[0]) == DataType::boolean;
    source.define("COMBINE(a, b)", is_or ? "((a) | (b))" : combinations[static_cast<std::size_t>(function)]);
  }
  INLAY_ASSIGN(const Program program, lowering.context().program(source));

  const auto planner = [program, replaces, &node](const PlanContext& plan, LaunchStep& step) -> Status {
    const Pairing pairing = pair_up(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    INLAY_ASSIGN(const Fault fault, index_fault(node, pairing, plan, step));
    (replaces ? add_replacing : add_combining)(program, pairing, fault, plan, step);
    return {};
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

std::span<const Rule> indexing_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Gather, op::GatherElements, op::GatherND>, supports_gather, lower_gather},
      {is_one_of<op::ScatterElements, op::ScatterND>, supports_scatter, lower_scatter},
  };
  return rules;
}

}  // namespace inlay::detail::opencl
