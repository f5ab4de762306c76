// Gathers of the rows of a DeviceMatrix.

#include <algorithm>

#include <inlay/ops/movement.hpp>

#include "src/backends/opencl/decoder/matrix.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// With `as_columns`, the result is [depth, indices...].
Result<Unit> lower_rows(NodeId id, Lowering& lowering, const DeviceMatrix& matrix, ValueId indices,
                        bool as_columns) {
  const Node& node = lowering.node(id);
  Source source("types.cl");
  matrix.format.describe(source)
      .file("matrix_passes.cl")
      .define("Y_T", storage_name(lowering, node.outputs[0]));
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  const auto planner = [=, &node](const PlanContext& plan, LaunchStep& step) -> Status {
    INLAY_ASSIGN(const Fault fault,
                 step.fault(node, text("an index is out of range for a table of ", matrix.rows, " rows")));
    const std::int64_t count = plan.inputs[0].count();
    const std::int64_t eighths = divide_up(matrix.format.depth, 8);
    step.add(program, "gather_rows")
        .args(matrix.slot(), Slot::input(0), Slot::output(0), fault.flag, fault.code, matrix.format.sizes())
        .args(matrix.rows, plan.inputs[0].type == DataType::i64,
              as_columns ? pair(1, count) : pair(matrix.format.depth, 1), divisor(eighths), count * eighths)
        .over(count * eighths);
    step.algorithm = text("gather from ", matrix.format.bits, " bits");
    return {};
  };
  return lowering.unit({id}, {indices}, make_kernel(planner));
}

Status supports_coded(const Graph& graph, const Node& node) {
  const DataType type = graph[node.inputs[0]].type;
  if (type != DataType::i32 && type != DataType::i64)
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes int32 or int64 indices, not ", type);
  return check_block_matrix(block_matrix(graph, node, node.op.as<op::BlockGather>()->format));
}

Result<Unit> lower_coded(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(
      const DeviceMatrix matrix,
      place_codes(lowering, block_matrix(lowering.graph(), node, node.op.as<op::BlockGather>()->format)));
  return lower_rows(id, lowering, matrix, node.inputs[0], false);
}

}  // namespace

Result<Unit> fuse_tied_gather(NodeId last, Lowering& lowering) {
  const Node& node = lowering.node(last);
  const auto* gather = node.op.as<op::Gather>();
  if (gather == nullptr) return Unit();
  const ValueId table = node.inputs[0];
  const Shape& shape = lowering.graph()[table].shape;
  const bool from_columns = axis_of(gather->axis, shape) == 1;
  const auto has_same_rows = [&](NodeId id) {
    const Node& reader = lowering.node(id);
    const auto* matmul = reader.op.as<op::MatMul>();
    return matmul != nullptr && reader.inputs[op::product_weights] == table &&
           matmul->transpose_b != from_columns && keeps_weights_as_rows(lowering, reader);
  };
  if (std::ranges::none_of(lowering.region().index().readers(table), has_same_rows)) return Unit();
  const MatrixFormat format = MatrixFormat::of_floats(row_type(lowering, table), shape[from_columns ? 0 : 1]);
  INLAY_ASSIGN(const DeviceMatrix matrix, place_floats(lowering, table, format, from_columns));
  return lower_rows(last, lowering, matrix, node.inputs[1], from_columns);
}

std::span<const Rule> embedding_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::BlockGather>, supports_coded, lower_coded}};
  return rules;
}

}  // namespace inlay::detail::opencl
