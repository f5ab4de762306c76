#include <inlay/ops/elementwise.hpp>

#include <algorithm>
#include <cmath>

#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

using Binary = BinaryFunction;
using Unary = UnaryFunction;

void give_unary(Lowering& node, const Activation& function) {
  node.give(op::Unary{function}, {node.input(0)});
}

void give_binary(Lowering& node, Binary function, const Activation& activation = {}) {
  node.give(op::Binary{function, activation}, {node.input(0), node.input(1)});
}

template <Unary function>
void lower_unary(Lowering& node) {
  give_unary(node, {function});
}

template <int low, int high>
void clamp(Lowering& node) {
  give_unary(node, Activation::clamp(low, high));
}

template <Binary function>
void lower_binary(Lowering& node) {
  give_binary(node, function);
}

template <Binary function>
void arithmetic(Lowering& node) {
  give_binary(node, function, node.activation(schema::fused::activation));
}

void relu(Lowering& node) { give_unary(node, Activation::relu()); }
void elu(Lowering& node) { give_unary(node, {Unary::elu, 1}); }
void leaky_relu(Lowering& node) { give_unary(node, {Unary::leaky_relu, node[schema::leaky_relu_alpha]}); }
void gelu(Lowering& node) {
  give_unary(node, {node[schema::gelu_approximate] ? Unary::gelu_tanh : Unary::gelu});
}

void multiply(Lowering& node) {
  const Binding a = node.binding(0);
  const Binding b = node.binding(1);
  if (!a.imaginary && !b.imaginary) return arithmetic<Binary::mul>(node);
  if (!a.imaginary || !b.imaginary) malformed("only one of its inputs is complex");
  node.give(std::vector<Binding>{
      {a.value * b.value - a.imaginary * b.imaginary, a.value * b.imaginary + a.imaginary * b.value}});
}

/// TensorFlow clamps the distance to the width of the type.
void shift_right(Lowering& node) {
  const Term x = node.input(0);
  node.give(binary(Binary::shift_right, x, minimum(maximum(node.input(1), 0), 8 * size_of(x.type()) - 1)));
}

void add_all(Lowering& node) {
  Term sum = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) sum = sum + node.input(i);
  node.give(sum);
}

void clamp_between(Lowering& node) {
  node.give(minimum(maximum(real(node.input(1)), real(node.input(0))), real(node.input(2))));
}

void select_broadcast(Lowering& node) {
  node.give(op::Where{}, {node.input(0), node.input(1), node.input(2)});
}

/// A list of conditions chooses along the first axis.
void select(Lowering& node) {
  Term condition = node.input(0);
  if (condition.rank() == 1) condition = unsqueeze(condition, axis_range(1, node.input(1).rank()));
  node.give(op::Where{}, {condition, node.input(1), node.input(2)});
}

void quantize(Lowering& node) {
  if (!node.form().quantization) malformed("its output has no scale");
  if (!is_float(node.input(0).info().real_type())) malformed("its input has no scale");
  node.give(node.input(0));
}

void dequantize(Lowering& node) {
  const Term x = node.input(0);
  // A large matrix stays narrow for the product or gather that reads it. Other half-precision weights become
  // constants here, so that back ends can pack them whatever their size.
  constexpr std::int64_t least_narrow_weights = 1 << 14;
  if (x.type() == DataType::f16 && x.shape().rank() == 2 && x.elements() >= least_narrow_weights)
    return node.give(cast(x, DataType::f32));
  node.give(x.is_quantized() ? real(x) : node.floats(x));
}

/// Sparse constants are made dense as they are read.
void densify(Lowering& node) { node.give(node.input(0)); }

void fake_quantize(Lowering& node) {
  namespace field = schema::fake_quant;
  const int bits = node[field::bits];
  const float low = node[field::min];
  const float high = node[field::max];
  if (bits < 2 || bits > 16 || !(low < high))
    malformed("it needs 2 to 16 bits and a minimum below its maximum");
  const float first = node[field::narrow_range] ? 1 : 0;
  const auto last = static_cast<float>((1 << bits) - 1);
  const float step = (high - low) / (last - first);
  // The range moves so that zero is one of its steps.
  const float zero_point = std::round(std::clamp(first - low / step, first, last));
  const float start = (first - zero_point) * step;
  const Term clamped = activated(node.input(0), Activation::clamp(start, (last - zero_point) * step));
  node.give(unary(Unary::floor, (clamped - start) * (1 / step) + 0.5) * step + start);
}

void bucketize(Lowering& node) {
  const std::vector<float> list = node[schema::bucket_boundaries];
  if (!std::is_sorted(list.begin(), list.end())) malformed("its boundaries are not sorted");
  const Term x = node.input(0);
  const DataType type = x.type() == DataType::f64 ? DataType::f64 : DataType::f32;
  const Term boundaries = cast(x.floats(list, {std::ssize(list)}), type);
  const Term below = less(unsqueeze(cast(x, type), {-1}), boundaries);
  node.give(list.size() - squeeze(sum_along(cast(below, DataType::i32), -1), {-1}));
}

DataType unsigned_type(std::size_t size) {
  return size == 1 ? DataType::u8 : size == 2 ? DataType::u16 : size == 4 ? DataType::u32 : DataType::u64;
}

/// Between widths, the last axis of the narrower type holds the pieces, lowest first.
void bitcast(Lowering& node) {
  const Term x = node.input(0);
  const std::size_t from = size_of(x.type());
  const std::size_t to = size_of(node.form().type);
  if (node.form().type == DataType::boolean) unsupported("to booleans");
  if (from == to) return node.give(reinterpret(x, node.form()));
  const std::size_t wide = std::max(from, to);
  const std::size_t narrow = std::min(from, to);
  Integers distances;
  for (std::size_t byte = 0; byte < wide; byte += narrow) distances.push_back(8 * static_cast<int>(byte));
  const Term shifts = cast(x.list(distances), unsigned_type(wide));
  const Term bits = reinterpret(x, {unsigned_type(from)});
  if (from > to) {
    const Term pieces = binary(Binary::shift_right, unsqueeze(bits, {-1}), shifts);
    return node.give(reinterpret(cast(pieces, unsigned_type(to)), node.form()));
  }
  if (x.size(-1) != std::ssize(distances)) malformed("its last axis must have size ", distances.size());
  const Term pieces = binary(Binary::shift_left, cast(bits, unsigned_type(to)), shifts);
  Term joined = slice(pieces, -1, 0, 1);
  for (int i = 1; i < std::ssize(distances); ++i)
    joined = binary(Binary::bitwise_or, joined, slice(pieces, -1, i, i + 1));
  node.give(reinterpret(squeeze(joined, {-1}), node.form()));
}

constexpr OperatorRule rules[] = {
    {"ABS", lower_unary<Unary::abs>},
    {"ADD", arithmetic<Binary::add>, Complex::by_parts},
    {"ADD_N", add_all, Complex::by_parts},
    {"ATAN2", lower_binary<Binary::atan2>},
    {"BITCAST", bitcast},
    {"BITWISE_XOR", lower_binary<Binary::bitwise_xor>},
    {"BUCKETIZE", bucketize},
    {"CEIL", lower_unary<Unary::ceil>},
    {"COS", lower_unary<Unary::cos>},
    {"DENSIFY", densify},
    {"DEQUANTIZE", dequantize},
    {"DIV", arithmetic<Binary::div>},
    {"ELU", elu},
    {"EQUAL", lower_binary<Binary::equal>},
    {"EXP", lower_unary<Unary::exp>},
    {"FAKE_QUANT", fake_quantize},
    {"FLOOR", lower_unary<Unary::floor>},
    {"FLOOR_DIV", lower_binary<Binary::floor_div>},
    {"FLOOR_MOD", lower_binary<Binary::floor_mod>},
    {"GELU", gelu},
    {"GREATER", lower_binary<Binary::greater>},
    {"GREATER_EQUAL", lower_binary<Binary::greater_equal>},
    {"HARD_SWISH", lower_unary<Unary::hard_swish>},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", lower_binary<Binary::less>},
    {"LESS_EQUAL", lower_binary<Binary::less_equal>},
    {"LOG", lower_unary<Unary::log>},
    {"LOGICAL_AND", lower_binary<Binary::bitwise_and>},
    {"LOGICAL_NOT", lower_unary<Unary::logical_not>},
    {"LOGICAL_OR", lower_binary<Binary::bitwise_or>},
    {"LOGISTIC", lower_unary<Unary::sigmoid>},
    {"MAXIMUM", lower_binary<Binary::max>},
    {"MINIMUM", lower_binary<Binary::min>},
    {"MUL", multiply, Complex::handled},
    {"NEG", lower_unary<Unary::neg>, Complex::by_parts},
    {"NOT_EQUAL", lower_binary<Binary::not_equal>},
    {"POW", lower_binary<Binary::pow>},
    {"PRELU", lower_binary<Binary::prelu>},
    {"QUANTIZE", quantize},
    {"RELU", relu},
    {"RELU6", clamp<0, 6>},
    {"RELU_0_TO_1", clamp<0, 1>},
    {"RELU_N1_TO_1", clamp<-1, 1>},
    {"RIGHT_SHIFT", shift_right},
    {"ROUND", lower_unary<Unary::round>},
    {"RSQRT", lower_unary<Unary::rsqrt>},
    {"SELECT", select},
    {"SELECT_V2", select_broadcast},
    {"SIGN", lower_unary<Unary::sign>},
    {"SIN", lower_unary<Unary::sin>},
    {"SQRT", lower_unary<Unary::sqrt>},
    {"SQUARE", lower_unary<Unary::square>},
    {"SQUARED_DIFFERENCE", lower_binary<Binary::squared_difference>},
    {"STABLEHLO_ABS", lower_unary<Unary::abs>},
    {"STABLEHLO_ADD", lower_binary<Binary::add>},
    {"STABLEHLO_AND", lower_binary<Binary::bitwise_and>},
    {"STABLEHLO_CLAMP", clamp_between},
    {"STABLEHLO_COSINE", lower_unary<Unary::cos>},
    {"STABLEHLO_DIVIDE", lower_binary<Binary::div>},
    {"STABLEHLO_EXPONENTIAL", lower_unary<Unary::exp>},
    {"STABLEHLO_FLOOR", lower_unary<Unary::floor>},
    {"STABLEHLO_LOG", lower_unary<Unary::log>},
    {"STABLEHLO_LOGISTIC", lower_unary<Unary::sigmoid>},
    {"STABLEHLO_MAXIMUM", lower_binary<Binary::max>},
    {"STABLEHLO_MINIMUM", lower_binary<Binary::min>},
    {"STABLEHLO_MULTIPLY", lower_binary<Binary::mul>},
    {"STABLEHLO_NEGATE", lower_unary<Unary::neg>},
    {"STABLEHLO_OR", lower_binary<Binary::bitwise_or>},
    {"STABLEHLO_POWER", lower_binary<Binary::pow>},
    {"STABLEHLO_RSQRT", lower_unary<Unary::rsqrt>},
    {"STABLEHLO_SELECT", select_broadcast},
    {"STABLEHLO_SHIFT_LEFT", lower_binary<Binary::shift_left>},
    {"STABLEHLO_SUBTRACT", lower_binary<Binary::sub>},
    {"STABLEHLO_TANH", lower_unary<Unary::tanh>},
    {"SUB", arithmetic<Binary::sub>, Complex::by_parts},
    {"TANH", lower_unary<Unary::tanh>},
};

}  // namespace

std::span<const OperatorRule> elementwise_rules() { return rules; }

}  // namespace inlay::detail::tflite
