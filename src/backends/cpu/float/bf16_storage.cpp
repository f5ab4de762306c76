#include "src/backends/cpu/float/bf16_storage.hpp"

#include <algorithm>

#include <inlay/ops/image.hpp>

#include "kernels/cpu/conv/matrix_conv.hpp"
#include "src/backends/cpu/float/conv_layer.hpp"
#include "src/backends/cpu/quantized/narrow_weights.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Whether a node is sure to take make_matrix_conv(). One beside a grouped convolution may join its block.
bool handles_bf16(NodeId id, const Lowering& lowering) {
  if (lowering.machine().precision != Precision::bf16) return false;
  const Graph& graph = lowering.graph();
  const Node& node = graph.nodes[id];
  if (!node.op.is<op::Conv>()) return matmul_as_filter(id, lowering).has_value();
  const GraphIndex& index = lowering.region().index();
  const auto is_grouped = [&](NodeId other) {
    const auto* conv = other != no_node ? graph.nodes[other].op.as<op::Conv>() : nullptr;
    return conv != nullptr && conv->groups > 1;
  };
  if (is_grouped(index.producer(node.inputs[op::product_x])) ||
      is_grouped(index.only_reader(node.outputs[0])))
    return false;
  const std::optional<ConvProblem> problem = constant_conv(id, lowering);
  return problem && takes_matrix_conv(*problem, gemm_for(*problem, lowering.machine(), Use::alone));
}

bool is_read_as_bf16(ValueId value, const Lowering& lowering) {
  return !lowering.region().escapes(value) &&
         std::ranges::all_of(lowering.region().index().readers(value), [&](NodeId id) {
           const Node& reader = lowering.node(id);
           return handles_bf16(id, lowering) && reader.input(op::product_bias) != value &&
                  reader.input(op::product_slope) != value;
         });
}

}  // namespace

std::optional<FilterShape> matmul_as_filter(NodeId id, const Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto* matmul = node.op.as<op::MatMul>();
  if (lowering.machine().precision != Precision::bf16 || matmul == nullptr) return std::nullopt;
  const Value& b = lowering.graph()[node.inputs[op::product_weights]];
  const Result<const Rule*> rule = find_rule(lowering.graph(), node, lowering.machine());
  if (!rule.ok() || *rule != float_matmul_rules().data() || !b.is_constant() || b.shape.rank() != 2 ||
      is_shared_matrix(lowering, node))
    return std::nullopt;
  const FilterShape shape{.group_inputs = to_size(b.shape[matmul->transpose_b ? 1 : 0]),
                          .group_outputs = to_size(b.shape[matmul->transpose_b ? 0 : 1])};
  const GemmKernel& gemm = choose_gemm(lowering.machine(), {0, shape.inputs(), shape.outputs()});
  return suits_matrix_conv(gemm, shape, {}) ? std::optional(shape) : std::nullopt;
}

NodeId bf16_pool_after(NodeId id, const Lowering& lowering) {
  const Node& conv = lowering.node(id);
  const NodeId reader = lowering.free_reader(conv.outputs[0]);
  if (reader == no_node || conv.input(op::product_residual) != no_value) return no_node;
  const Node& node = lowering.node(reader);
  const auto* pool = node.op.as<op::Pool>();
  const bool suits = pool != nullptr && pool->function == op::PoolFunction::max && node.outputs.size() == 1 &&
                     lowering.graph()[node.outputs[0]].type == DataType::f32 && handles_bf16(id, lowering) &&
                     constant_conv(id, lowering)->is_upright() && is_read_as_bf16(node.outputs[0], lowering);
  return suits ? reader : no_node;
}

void choose_storage(Unit& unit, const Lowering& lowering) {
  if (handles_bf16(unit.nodes[0], lowering) && is_read_as_bf16(unit.outputs[0], lowering))
    unit.storage = {DataType::bf16};
}

ConvSizes::Narrow narrow_tensors(const Node& node, const PlanContext& context) {
  const auto is_narrow = [](const Argument& tensor) { return tensor.type == DataType::bf16; };
  return {is_narrow(context.inputs[op::product_x]),
          node.input(op::product_residual) != no_value && is_narrow(context.inputs[op::product_residual]),
          is_narrow(context.outputs[0])};
}

}  // namespace inlay::detail::cpu
