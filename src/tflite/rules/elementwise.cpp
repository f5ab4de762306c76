#include <inlay/ops/elementwise.hpp>

#include <algorithm>
#include <cmath>

#include "src/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

using Binary = BinaryFunction;
using Unary = UnaryFunction;

Status give_unary(Lowering& node, const Activation& function) {
  return node.give(op::Unary{function}, {node.input(0)});
}

Status give_binary(Lowering& node, Binary function, const Activation& activation = {}) {
  return node.give(op::Binary{function, activation}, {node.input(0), node.input(1)});
}

template <Unary function>
Status unary(Lowering& node) {
  return give_unary(node, {function});
}

template <int low, int high>
Status clamp(Lowering& node) {
  return give_unary(node, Activation::clamp(low, high));
}

template <Binary function>
Status binary(Lowering& node) {
  return give_binary(node, function);
}

template <Binary function>
Status arithmetic(Lowering& node) {
  return give_binary(node, function, node.activation(schema::fused::activation));
}

Status relu(Lowering& node) { return give_unary(node, Activation::relu()); }
Status elu(Lowering& node) { return give_unary(node, {Unary::elu, 1}); }
Status leaky_relu(Lowering& node) {
  return give_unary(node, {Unary::leaky_relu, node[schema::leaky_relu_alpha]});
}
Status gelu(Lowering& node) {
  return give_unary(node, {node[schema::gelu_approximate] ? Unary::gelu_tanh : Unary::gelu});
}

Status multiply(Lowering& node) {
  const Binding& a = node.inputs()[0];
  const Binding& b = node.inputs()[1];
  if (!a.imaginary && !b.imaginary) return arithmetic<Binary::mul>(node);
  if (!a.imaginary || !b.imaginary) return invalid("only one of its inputs is complex");
  return node.give(std::vector<Binding>{
      {a.value * b.value - a.imaginary * b.imaginary, a.value * b.imaginary + a.imaginary * b.value}});
}

/// TensorFlow clamps the distance to the width of the type.
Status shift_right(Lowering& node) {
  const Term x = node.input(0);
  return node.give(
      combine(Binary::shift_right, x, lesser(greater(node.input(1), 0), 8 * size_of(x.type()) - 1)));
}

Status add_all(Lowering& node) {
  Term sum = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) sum = sum + node.input(i);
  return node.give(sum);
}

Status select_broadcast(Lowering& node) {
  return node.give(op::Where{}, {node.input(0), node.input(1), node.input(2)});
}

/// A list of conditions chooses along the first axis.
Status select(Lowering& node) {
  Term condition = node.input(0);
  if (condition.rank() == 1) condition = condition.unsqueeze(axis_range(1, node.input(1).rank()));
  return node.give(op::Where{}, {condition, node.input(1), node.input(2)});
}

Status quantize(Lowering& node) {
  if (!node.form().quantization) return invalid("its output has no scale");
  if (!is_float(node.input(0).info().real_type())) return invalid("its input has no scale");
  return node.give(node.input(0));
}

Status dequantize(Lowering& node) {
  const Term x = node.input(0);
  // Half-precision weights become constants here, so that back ends can pack them whatever their size.
  return node.give(x.is_quantized() ? x.real() : node.floats(x));
}

/// Sparse constants are made dense as they are read.
Status densify(Lowering& node) { return node.give(node.input(0)); }

Status fake_quantize(Lowering& node) {
  namespace field = schema::fake_quant;
  const int bits = node[field::bits];
  const float low = node[field::min];
  const float high = node[field::max];
  if (bits < 2 || bits > 16 || !(low < high))
    return invalid("it needs 2 to 16 bits and a minimum below its maximum");
  const float first = node[field::narrow_range] ? 1 : 0;
  const auto last = static_cast<float>((1 << bits) - 1);
  const float step = (high - low) / (last - first);
  // The range moves so that zero is one of its steps.
  const float zero_point = std::round(std::clamp(first - low / step, first, last));
  const float start = (first - zero_point) * step;
  const Term clamped = node.input(0).apply(Activation::clamp(start, (last - zero_point) * step));
  return node.give(((clamped - start) * (1 / step) + 0.5).apply(Unary::floor) * step + start);
}

Status bucketize(Lowering& node) {
  const std::vector<float> list = node[schema::bucket_boundaries];
  if (!std::is_sorted(list.begin(), list.end())) return invalid("its boundaries are not sorted");
  const Term x = node.input(0);
  const DataType type = x.type() == DataType::f64 ? DataType::f64 : DataType::f32;
  const Term boundaries = x.floats(list, {std::ssize(list)}).cast(type);
  const Term below = x.cast(type).unsqueeze({-1}) < boundaries;
  return node.give(list.size() - below.cast(DataType::i32).sum(-1).squeeze({-1}));
}

DataType unsigned_type(std::size_t size) {
  return size == 1 ? DataType::u8 : size == 2 ? DataType::u16 : size == 4 ? DataType::u32 : DataType::u64;
}

/// Between widths, the last axis of the narrower type holds the pieces, lowest first.
Status bitcast(Lowering& node) {
  const Term x = node.input(0);
  const std::size_t from = size_of(x.type());
  const std::size_t to = size_of(node.form().type);
  if (node.form().type == DataType::boolean) return unsupported("to booleans");
  if (from == to) return node.give(x.reinterpret(node.form()));
  const std::size_t wide = std::max(from, to);
  const std::size_t narrow = std::min(from, to);
  Axes distances;
  for (std::size_t byte = 0; byte < wide; byte += narrow) distances.push_back(8 * static_cast<int>(byte));
  const Term shifts = x.integers(distances).cast(unsigned_type(wide));
  const Term bits = x.reinterpret({unsigned_type(from)});
  if (from > to) {
    const Term pieces = combine(Binary::shift_right, bits.unsqueeze({-1}), shifts);
    return node.give(pieces.cast(unsigned_type(to)).reinterpret(node.form()));
  }
  if (x.dim(-1) != std::ssize(distances)) return invalid("its last axis must have size ", distances.size());
  const Term pieces = combine(Binary::shift_left, bits.cast(unsigned_type(to)), shifts);
  Term joined = pieces.slice(-1, 0, 1);
  for (int i = 1; i < std::ssize(distances); ++i)
    joined = combine(Binary::bitwise_or, joined, pieces.slice(-1, i, i + 1));
  return node.give(joined.squeeze({-1}).reinterpret(node.form()));
}

constexpr OperatorRule rules[] = {
    {"ABS", 1, unary<Unary::abs>},
    {"ADD", 2, arithmetic<Binary::add>, Complex::by_parts},
    {"ADD_N", 1, add_all, Complex::by_parts},
    {"ATAN2", 2, binary<Binary::atan2>},
    {"BITCAST", 1, bitcast},
    {"BITWISE_XOR", 2, binary<Binary::bitwise_xor>},
    {"BUCKETIZE", 1, bucketize},
    {"CEIL", 1, unary<Unary::ceil>},
    {"COS", 1, unary<Unary::cos>},
    {"DENSIFY", 1, densify},
    {"DEQUANTIZE", 1, dequantize},
    {"DIV", 2, arithmetic<Binary::div>},
    {"ELU", 1, elu},
    {"EQUAL", 2, binary<Binary::equal>},
    {"EXP", 1, unary<Unary::exp>},
    {"FAKE_QUANT", 1, fake_quantize},
    {"FLOOR", 1, unary<Unary::floor>},
    {"FLOOR_DIV", 2, binary<Binary::floor_div>},
    {"FLOOR_MOD", 2, binary<Binary::floor_mod>},
    {"GELU", 1, gelu},
    {"GREATER", 2, binary<Binary::greater>},
    {"GREATER_EQUAL", 2, binary<Binary::greater_equal>},
    {"HARD_SWISH", 1, unary<Unary::hard_swish>},
    {"LEAKY_RELU", 1, leaky_relu},
    {"LESS", 2, binary<Binary::less>},
    {"LESS_EQUAL", 2, binary<Binary::less_equal>},
    {"LOG", 1, unary<Unary::log>},
    {"LOGICAL_AND", 2, binary<Binary::bitwise_and>},
    {"LOGICAL_NOT", 1, unary<Unary::logical_not>},
    {"LOGICAL_OR", 2, binary<Binary::bitwise_or>},
    {"LOGISTIC", 1, unary<Unary::sigmoid>},
    {"MAXIMUM", 2, binary<Binary::max>},
    {"MINIMUM", 2, binary<Binary::min>},
    {"MUL", 2, multiply, Complex::handled},
    {"NEG", 1, unary<Unary::neg>, Complex::by_parts},
    {"NOT_EQUAL", 2, binary<Binary::not_equal>},
    {"POW", 2, binary<Binary::pow>},
    {"PRELU", 2, binary<Binary::prelu>},
    {"QUANTIZE", 1, quantize},
    {"RELU", 1, relu},
    {"RELU6", 1, clamp<0, 6>},
    {"RELU_0_TO_1", 1, clamp<0, 1>},
    {"RELU_N1_TO_1", 1, clamp<-1, 1>},
    {"RIGHT_SHIFT", 2, shift_right},
    {"ROUND", 1, unary<Unary::round>},
    {"RSQRT", 1, unary<Unary::rsqrt>},
    {"SELECT", 3, select},
    {"SELECT_V2", 3, select_broadcast},
    {"SIGN", 1, unary<Unary::sign>},
    {"SIN", 1, unary<Unary::sin>},
    {"SQRT", 1, unary<Unary::sqrt>},
    {"SQUARE", 1, unary<Unary::square>},
    {"SQUARED_DIFFERENCE", 2, binary<Binary::squared_difference>},
    {"STABLEHLO_ADD", 2, binary<Binary::add>},
    {"STABLEHLO_AND", 2, binary<Binary::bitwise_and>},
    {"STABLEHLO_MAXIMUM", 2, binary<Binary::max>},
    {"STABLEHLO_MINIMUM", 2, binary<Binary::min>},
    {"STABLEHLO_MULTIPLY", 2, binary<Binary::mul>},
    {"STABLEHLO_SHIFT_LEFT", 2, binary<Binary::shift_left>},
    {"SUB", 2, arithmetic<Binary::sub>, Complex::by_parts},
    {"TANH", 1, unary<Unary::tanh>},
};

}  // namespace

std::span<const OperatorRule> elementwise_rules() { return rules; }

}  // namespace inlay::detail::tflite
