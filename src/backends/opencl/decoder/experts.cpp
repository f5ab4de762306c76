// ExpertMatMul as one launch, which reads the choices on the device: experts.cl.

#include <inlay/ops/experts.hpp>

#include "src/backends/opencl/decoder/matvec.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// The kernels' argument.
struct ExpertProblem {
  MatrixSizes sizes;
  Count parts, sharers;
  cl_int experts = 0, rows = 0, pairs = 0;
  cl_int team_size_log2 = 0, has_bias = 0, fault_code = 0;
};

enum Input : std::uint8_t { x, bias, choices };

Status plan_experts(const Node& node, const DeviceMatrix& matrix, const MatvecCore& core,
                    const PlanContext& plan, LaunchStep& step) {
  const std::int64_t experts = node.op.as<op::ExpertMatMul>()->experts;
  const Shape& y = plan.outputs[0].shape;
  const std::int64_t pairs = y[0] * y[1];
  INLAY_ASSIGN(const Fault fault,
               step.fault(node, text("a choice is out of range for ", experts, " experts")));
  // Gathering an expert's pairs pays once there are several for each.
  const bool by_experts = pairs >= 16 && pairs >= 3 * experts;
  const int team_size_log2 = core.team_size_log2(step.device(), matrix.format, pairs * divide_up(y[2], 2));
  const std::int64_t parts =
      divide_up(y[2], by_experts ? core.group_size : 2 * (core.group_size >> team_size_log2));
  const bool has_bias = node.input(op::product_bias) != no_value;
  const ExpertProblem problem{.sizes = matrix.format.sizes(),
                              .parts = parts,
                              .sharers = plan.inputs[x].shape[1] == 1 ? y[1] : 1,
                              .experts = narrow(experts),
                              .rows = narrow(y[2]),
                              .pairs = narrow(pairs),
                              .team_size_log2 = team_size_log2,
                              .has_bias = has_bias ? 1 : 0,
                              .fault_code = fault.code};
  step.add(core.program, by_experts ? "by_experts" : "by_pairs")
      .bundle({Slot::output(0), Slot::input(x), matrix.slot(), has_bias ? Slot::input(bias) : Slot::fixed(),
               Slot::input(choices), Slot::fixed(fault.flag)})
      .args(problem)
      .costs(static_cast<double>(pairs * y[2] * matrix.format.depth))
      .mark_long(by_experts)
      .over({parts * (by_experts ? experts : pairs) * core.group_size}, {core.group_size});
  step.offer(core.program, "by_pairs", core.group_size);
  step.algorithm = text(by_experts ? "by experts, " : "matrix-vector, ", matrix.format.bits, " bits");
  return {};
}

Status supports(const Graph& graph, const Node& node) {
  op::BlockMatrix matrix = block_matrix(graph, node, node.op.as<op::ExpertMatMul>()->format);
  if (matrix.scales == nullptr && matrix.codes->is_constant())
    matrix.format = {.depth = matrix.codes->shape.back()};
  if (matrix.codes->is_constant() && matrix.codes->shape.count() == 0)
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes no empty weights");
  return check_block_matrix(matrix);
}

Result<DeviceMatrix> place_experts(Lowering& lowering, const Node& node) {
  const op::BlockMatrix matrix = block_matrix(lowering.graph(), node, node.op.as<op::ExpertMatMul>()->format);
  if (matrix.scales != nullptr) return place_codes(lowering, matrix);
  const ValueId weights = node.inputs[op::product_weights];
  return place_floats(lowering, weights,
                      MatrixFormat::of_floats(row_type(lowering, weights), matrix.codes->shape.back()),
                      false);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const std::vector<ValueId> inputs{node.inputs[op::product_x], node.input(op::product_bias),
                                    node.inputs[op::expert_choices]};
  INLAY_ASSIGN(const DeviceMatrix matrix, place_experts(lowering, node));
  Source source("types.cl");
  source.define("BIAS_T", storage_name(lowering, inputs[bias]))
      .define("Y_T", storage_name(lowering, node.outputs[0]));
  INLAY_ASSIGN(const MatvecCore core,
               MatvecCore::build(lowering.context(), source, "experts.cl", {"by_pairs", "by_experts"},
                                 matrix.format, lowering.storage(inputs[x]), std::nullopt));
  return lowering.unit({id}, inputs,
                       make_kernel([&node, matrix, core](const PlanContext& plan, LaunchStep& step) {
                         return plan_experts(node, matrix, core, plan, step);
                       }));
}

}  // namespace

std::span<const Rule> expert_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::ExpertMatMul>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
