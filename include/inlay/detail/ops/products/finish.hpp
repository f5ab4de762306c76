#pragma once

#include <inlay/detail/ops/integers/arithmetic.hpp>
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

/// The plain kernel's view of a product: of the integers that its operands hold, where it is quantised, and
/// otherwise of their real numbers. Sums of integers are exact in f64.
class PlainProduct {
 public:
  PlainProduct(OpInputs inputs, int output_axis, const OpOutputs& outputs)
      : inputs_(inputs),
        outputs_(outputs),
        y_{.type = outputs[0].type,
           .quantization = {std::shared_ptr<void>(),
                            outputs.quantizations.empty() ? nullptr : outputs.quantizations[0]}},
        integers_(has_integer_sums(inputs[op::product_x], inputs[op::product_weights], output_axis) &&
                  (!y_.is_quantized() || has_one_step(y_))) {}

  Result<AnyTensor> operand(int input, DataType type = DataType::f64) const {
    return numbers_of(integers_ ? with_scale(inputs_[input], 1) : inputs_[input], type);
  }

  Status finish(AnyTensor& product, std::int64_t channels, const Activation& activation) const {
    if (!integers_) return finish_product(product, channels, inputs_, activation, outputs_);
    INLAY_ASSIGN(const ProductTerms terms, product_terms(inputs_, activation, y_, channels));
    AnyTensor held[op::product_slope + 1];
    for (int input = op::product_residual; input <= op::product_slope; ++input) {
      if (!inputs_.has(input)) continue;
      INLAY_ASSIGN(held[input], numbers_of(inputs_[input], DataType::f32));
    }
    const auto* residual = static_cast<const float*>(held[op::product_residual].data());
    const auto* slope = static_cast<const float*>(held[op::product_slope].data());
    INLAY_ASSIGN(AnyTensor results, AnyTensor::create(DataType::f32, product.shape()));
    for (std::int64_t i = 0, count = product.shape().count(); i < count; ++i) {
      const std::int64_t channel = i % channels;
      const auto sum = static_cast<float>(static_cast<const double*>(product.data())[i]);
      float value = terms.in_steps ? (sum + terms.biases[channel]) * terms.scales[channel]
                                   : rounded_product(sum, terms.scales[channel]) + terms.biases[channel];
      if (residual != nullptr) value += residual[i];
      value = static_cast<float>(terms.activation(value));
      static_cast<float*>(results.data())[i] = slope != nullptr && value < 0 ? value * slope[channel] : value;
    }
    store_numbers(results, outputs_[0], (terms.in_steps ? with_scale(y_, 1) : y_).quantization.get());
    return {};
  }

 private:
  OpInputs inputs_;
  const OpOutputs& outputs_;
  TensorInfo y_;
  bool integers_;
};

}  // namespace inlay::detail
