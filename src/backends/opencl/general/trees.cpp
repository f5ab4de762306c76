// TreeEnsemble: trees.cl.

#include <algorithm>

#include <inlay/ops/trees.hpp>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

Status plan_trees(const Program& program, const PlanContext& plan, LaunchStep& step) {
  const Argument& x = plan.inputs[op::tree_x];
  const Argument& y = plan.outputs[0];
  const std::int64_t trees = plan.inputs[op::tree_roots].count();
  // Rows go in batches, to bound the memory for their leaves.
  constexpr std::int64_t most_walks = 1 << 22;
  const std::int64_t batch =
      std::clamp<std::int64_t>(most_walks / std::max<std::int64_t>(trees, 1), 1, x.shape[0]);
  const Slot leaves = step.scratch(std::max<std::int64_t>(batch * trees, 1) * sizeof(cl_int));
  for (std::int64_t first = 0; first < x.shape[0]; first += batch) {
    const std::int64_t rows = std::min(batch, x.shape[0] - first);
    step.add(program, "find_leaves")
        .args(leaves, Slot::input(op::tree_x, first * x.shape[1] * size_of(x.type)),
              Slot::input(op::tree_roots), Slot::input(op::tree_nodes), Slot::input(op::tree_bounds),
              divisor(rows), x.shape[1], rows * trees)
        .over(rows * trees);
    step.add(program, "count_votes")
        .args(Slot::output(0, first * y.shape[1] * size_of(y.type)), leaves, Slot::input(op::tree_weights),
              Slot::input(op::tree_targets), divisor(y.shape[1]), rows, trees,
              plan.inputs[op::tree_weights].shape[1])
        .over(rows * y.shape[1]);
  }
  step.algorithm = "a work-item for each walk";
  return {};
}

Status supports(const Graph& graph, const Node& node) {
  for (const ValueId id : {node.inputs[op::tree_x], node.inputs[op::tree_bounds],
                           node.inputs[op::tree_weights], node.outputs[0]}) {
    if (graph[id].type != DataType::f32) return refuse_type(graph[id]);
  }
  // Only constant tables have been checked.
  if (std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                  [&](ValueId id) { return graph[id].is_constant(); }))
    return {};
  return fail(ErrorCode::unsupported, "the OpenCL kernel takes only constant trees");
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(
      const Program program,
      lowering.context().program(Source("trees.cl")
                                     .define("X_T", storage_name(lowering, node.inputs[op::tree_x]))
                                     .define("Y_T", storage_name(lowering, node.outputs[0]))
                                     .define("LARGEST", node.op.as<op::TreeEnsemble>()->largest ? 1 : 0)));
  return lowering.unit({id}, node.inputs, make_kernel([program](const PlanContext& plan, LaunchStep& step) {
                         return plan_trees(program, plan, step);
                       }));
}

}  // namespace

std::span<const Rule> tree_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::TreeEnsemble>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
