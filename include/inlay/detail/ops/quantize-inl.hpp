#pragma once

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/matrices.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// The shape under which the zero point of IntegerMatMul's operand `operand` broadcasts against it.
inline Shape zero_point_shape(OpInputs inputs, int operand) {
  const Shape& shape = inputs[operand + 2].shape;
  if (shape.is_static() && shape.count() == 1) return {};
  return operand == 0 && shape.rank() == 1 && inputs[0].shape.rank() != 1 ? Shape{shape[0], 1} : shape;
}

/// An operand of IntegerMatMul less its zero point, as wrapping uint64.
inline Result<AnyTensor> centered_operand(OpInputs inputs, int operand) {
  INLAY_ASSIGN(AnyTensor numbers, numbers_of(inputs[operand], DataType::u64));
  if (!inputs.has(operand + 2)) return numbers;
  INLAY_ASSIGN(const AnyTensor zero_points, numbers_of(inputs[operand + 2], DataType::u64));
  const auto* zero_point = static_cast<const std::uint64_t*>(zero_points.data());
  auto* number = static_cast<std::uint64_t*>(numbers.data());
  RunWalk walk(numbers.shape(), {broadcast_strides(zero_point_shape(inputs, operand), numbers.shape())});
  for (; !walk.done(); walk.advance()) {
    for (std::int64_t i = 0; i < walk.length; ++i) *number++ -= zero_point[walk.first[0] + i * walk.step[0]];
  }
  return numbers;
}

}  // namespace inlay::detail

// Quantize and Dequantize only copy: `evaluate` converts the inputs and outputs of every `real` operator.

namespace inlay::op {

INLAY_INLINE Status Quantize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  if (!outputs[0].is_quantized()) return detail::invalid("the output must be declared with a quantisation");
  detail::describe(outputs, 0, DataType::f32, inputs[0].shape);
  return {};
}

INLAY_INLINE Status Quantize::run(OpInputs inputs, const OpOutputs& outputs) const {
  detail::convert(inputs[0].view(), outputs[0]);
  return {};
}

INLAY_INLINE Status Dequantize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  detail::describe(outputs, 0, DataType::f32, inputs[0].shape);
  return {};
}

INLAY_INLINE Status Dequantize::run(OpInputs inputs, const OpOutputs& outputs) const {
  detail::convert(inputs[0].view(), outputs[0]);
  return {};
}

INLAY_INLINE Status Reinterpret::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("element type", outputs[0].type, DataType::boolean));
  if (size_of(outputs[0].type) != size_of(inputs[0].type))
    return detail::invalid(inputs[0].type, " cannot be reinterpreted as ", outputs[0].type,
                           ", which has another width");
  outputs[0].shape = inputs[0].shape;
  return {};
}

INLAY_INLINE Status DynamicQuantize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_same_type("the input", inputs[0], DataType::f32));
  detail::describe(outputs, 0, DataType::u8, inputs[0].shape);
  detail::describe(outputs, 1, DataType::f32, {});
  detail::describe(outputs, 2, DataType::u8, {});
  return {};
}

INLAY_INLINE Status DynamicQuantize::run(OpInputs inputs, const OpOutputs& outputs) const {
  INLAY_ASSIGN(AnyTensor numbers, detail::numbers_of(inputs[0], DataType::f32));
  float low = 0;
  float high = 0;
  for (const float x : numbers.as<float>()) {
    low = std::min(low, x);
    high = std::max(high, x);
  }
  const float scale = high > low ? (high - low) / 255 : 1;
  const auto zero_point = detail::saturated<std::uint8_t>(std::nearbyint(-low / scale));
  const Quantization quantization{.scales = {scale}, .zero_points = {zero_point}};
  detail::store_numbers(numbers, outputs[0], &quantization);
  if (outputs.size() > 1) *static_cast<float*>(outputs[1].data) = scale;
  if (outputs.size() > 2) *static_cast<std::uint8_t*>(outputs[2].data) = zero_point;
  return {};
}

INLAY_INLINE Status IntegerMatMul::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  for (int operand = 0; operand < 2; ++operand) {
    const TensorInfo& matrix = inputs[operand];
    if (matrix.real_type() != DataType::i8 && matrix.real_type() != DataType::u8)
      return detail::invalid("the operands must be plain int8 or uint8, not ", matrix.real_type());
    if (!inputs.has(operand + 2)) continue;
    INLAY_TRY(detail::check_same_type("a zero point", inputs[operand + 2], matrix.type));
    if (!inputs[operand + 2].shape.is_static()) continue;
    INLAY_ASSIGN(const Shape shape,
                 detail::broadcast_shapes(matrix.shape, detail::zero_point_shape(inputs, operand)));
    INLAY_TRY(detail::check_shape("a broadcast zero point", shape, matrix.shape));
  }
  INLAY_ASSIGN(const Shape shape, detail::product_shape(inputs[0].shape, inputs[1].shape, false));
  detail::describe(outputs, 0, DataType::i32, shape);
  return {};
}

INLAY_INLINE Status IntegerMatMul::run(OpInputs inputs, const OpOutputs& outputs) const {
  INLAY_ASSIGN(const AnyTensor a, detail::centered_operand(inputs, 0));
  INLAY_ASSIGN(AnyTensor b, detail::centered_operand(inputs, 1));
  INLAY_ASSIGN(const AnyTensor product, detail::multiply_matrices<std::uint64_t>(a, std::move(b), false));
  detail::convert(product, outputs[0]);
  return {};
}

INLAY_INLINE double IntegerMatMul::operations(OpInputs inputs, const Shape& output) const {
  return 2 * static_cast<double>(output.count()) * static_cast<double>(inputs[0].shape.back());
}

}  // namespace inlay::op
