#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/codes.hpp"
#include "src/formats/onnx/attributes/narrow.hpp"
#include "src/formats/onnx/attributes/sliding.hpp"
#include "src/formats/onnx/operators/reductions.hpp"
#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::onnx {
namespace {

/// The tensor at input `first`, with the scale and zero point that follow it.
Term operand(const Call& call, int first, std::int64_t axis = 0) {
  return meaning_of(call.input(first), Scaling::at(call, first + 1, axis));
}

/// Applies an operator, and rounds by the scale at input `scale` and the zero point after it.
Term result_of(const Call& call, const Op& op, const Terms& inputs, int scale) {
  const Scaling scaling = Scaling::at(call, scale);
  return emit_quantized(op, inputs, scaling, (scaling.zero ? scaling.zero : call.input(0)).type());
}

Scaling linear_scaling(const Call& call) {
  const std::int64_t block = call.integer("block_size", 0) == 0 ? 0 : call.positive("block_size");
  return {call.input(1), call.nonempty(2), call.integer("axis", 1), block};
}

Terms quantize_linear(const Call& call) {
  const Scaling scaling = linear_scaling(call);
  ElementType type{DataType::u8};
  if (scaling.zero) {
    type = type_of_input(call, 2);
  } else if (call.integer("output_dtype", 0) != 0) {
    type = ElementType::of(call.integer("output_dtype"));
  }
  if (type.format != nullptr) return {quantize_to_floats(call, scaling, type)};
  return {as_plain(quantize(call.input(0), scaling, type.held_as, type.narrow_bits))};
}

/// A large matrix with scales per block stays packed, for the products and gathers that read it.
Term dequantize_blocks(const Call& call) {
  constexpr std::int64_t least_weights = 1 << 14;
  const auto integers = call.integer("block_size", 0) != 0 ? StoredIntegers::at(call, 0) : std::nullopt;
  if (!integers || integers->shape().count() < least_weights) return {};
  const std::int64_t axis = call.integer("axis", 1);
  const auto matrix = BlockTerms::of(call, *integers, 1, axis, call.positive("block_size"));
  if (!matrix) return {};
  return axis % 2 == 0 ? transpose(matrix->all_rows(), {1, 0}) : matrix->all_rows();
}

Terms dequantize_linear(const Call& call) {
  const std::int64_t wanted = call.integer("output_dtype", 0);
  const DataType type = wanted != 0 ? ElementType::whole(wanted) : call.input(1).type();
  if (type_of_input(call, 0).format != nullptr)
    return {cast(dequantize_floats(call, linear_scaling(call)), type)};
  if (const Term reals = dequantize_blocks(call)) return {cast(reals, type)};
  const Term integers = call.input(0);
  const Scaling scaling = linear_scaling(call);
  const auto meaning = [&] { return meaning_of(integers, scaling); };
  // Only scales per block take room worth sharing.
  if (scaling.block == 0 || !integers.is_constant() || !scaling.scale.is_constant() ||
      (scaling.zero && !scaling.zero.is_constant()))
    return {cast(as_float(meaning()), type)};
  const TensorInfo sources[] = {integers.info(), scaling.scale.info(),
                                scaling.zero ? scaling.zero.info() : Value()};
  return {
      cast(as_float(once(call, text("blocks of ", scaling.block, " along ", scaling.axis), sources, meaning)),
           type)};
}

Terms dynamic_quantize(const Call& call) { return emit_many(op::DynamicQuantize{}, {call.input(0)}, 3); }

Terms matmul_integer(const Call& call) {
  return {emit(op::IntegerMatMul{}, {call.input(0), call.input(1), call.optional(2), call.optional(3)})};
}

Terms matmul_integer_to_float(const Call& call) {
  const Term y = scaled_product(call.input(0), {call.input(2), call.optional(4)}, call.input(1),
                                {call.input(3), call.optional(5)});
  return {plus_optional(cast(y, call.input(2).type()), call.optional(6))};
}

Terms dynamic_quantize_matmul(const Call& call) {
  const Terms a = dynamic_quantize(call);
  return {plus_optional(scaled_product(a[0], {a[1], a[2]}, call.input(1), Scaling::at(call, 2)),
                        call.optional(4))};
}

/// An int32 bias counts in steps of the product of its operands' scales.
Term bias_of(const Term& bias, const Term& x_scale, const Term& weight_scale) {
  if (!bias) return bias;
  if (!x_scale.is_constant() || !weight_scale.is_constant() || x_scale.elements() != 1) {
    return meaning_of(bias, {cast(x_scale, DataType::f32) * cast(weight_scale, DataType::f32), {}, -1});
  }
  // Multiplied here, since the builder does not fold long lists.
  std::vector<float> scales(weight_scale.elements());
  for (std::int64_t index = 0; index < std::ssize(scales); ++index) {
    scales[index] = static_cast<float>(x_scale.info().real() * weight_scale.info().real(index));
  }
  GraphBuilder& builder = bias.builder();
  const Term list(builder, builder.constant(AnyView(DataType::f32, {std::ssize(scales)}, scales.data())));
  return meaning_of(bias, {list, {}, -1});
}

Terms qlinear_conv(const Call& call) {
  const Sliding sliding = Sliding::of_filter(call, call.input(0), call.input(3));
  const bool last = call.flag("channels_last");
  const Term x = operand(call, 0, last ? -1 : 1);
  const Term bias = bias_of(call.optional(8), call.input(1), call.input(4));
  const Term y = result_of(call, sliding.conv(call),
                           {last ? x : sliding.to_channels_last(x), operand(call, 3), bias}, 6);
  return {as_plain(last ? y : sliding.to_channels_first(y))};
}

Terms qlinear_matmul(const Call& call) {
  return {as_plain(result_of(call, op::MatMul{}, {operand(call, 0, -2), operand(call, 3, -1)}, 6))};
}

Terms qgemm(const Call& call) {
  const bool transpose_b = call.flag("transB");
  Scaling of_b = Scaling::at(call, 4, transpose_b ? 0 : 1);
  of_b.scale = scaled(of_b.scale, call.real("alpha", 1));
  const Term a = call.flag("transA") ? transpose(operand(call, 0), {1, 0}) : operand(call, 0);
  const Term b = meaning_of(call.input(3), of_b);
  a.expect_rank(2, "A");
  b.expect_rank(2, "B");
  const Term bias = bias_of(call.optional(6), call.input(1), of_b.scale);
  const bool per_column = !bias || (bias.shape().is_static() && bias.shape() == Shape{b.size(of_b.axis)});
  if (call.optional(7) && per_column)
    return {as_plain(result_of(call, op::MatMul{transpose_b}, {a, b, bias}, 7))};
  const Term y = plus_optional(matmul(as_float(a), as_float(b), transpose_b), as_float(bias));
  if (!call.optional(7)) return {y};
  return {as_plain(quantize(y, Scaling::at(call, 7), call.input(call.optional(8) ? 8 : 0).type()))};
}

template <BinaryFunction Function>
Terms qlinear_binary(const Call& call) {
  return {as_plain(result_of(call, op::Binary{Function}, {operand(call, 0), operand(call, 3)}, 6))};
}

template <UnaryFunction Function>
Terms qlinear_unary(const Call& call) {
  const float alpha = Function == UnaryFunction::leaky_relu ? call.real("alpha", 0.01F) : 0;
  return {as_plain(result_of(call, op::Unary{{Function, alpha}}, {operand(call, 0)}, 3))};
}

Terms qlinear_where(const Call& call) {
  const Terms inputs{call.input(0), operand(call, 1), operand(call, 4)};
  return {as_plain(emit_quantized(op::Where{}, inputs, Scaling::at(call, 7), call.input(1).type()))};
}

Terms qlinear_softmax(const Call& call) {
  return {as_plain(over_softmax_axis(
      call, call.integer("opset"), operand(call, 0),
      [&](const Term& x, std::int64_t axis) { return result_of(call, op::Softmax{axis}, {x}, 3); }))};
}

Terms qlinear_average_pool(const Call& call) {
  const Sliding sliding = Sliding::of_kernel(call);
  const bool last = call.flag("channels_last");
  const Term x = last ? operand(call, 0) : sliding.to_channels_last(operand(call, 0));
  const Term y = result_of(call, sliding.pool(call, op::PoolFunction::average), {x}, 3);
  return {as_plain(last ? y : sliding.to_channels_first(y))};
}

Terms qlinear_global_average_pool(const Call& call) {
  const Term x = operand(call, 0);
  const Term axes = axes_from(x, 2) - (call.flag("channels_last") ? 1 : 0);
  return {as_plain(result_of(call, op::Reduce{op::ReduceFunction::mean}, {x, axes}, 3))};
}

Terms qlinear_concat(const Call& call) {
  const Scaling result{call.input(0), call.input(1)};
  Terms parts;
  for (int first = 2; first < call.input_count(); first += 3) {
    parts.push_back(quantize(operand(call, first), result, result.zero.type()));
  }
  return {as_plain(concat(parts, call.integer("axis")))};
}

constexpr std::string_view quantize_attributes = "axis block_size output_dtype precision saturate";

constexpr Operator table[] = {
    {.name = "DequantizeLinear",
     .since = 10,
     .max_inputs = 3,
     .attributes = "axis block_size output_dtype",
     .lower = dequantize_linear,
     .reads_stored_integers = true},
    {"DynamicQuantizeLinear", 11, 1, "", dynamic_quantize},
    {"MatMulInteger", 10, 4, "", matmul_integer},
    {"QLinearConv", 10, 9, "auto_pad dilations group kernel_shape pads strides", qlinear_conv},
    {"QLinearMatMul", 10, 8, "", qlinear_matmul},
    {"QuantizeLinear", 10, 3, quantize_attributes, quantize_linear},
    {"DequantizeLinear", 1, 3, "axis", dequantize_linear, microsoft},
    {"DynamicQuantizeMatMul", 1, 5, "", dynamic_quantize_matmul, microsoft},
    {"MatMulIntegerToFloat", 1, 7, "", matmul_integer_to_float, microsoft},
    {"QGemm", 1, 9, "alpha transA transB", qgemm, microsoft},
    {"QLinearAdd", 1, 8, "", qlinear_binary<BinaryFunction::add>, microsoft},
    {"QLinearAveragePool", 1, 5,
     "auto_pad ceil_mode channels_last count_include_pad dilations kernel_shape pads strides",
     qlinear_average_pool, microsoft},
    {"QLinearConcat", 1, any_count, "axis", qlinear_concat, microsoft},
    {"QLinearConv", 1, 9, "auto_pad channels_last dilations group kernel_shape pads strides", qlinear_conv,
     microsoft},
    {"QLinearGlobalAveragePool", 1, 5, "channels_last", qlinear_global_average_pool, microsoft},
    {"QLinearLeakyRelu", 1, 5, "alpha", qlinear_unary<UnaryFunction::leaky_relu>, microsoft},
    {"QLinearMul", 1, 8, "", qlinear_binary<BinaryFunction::mul>, microsoft},
    {"QLinearSigmoid", 1, 5, "", qlinear_unary<UnaryFunction::sigmoid>, microsoft},
    {"QLinearSoftmax", 1, 5, "axis opset", qlinear_softmax, microsoft},
    {"QLinearWhere", 1, 9, "", qlinear_where, microsoft},
    {"QuantizeLinear", 1, 3, "axis", quantize_linear, microsoft},
};

}  // namespace

std::span<const Operator> quantized_operators() { return table; }

}  // namespace inlay::detail::onnx
