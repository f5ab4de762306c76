// Functions of one quantised integer that a device would only approximate.

#include "src/backends/common/tables.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

#include <inlay/ops/elementwise.hpp>

namespace inlay::detail::opencl {
namespace {

Status supports_table(const Graph& graph, const Node& node) {
  return needs_table(graph, node) ? Status() : refuse_type(graph[node.inputs[0]]);
}

Result<Unit> lower_table(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const ValueId x = table_source(graph, lowering.node(id));
  const auto bits_of = [&](ValueId value) { return size_of(graph[value].type) == 1 ? "uchar" : "ushort"; };
  Source source("table.cl");
  source.define("X_T", bits_of(x)).define("Y_T", bits_of(lowering.node(id).outputs[0]));
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  INLAY_ASSIGN(const Memory table, pack_table(lowering.region(), {&id, 1}));
  const auto planner = [program, table](const PlanContext& plan, LaunchStep& step) {
    const std::int64_t count = plan.outputs[0].count();
    step.add(program, "look_up_each").args(count, table, Slot::input(0), Slot::output(0)).over(count);
    step.algorithm = "table";
    return Status();
  };
  return lowering.unit({id}, {x}, make_kernel(planner));
}

}  // namespace

std::span<const Rule> table_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Unary, op::Binary>, supports_table, lower_table}};
  return rules;
}

}  // namespace inlay::detail::opencl
