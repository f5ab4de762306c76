#pragma once

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/products.hpp>

// The epilogue in the shape rules and plain kernels of products.

namespace inlay::detail {

/// Checks the input and the epilogue of a product on real numbers, and describes its output.
inline Status describe_product(OpInputs inputs, const Activation& activation, const Shape& shape,
                               std::int64_t channels, std::span<TensorInfo> outputs) {
  constexpr const char* names[] = {"the input", "the weights", "the bias", "the residual", "the slope"};
  INLAY_TRY(check_fused(activation));
  for (int input = 0; input <= op::product_slope; ++input) {
    if (!inputs.has(input) || input == op::product_weights) continue;
    INLAY_TRY(check_float(names[input], inputs[input]));
    if (input != op::product_x)
      INLAY_TRY(check_shape(names[input], inputs[input].shape,
                            input == op::product_residual ? shape : Shape{channels}));
  }
  describe(outputs, 0, inputs[op::product_x].real_type(), shape);
  return {};
}

/// Applies the epilogue to a product in f64, and stores it.
inline Status finish_product(AnyTensor& product, std::int64_t channels, OpInputs inputs,
                             const Activation& activation, const OpOutputs& outputs) {
  AnyTensor held[op::product_slope + 1];
  for (int input = op::product_bias; input <= op::product_slope; ++input) {
    if (!inputs.has(input)) continue;
    INLAY_ASSIGN(held[input], numbers_of(inputs[input], DataType::f64));
  }
  const auto* bias = static_cast<const double*>(held[op::product_bias].data());
  const auto* residual = static_cast<const double*>(held[op::product_residual].data());
  const auto* slope = static_cast<const double*>(held[op::product_slope].data());
  auto* y = static_cast<double*>(product.data());
  const std::int64_t count = product.shape().count();
  for (std::int64_t row = 0; row < count; row += channels) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      double& value = y[row + channel];
      if (bias != nullptr) value += bias[channel];
      if (residual != nullptr) value += residual[row + channel];
      value = activation(value);
      if (slope != nullptr && value < 0) value *= slope[channel];
    }
  }
  store_numbers(product, outputs[0], outputs.quantizations.empty() ? nullptr : outputs.quantizations[0]);
  return {};
}

}  // namespace inlay::detail
