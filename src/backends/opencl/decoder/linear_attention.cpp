// LinearAttention as one launch: linear_attention.cl.

#include <algorithm>
#include <bit>

#include <inlay/ops/linear_attention.hpp>

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// The kernel's argument.
struct LinearProblem {
  Count columns, heads, key_sharers, query_sharers;
  cl_int teams = 0, tokens = 0, rows = 0;
  cl_int results = 0, decays = 0, has_beta = 0, keeps_state = 0;
};

Status check_key_size(const Shape& keys) {
  constexpr std::int64_t widest = 1024;
  if (keys.rank() < 1 || keys.back() <= widest) return {};
  return fail(ErrorCode::unsupported, "the OpenCL kernel takes keys of up to ", widest, " channels");
}

Status plan_scan(const Node& node, const PlanContext& plan, LaunchStep& step) {
  const Shape& state = plan.inputs[op::linear_state].shape;
  const Shape& queries = plan.inputs[op::linear_queries].shape;
  INLAY_TRY(check_key_size(queries));
  const auto slot = [](const std::optional<Slot>& given) { return given.value_or(Slot::fixed()); };
  const std::int64_t results = std::max(queries[2], state[1]);
  const LinearProblem problem{
      .columns = state[3],
      .heads = state[1],
      .key_sharers = state[1] / plan.inputs[op::linear_keys].shape[2],
      .query_sharers = results / queries[2],
      .teams = narrow(state[0] * state[1] * state[3]),
      .tokens = narrow(queries[1]),
      .rows = narrow(state[2]),
      .results = narrow(results / state[1]),
      .decays = input_slot(node, op::linear_decay) ? narrow(plan.inputs[op::linear_decay].shape[3]) : 0,
      .has_beta = input_slot(node, op::linear_beta) ? 1 : 0,
      .keeps_state = output_slot(node, 1) ? 1 : 0};

  // A processor's core does best with a column to itself.
  const DeviceProfile& device = step.device();
  const auto wanted =
      static_cast<std::size_t>(std::clamp<std::int64_t>(state[2] / 8, 1, device.is_gpu ? 32 : 1));
  for (std::size_t team = device.group_size(wanted);; team /= 2) {
    const auto size = static_cast<std::int64_t>(team);
    INLAY_ASSIGN(
        const Program program,
        step.context().program(Source("team.cl")
                                   .file("linear_attention.cl")
                                   .define("TEAM_SIZE_LOG2", std::countr_zero(team))
                                   .define("HELD", std::max<std::int64_t>(divide_up(state[2], size), 1))));
    // A compiler may allow this kernel a smaller work-group than the device does.
    const std::int64_t group = Launch(step.context(), program, "linear_attention").group_size(128);
    if (group < size) continue;
    step.add(program, "linear_attention")
        .bundle({Slot::output(0), slot(output_slot(node, 1)), Slot::input(op::linear_queries),
                 Slot::input(op::linear_keys), Slot::input(op::linear_values), Slot::input(op::linear_state),
                 slot(input_slot(node, op::linear_decay)), slot(input_slot(node, op::linear_beta))})
        .args(problem)
        .costs(static_cast<double>(state.count()) * problem.tokens * (2 + problem.results))
        .over({problem.teams * size}, {group});
    step.algorithm = text("teams of ", size);
    return {};
  }
}

Status supports(const Graph& graph, const Node& node) {
  if (node.outputs[0] == no_value) return fail(ErrorCode::unsupported, "the OpenCL kernel writes its result");
  return check_key_size(graph[node.inputs[op::linear_keys]].shape);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  return lowering.unit({id}, node.inputs, make_kernel([&node](const PlanContext& plan, LaunchStep& step) {
                         return plan_scan(node, plan, step);
                       }));
}

}  // namespace

std::span<const Rule> linear_attention_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::LinearAttention>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
