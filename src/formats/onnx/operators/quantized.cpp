#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/attributes/sliding.hpp"
#include "src/formats/onnx/operators/reductions.hpp"
#include "src/formats/onnx/scope.hpp"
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

/// What `make` gives; or, for weights that many nodes read, the constant that it gave for the first.
Term once(const Call& call, std::string_view how, const Terms& operands, FunctionRef<Term()> make) {
  std::vector<TensorInfo> sources;
  for (const Term& operand : operands) {
    if (operand && !operand.is_constant()) return make();
    sources.push_back(operand ? operand.info() : Value());
  }
  auto& derived = call.scope().session().derived;
  if (auto* earlier = derived.find(how, sources)) {
    auto& [constant, id] = *earlier;
    GraphBuilder& builder = call.scope().builder();
    const bool is_here = id < std::ssize(builder.graph().values) && builder[id].data == constant.data &&
                         same_form(builder[id], constant);
    if (!is_here) id = builder.constant(constant);
    return {builder, id};
  }
  const Term made = make();
  if (made.is_constant()) derived.keep(how, sources, {made.info(), made.id()});
  return made;
}

Scaling linear_scaling(const Call& call) {
  const std::int64_t block = call.integer("block_size", 0) == 0 ? 0 : call.positive("block_size");
  return {call.input(1), call.nonempty(2), call.integer("axis", 1), block};
}

Terms quantize_linear(const Call& call) {
  const Scaling scaling = linear_scaling(call);
  ElementType type{DataType::u8};
  if (scaling.zero) {
    type = {scaling.zero.type(), call.binding(2).narrow_bits};
  } else if (call.integer("output_dtype", 0) != 0) {
    type = ElementType::of(call.integer("output_dtype"));
  }
  return {as_plain(quantize(call.input(0), scaling, type.held_as, type.narrow_bits))};
}

Terms dequantize_linear(const Call& call) {
  const std::int64_t wanted = call.integer("output_dtype", 0);
  const DataType type = wanted != 0 ? ElementType::whole(wanted) : call.input(1).type();
  const Scaling scaling = linear_scaling(call);
  const auto meaning = [&] { return meaning_of(call.input(0), scaling); };
  // Only scales per block take room worth sharing.
  const Term reals = scaling.block == 0
                         ? meaning()
                         : once(call, text("blocks of ", scaling.block, " along ", scaling.axis),
                                {call.input(0), scaling.scale, scaling.zero}, meaning);
  return {cast(as_float(reals), type)};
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

/// Widens the last axis of a constant that holds integers of `bits` in each byte, to `columns` of them.
Term unpacked(const Call& call, const Term& packed, int bits, std::int64_t rows, std::int64_t columns) {
  if (!packed.is_constant()) unsupported("packed weights that are not constant");
  const std::int64_t row_bytes = rows > 0 ? packed.elements() / rows : 0;
  require(packed.type() == DataType::u8 && row_bytes * rows == packed.elements() &&
              row_bytes * 8 >= columns * bits,
          "the packed tensor ", packed.shape(), " does not hold ", rows, " rows of ", columns, " numbers");
  return once(call, text(rows, " rows of ", columns, " numbers of ", bits, " bits"), {packed}, [&] {
    return call.constant(
        unpack_rows(packed.info().data.get(), {DataType::u8, bits}, rows, columns, row_bytes));
  });
}

int packed_bits(const Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits = ", bits);
  return static_cast<int>(bits);
}

Terms matmul_n_bits(const Call& call) {
  call.forbid_input(4, "g_idx");
  const Term a = call.input(0);
  const int bits = packed_bits(call);
  const std::int64_t depth = call.positive("K");
  const std::int64_t columns = call.positive("N");
  const std::int64_t block = call.positive("block_size");
  const std::int64_t blocks = (depth + block - 1) / block;
  Term zero = call.optional(3);
  if (!zero) {
    zero = a.number(DataType::u8, 1 << (bits - 1));
  } else {
    zero = is_float(zero.type()) ? reshape(zero, {columns, blocks})
                                 : unpacked(call, zero, bits, columns, blocks);
  }
  const Scaling scaling{reshape(call.input(2), {columns, blocks}), zero, 1, block};
  const Term integers = unpacked(call, call.input(1), bits, columns, depth);
  const Term weights =
      once(call, text("rows in blocks of ", block), {integers, call.input(2), call.optional(3)},
           [&] { return meaning_of(integers, scaling); });
  const Term bias = call.optional(5) ? cast(call.input(5), DataType::f32) : Term();
  return {cast(matmul(cast(a, DataType::f32), weights, true, bias), a.type())};
}

Terms gather_block_quantized(const Call& call) {
  Term table = call.input(0);
  Scaling scaling{call.input(2), call.optional(3), table.axis(call.integer("quantize_axis", 1)),
                  call.positive("block_size", 128)};
  // Bytes hold packed unsigned numbers, centred on half their range unless a zero point says otherwise.
  if (call.binding(0).narrow_bits == 0) {
    const int bits = packed_bits(call);
    const auto widen = [&](const Term& packed, std::int64_t columns) {
      if (!packed.is_constant()) unsupported("packed weights that are not constant");
      const std::int64_t rows = packed.shape().count(0, packed.rank() - 1);
      return reshape(unpacked(call, packed, bits, rows, columns), {dims(packed, 0, -1), columns});
    };
    if (!is_number(scaling.scale.size(-1)))
      unsupported("scales whose shape is not known until the model runs");
    table = widen(table, table.size(-1) * (8 / bits));
    scaling.zero = scaling.zero ? widen(scaling.zero, scaling.scale.size(-1)) : table.number(1 << (bits - 1));
  }
  // Dequantise only the rows that are picked.
  const int axis = table.axis(call.integer("gather_axis", 0));
  if (axis == scaling.axis) unsupported("gathering along the quantised axis");
  const Term indices = call.input(1);
  if (scaling.axis > axis) scaling.axis -= table.rank();
  scaling.scale = gather(scaling.scale, indices, axis);
  if (scaling.zero && scaling.zero.rank() > 0) scaling.zero = gather(scaling.zero, indices, axis);
  return {cast(as_float(meaning_of(gather(table, indices, axis), scaling)), call.input(2).type())};
}

constexpr std::string_view quantize_attributes = "axis block_size output_dtype precision saturate";

constexpr Operator table[] = {
    {"DequantizeLinear", 10, 3, "axis block_size output_dtype", dequantize_linear},
    {"DynamicQuantizeLinear", 11, 1, "", dynamic_quantize},
    {"MatMulInteger", 10, 4, "", matmul_integer},
    {"QLinearConv", 10, 9, "auto_pad dilations group kernel_shape pads strides", qlinear_conv},
    {"QLinearMatMul", 10, 8, "", qlinear_matmul},
    {"QuantizeLinear", 10, 3, quantize_attributes, quantize_linear},
    {"DequantizeLinear", 1, 3, "axis", dequantize_linear, microsoft},
    {"DynamicQuantizeMatMul", 1, 5, "", dynamic_quantize_matmul, microsoft},
    {"GatherBlockQuantized", 1, 4, "bits block_size gather_axis quantize_axis", gather_block_quantized,
     microsoft},
    {"MatMulIntegerToFloat", 1, 7, "", matmul_integer_to_float, microsoft},
    {"MatMulNBits", 1, 6, "K N accuracy_level bits block_size", matmul_n_bits, microsoft},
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
