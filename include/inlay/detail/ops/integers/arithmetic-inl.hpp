#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/float_mode.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

inline float step_of(const TensorInfo& tensor, std::size_t channel = 0) {
  return tensor.is_quantized() ? tensor.quantization->scales[tensor.quantization->per_tensor() ? 0 : channel]
                               : 1;
}

inline bool has_byte_steps(const TensorInfo& tensor) {
  return has_one_step(tensor) && size_of(tensor.type) == 1;
}

inline bool only_clamps(const Activation& activation) { return activation.function <= UnaryFunction::clamp; }

inline Activation clamp_in_steps(const Activation& clamp, float step) {
  return {clamp.function, clamp.alpha / step, clamp.beta / step};
}

INLAY_INLINE bool has_one_step(const TensorInfo& tensor) {
  return tensor.is_quantized() && tensor.quantization->per_tensor() && size_of(tensor.type) <= 2 &&
         step_of(tensor) > 0;
}

INLAY_INLINE TensorInfo with_scale(const TensorInfo& tensor, float scale) {
  Quantization quantization = *tensor.quantization;
  std::fill(quantization.scales.begin(), quantization.scales.end(), scale);
  TensorInfo scaled = tensor;
  scaled.quantization = std::make_shared<const Quantization>(std::move(quantization));
  return scaled;
}

INLAY_INLINE bool has_integer_sums(const TensorInfo& x, const TensorInfo& weights, int output_axis) {
  if (!has_one_step(x) || !weights.is_quantized() || size_of(weights.type) > 2) return false;
  const Quantization& scales = *weights.quantization;
  return scales.per_tensor() || (scales.block == 0 && scales.axis == output_axis);
}

/// Whether the types and the epilogue let a product be finished in steps.
inline bool suits_steps(OpInputs inputs, const Activation& activation, const TensorInfo& y) {
  const TensorInfo& weights = inputs[op::product_weights];
  if (!has_byte_steps(inputs[op::product_x]) || !has_byte_steps(y) || !weights.is_quantized() ||
      size_of(weights.type) != 1 || !only_clamps(activation))
    return false;
  const std::vector<std::int32_t>& zero_points = weights.quantization->zero_points;
  return std::count(zero_points.begin(), zero_points.end(), zero_points[0]) == std::ssize(zero_points) &&
         !inputs.has(op::product_residual) && !inputs.has(op::product_slope) &&
         (!inputs.has(op::product_bias) || inputs[op::product_bias].is_constant());
}

INLAY_INLINE Result<ProductTerms> product_terms(OpInputs inputs, const Activation& activation,
                                                const TensorInfo& y, std::size_t channels) {
  const PlainFloatMode mode;
  ProductTerms terms{suits_steps(inputs, activation, y), activation, std::vector<float>(channels),
                     std::vector<float>(channels)};
  if (inputs.has(op::product_bias) && inputs[op::product_bias].is_constant()) {
    INLAY_ASSIGN(const AnyTensor biases, numbers_of(inputs[op::product_bias], DataType::f32));
    std::copy_n(static_cast<const float*>(biases.data()), biases.shape().count(), terms.biases.begin());
  }
  const float step = step_of(y);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    terms.scales[channel] = step_of(inputs[op::product_x]) * step_of(inputs[op::product_weights], channel);
    // No result may leave the range of int32 on its way to a byte.
    terms.in_steps = terms.in_steps && std::abs(terms.scales[channel]) < step / 2 &&
                     std::abs(terms.biases[channel]) < step * 0x1p29F;
  }
  if (!terms.in_steps) return terms;

  terms.activation = clamp_in_steps(activation, step);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    // Below this no sum matters, and the bias could overflow.
    const float least = step * 0x1p-60F;
    const float unit = std::abs(terms.scales[channel]) < least ? least : terms.scales[channel];
    // Most biases were whole numbers of this unit before they were dequantised.
    const float units = terms.biases[channel] / unit;
    const float whole = std::nearbyint(units);
    terms.biases[channel] = std::abs(units - whole) <= std::abs(units) * 0x1p-22F ? whole : units;
    terms.scales[channel] = unit / step;
  }
  return terms;
}

INLAY_INLINE std::optional<ByteTerms> byte_terms(const Op& op, const TensorInfo& a, const TensorInfo& b,
                                                 const TensorInfo& y) {
  const auto* binary = op.as<op::Binary>();
  if (binary == nullptr || binary->function > BinaryFunction::mul || !only_clamps(binary->activation) ||
      !has_byte_steps(a) || !has_byte_steps(b) || !has_byte_steps(y))
    return std::nullopt;
  const PlainFloatMode mode;
  const bool multiplies = binary->function == BinaryFunction::mul;
  const float first = step_of(a) * (multiplies ? step_of(b) : 1) / step_of(y);
  const float second = multiplies ? 1 : step_of(b) / step_of(y);
  // Products then fit in 32 bits, and sums that cancel are off by a small part of a step.
  constexpr float largest_scale = 1024;
  if (first > largest_scale || second > largest_scale) return std::nullopt;
  return ByteTerms{{first, second}, clamp_in_steps(binary->activation, step_of(y))};
}

INLAY_INLINE std::optional<float> sum_ratio(const Op& op, const TensorInfo& x, const TensorInfo& y) {
  const auto* pool = op.as<op::Pool>();
  const auto* reduce = op.as<op::Reduce>();
  const bool sums = pool != nullptr ? pool->function == op::PoolFunction::average
                                    : reduce != nullptr && reduce->function <= op::ReduceFunction::mean;
  if (!sums || !has_one_step(x) || !has_one_step(y)) return std::nullopt;
  const PlainFloatMode mode;
  return step_of(x) / step_of(y);
}

INLAY_INLINE std::optional<SoftmaxTerms> softmax_terms(const Op& op, const TensorInfo& x,
                                                       const TensorInfo& y) {
  const auto* softmax = op.as<op::Softmax>();
  if (softmax == nullptr || !has_one_step(x) || !has_one_step(y)) return std::nullopt;
  const PlainFloatMode mode;
  return SoftmaxTerms{step_of(x) * std::numbers::log2e_v<float>,
                      (softmax->log ? -std::numbers::ln2_v<float> : 1) / step_of(y), softmax->log};
}

INLAY_INLINE bool is_correctly_rounded(const Op& op) {
  using enum UnaryFunction;
  const auto* unary = op.as<op::Unary>();
  const auto* binary = op.as<op::Binary>();
  const UnaryFunction function = unary != nullptr    ? unary->function.function
                                 : binary != nullptr ? binary->activation.function
                                                     : identity;
  if (function > leaky_relu && (function < neg || function > square) &&
      (function < floor || function > round))
    return false;
  return binary == nullptr || binary->function <= BinaryFunction::div ||
         (binary->function >= BinaryFunction::min && binary->function != BinaryFunction::atan2);
}

}  // namespace inlay::detail
