// Which products run on integers, and what they take in of the nodes that follow.

#include <algorithm>
#include <cstdlib>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/common/integer_sums.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Whether no input can take a sum out of the range of int32.
bool sums_fit(const Node& node, const Value& weights) {
  constexpr std::int64_t most_magnitude = (std::int64_t{1} << 31) / 255;
  const int axis = channel_axis(node, weights.shape);
  const int first = node.op.is<op::MatMul>() ? std::max(weights.shape.rank() - 2, 0) : 0;
  double depth = 1;
  for (int other = first; other < weights.shape.rank(); ++other) {
    if (other == axis) continue;
    // The plan checks the depth of a MatMul.
    if (!is_number(weights.shape[other])) return node.op.is<op::MatMul>();
    depth *= static_cast<double>(weights.shape[other]);
  }
  if (depth <= deepest_byte_product) return true;
  if (!weights.is_constant() || axis < 0) return false;

  const auto inner = to_size(weights.shape.count(axis + 1, weights.shape.rank()));
  const int flip = sign_flip(weights.type);
  std::vector<std::int64_t> magnitudes(to_size(weights.shape[axis]));
  const auto* next = weights.as<std::uint8_t>();
  for (std::int64_t outer = weights.shape.count(0, axis); outer > 0; --outer) {
    for (size_t channel = 0; channel < magnitudes.size(); ++channel) {
      const int zero = unsigned_zero(encoding_of(weights, is_per_tensor(weights) ? 0 : channel));
      for (size_t i = 0; i < inner; ++i) magnitudes[channel] += std::abs((*next++ ^ flip) - zero);
    }
  }
  return std::all_of(magnitudes.begin(), magnitudes.end(),
                     [](std::int64_t sum) { return sum <= most_magnitude; });
}

Status supports_integer_gemm(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const Value& x = graph[node.inputs[op::product_x]];
  const Value& weights = graph[node.inputs[op::product_weights]];
  if (!is_per_tensor(x) || size_of(x.type) > 2 || !weights.is_quantized() || !is_byte(weights.type) ||
      !weights.shape.has_rank()) {
    return no_integer_kernel(node);
  }
  const Quantization& scales = *weights.quantization;
  const bool scales_follow_channels =
      scales.per_tensor() || (scales.block == 0 && scales.axis == channel_axis(node, weights.shape));
  const auto is_kept = [&](size_t input) {
    return node.input(input) == no_value || graph[node.input(input)].is_constant();
  };
  const auto is_plain = [&](ValueId id) {
    return id == no_value || graph[id].type == DataType::f32 ||
           (is_per_tensor(graph[id]) && can_encode(graph[id].type));
  };
  const bool supported = scales_follow_channels && is_kept(op::product_bias) && is_kept(op::product_slope) &&
                         is_plain(node.input(op::product_residual)) &&
                         (is_plain(node.outputs[0]) || gives_sums(graph, node)) &&
                         gemm_activation(node).is_fusable() && sums_fit(node, weights);
  return supported ? Status() : no_integer_kernel(node);
}

Status supports_transposed(const Graph& graph, const Node& node, const Machine& machine) {
  constexpr double most_phases = 256;
  double phases = 1;
  for (const std::int64_t stride : node.op.as<op::ConvTranspose>()->window.strides)
    phases *= static_cast<double>(stride);
  return phases <= most_phases ? supports_integer_gemm(graph, node, machine) : no_integer_kernel(node);
}

Result<Unit> lower_quantized(NodeId id, Lowering& lowering) {
  const Node& node = lowering.graph().nodes[id];
  IntegerGemm gemm{.nodes = {id}, .output = node.outputs[0], .activation = gemm_activation(node)};
  std::copy(node.inputs.begin(), node.inputs.end(), gemm.operands.begin());
  return lower_integer_gemm(gemm, lowering);
}

bool is_scalar(const Shape& shape) { return shape.is_static() && shape.count() == 1; }

// Whether `list` has an entry for each column of `matrix`, and nothing else.
bool is_per_column(const Shape& list, const Shape& matrix) {
  return list.is_static() && list.rank() >= 1 && list.rank() <= matrix.rank() &&
         list.count() == list.back() && list.back() == matrix.back();
}

Status supports_integer_matmul(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const Shape& b = graph[node.inputs[1]].shape;
  const auto is_shared = [&](size_t input) {
    return node.input(input) == no_value || is_scalar(graph[node.input(input)].shape);
  };
  if (is_shared(2) &&
      (is_shared(3) || (b.rank() >= 2 && b.back() > 0 && is_per_column(graph[node.input(3)].shape, b))))
    return {};
  return fail(ErrorCode::unsupported,
              "the CPU's MatMulInteger takes one zero point for a, and at most one per column of b");
}

// Follows an IntegerMatMul through ONNX Runtime's dynamic quantisation: Cast, Mul by the scales, and then
// whichever there are of Add of a bias, Add of a residual and an activation.
class DynamicPattern {
 public:
  DynamicPattern(IntegerGemm gemm, const Lowering& lowering)
      : gemm_(std::move(gemm)), lowering_(lowering), graph_(lowering.graph()) {}

  IntegerGemm extended() && {
    IntegerGemm plain = gemm_;
    if (next() == nullptr || !next()->op.is<op::Cast>() ||
        graph_[gemm_.operands[op::product_weights]].shape.rank() < 2)
      return plain;
    take();
    const auto is_scale = [&](const Value& value) {
      return is_per_column(value.shape, shape()) ||
             (is_scalar(value.shape) && value.shape.rank() <= shape().rank());
    };
    if (!take_operand(BinaryFunction::mul, product_scales, is_scale)) return plain;
    take_operand(BinaryFunction::add, op::product_bias, [&](const Value& value) {
      return value.is_constant() && is_per_column(value.shape, shape());
    });
    take_operand(BinaryFunction::add, op::product_residual, [&](const Value& value) {
      return shape().has_rank() && value.shape == shape() &&
             std::count(shape().begin(), shape().end(), unknown_dim) == 0;
    });
    const auto* unary = next() != nullptr ? next()->op.as<op::Unary>() : nullptr;
    if (unary != nullptr && unary->function.is_fusable()) {
      gemm_.activation = unary->function;
      take();
    }
    return gemm_;
  }

 private:
  const Shape& shape() const { return graph_[gemm_.output].shape; }

  // The only reader of the result so far, if that has no activation yet and the reader gives plain floats.
  const Node* next() const {
    const NodeId reader = gemm_.activation.is_identity() ? lowering_.free_reader(gemm_.output) : no_node;
    if (reader == no_node) return nullptr;
    const Node& node = graph_.nodes[reader];
    return node.outputs.size() == 1 && graph_[node.outputs[0]].type == DataType::f32 ? &node : nullptr;
  }

  void take() {
    gemm_.nodes.push_back(lowering_.free_reader(gemm_.output));
    gemm_.output = graph_.nodes[gemm_.nodes.back()].outputs[0];
  }

  bool take_operand(BinaryFunction function, size_t role, FunctionRef<bool(const Value&)> fits) {
    const Node* node = next();
    const auto* binary = node != nullptr ? node->op.as<op::Binary>() : nullptr;
    if (binary == nullptr || binary->function != function || !binary->activation.is_fusable()) return false;
    const ValueId other = node->inputs[node->inputs[0] == gemm_.output ? 1 : 0];
    if (graph_[other].type != DataType::f32 || !fits(graph_[other])) return false;
    gemm_.operands[role] = other;
    take();
    gemm_.activation = binary->activation;
    return true;
  }

  IntegerGemm gemm_;
  const Lowering& lowering_;
  const Graph& graph_;
};

Result<Unit> lower_integer_matmul(NodeId id, Lowering& lowering) {
  const Node& node = lowering.graph().nodes[id];
  IntegerGemm gemm{.nodes = {id}, .output = node.outputs[0]};
  gemm.operands[op::product_x] = node.inputs[0];
  gemm.operands[op::product_weights] = node.inputs[1];
  gemm.operands[input_zero_point] = node.input(2);
  gemm.operands[weight_zero_points] = node.input(3);
  return lower_integer_gemm(DynamicPattern(std::move(gemm), lowering).extended(), lowering);
}

}  // namespace

std::span<const Rule> integer_gemm_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Conv>, supports_integer_gemm, lower_quantized},
      {is_one_of<op::ConvTranspose>, supports_transposed, lower_quantized},
      {is_one_of<op::MatMul>, supports_integer_gemm, lower_quantized},
      {is_one_of<op::IntegerMatMul>, supports_integer_matmul, lower_integer_matmul}};
  return rules;
}

}  // namespace inlay::detail::cpu
