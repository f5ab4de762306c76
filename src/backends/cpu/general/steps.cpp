#include "src/backends/cpu/general/steps.hpp"

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

class PlannedKernel final : public Kernel {
 public:
  PlannedKernel(const Node& node, const Machine& machine, Planner planner, Inputs inputs)
      : node_(node), machine_(machine), planner_(planner), inputs_(inputs) {}

  bool reads_strided(size_t /*index*/, const Layout& /*layout*/) const override {
    return inputs_ == Inputs::any_strides;
  }
  Planned plan(const PlanContext& context) const override { return planner_({node_, context, machine_}); }

 private:
  const Node& node_;
  Machine machine_;
  Planner planner_;
  Inputs inputs_;
};

bool is_shape_input(const Node& node, size_t index) {
  return index < 32 && (node.op.traits().shape_inputs >> index & 1U) != 0;
}

}  // namespace

Unit planned_unit(NodeId node, const Lowering& lowering, Planner planner, Inputs inputs) {
  const Node& source = lowering.graph().nodes[node];
  Unit unit =
      lowering.unit_of(node, std::make_unique<PlannedKernel>(source, lowering.machine(), planner, inputs));
  for (size_t index = 0; index < unit.inputs.size(); ++index) {
    if (is_shape_input(source, index)) unit.inputs[index] = no_value;
  }
  if (source.op.kind() == OpKind::strided) unit.inputs.resize(1);
  return unit;
}

Status supports_plain(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (value != no_value && graph[value].is_quantized())
        return fail(ErrorCode::unsupported, "there is no CPU kernel for a quantised ", node.op.label());
    }
  }
  return {};
}

Status supports_f32(const Graph& graph, const Node& node, const Machine& machine) {
  INLAY_TRY(supports_plain(graph, node, machine));
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == no_value || is_shape_input(node, index)) continue;
    const DataType type = graph[node.inputs[index]].type;
    if (type != DataType::f32 && (index == 0 || is_float(type))) return no_kernel_for(node, type);
  }
  return {};
}

Status no_kernel_for(const Node& node, DataType type) {
  return fail(ErrorCode::unsupported, "there is no CPU kernel for ", node.op.label(), " on ", type);
}

LineSplit::LineSplit(size_t outer, size_t size, size_t inner, size_t cycles_per_vector, ThreadPool& pool)
    : outer_(outer),
      size_(size),
      inner_(inner),
      threads_(pool.threads_for(outer * size * inner / 8 * cycles_per_vector)),
      band_(threads_ == 1 || outer >= 4 * threads_
                ? inner
                : round_up(ceil_div(inner, threads_), 2 * cache_line_floats)),
      bands_(inner == 0 ? 0 : ceil_div(inner, band_)),
      pool_(&pool) {}

LineSplit::LineSplit(const Shape& shape, std::int64_t axis, size_t cycles_per_vector, ThreadPool& pool)
    : LineSplit(count_of(shape, 0, axis_from_front(axis, shape.rank())),
                static_cast<size_t>(shape[axis_from_front(axis, shape.rank())]),
                count_of(shape, axis_from_front(axis, shape.rank()) + 1, shape.rank()), cycles_per_vector,
                pool) {}

}  // namespace inlay::detail::cpu
