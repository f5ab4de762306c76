#include <algorithm>

#include <inlay/ops/quantize.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

Status supports_dynamic_quantize(const Graph& graph, const Node& node) {
  const Value& x = graph[node.inputs[0]];
  return x.type == DataType::f32 && node.outputs[0] != no_value ? Status() : refuse_type(x);
}

Result<Unit> lower_dynamic_quantize(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  Source source("team.cl");
  source.file("rounding.cl")
      .file("dynamic_quantize.cl")
      .define("X_T", storage_name(lowering, node.inputs[0]));
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) {
    constexpr std::int64_t most_shares = 32;
    const std::int64_t count = plan.inputs[0].count();
    Launch& find = step.add(program, "find_ranges");
    const std::int64_t group = find.group_size(Teams::largest_group);
    const std::int64_t shares = std::clamp<std::int64_t>(count / (4 * group), 1, most_shares);
    const Slot ranges = step.scratch(shares * sizeof(cl_float2));
    find.args(Teams(step.device(), group, 1, group, true).shape, count, Slot::input(0), ranges)
        .over({shares * group}, {group});
    step.add(program, "quantize_by_range")
        .args(count, shares, ranges, Slot::input(0), Slot::output(0), output_slot(node, 1),
              output_slot(node, 2))
        .over(std::max<std::int64_t>(count, 1));
    step.algorithm = "range, then rounding";
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

std::span<const Rule> dynamic_quantize_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::DynamicQuantize>, supports_dynamic_quantize, lower_dynamic_quantize}};
  return rules;
}

}  // namespace inlay::detail::opencl
