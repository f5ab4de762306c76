#include <inlay/ops/noise.hpp>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

Status supports(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& noise = *node.op.as<op::Noise>();
  const bool philox = !noise.philox.empty();
  INLAY_ASSIGN(
      const Program program,
      lowering.context().program(Source("noise.cl").define("PHILOX", philox).define("NORMAL", noise.normal)));
  const cl_long2 seeds{{philox ? noise.philox[0] : noise.seed, philox ? noise.philox[1] : 0}};
  const auto planner = [program, seeds](const PlanContext& plan, LaunchStep& step) {
    const std::int64_t count = plan.outputs[0].count();
    step.add(program, "draw_noise").args(seeds, count, Slot::input(0), Slot::output(0)).over(count);
    step.algorithm = "random numbers";
    return Status();
  };
  return lowering.unit({id}, {node.inputs[1]}, make_kernel(planner));
}

}  // namespace

std::span<const Rule> noise_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Noise>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
