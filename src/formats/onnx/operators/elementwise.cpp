#include <cmath>

#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;
using B = BinaryFunction;

template <U Function>
Terms one_operand(const Call& call) {
  return {unary(Function, call.input(0))};
}

template <B Function>
Terms two_operands(const Call& call) {
  return {binary(Function, call.input(0), call.input(1))};
}

Term fold_inputs(const Call& call, B function) {
  Term result = call.input(0);
  for (const Term& next : call.inputs(1)) result = binary(function, result, next);
  return result;
}

template <B Function>
Terms any_operands(const Call& call) {
  return {fold_inputs(call, Function)};
}

Terms mean(const Call& call) { return {fold_inputs(call, B::add) / call.input_count()}; }

Terms mod(const Call& call) {
  return {binary(call.flag("fmod") ? B::trunc_mod : B::floor_mod, call.input(0), call.input(1))};
}

Terms bit_shift(const Call& call) {
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == 0;
  require(call.has("direction"), "attribute 'direction' is missing");
  return {binary(left ? B::shift_left : B::shift_right, call.input(0), call.input(1))};
}

Terms where_op(const Call& call) { return {where(call.input(0), call.input(1), call.input(2))}; }

Terms is_inf(const Call& call) {
  return {unary(U::is_inf, call.input(0), call.flag("detect_positive", true) ? 1 : 0,
                call.flag("detect_negative", true) ? 1 : 0)};
}

Terms activation(const Call& call) {
  return {apply_activation(call.input(0), call.node().op_type, call.optional_real("alpha"),
                           call.optional_real(call.has("gamma") ? "gamma" : "beta"))};
}

Terms relu(const Call& call) {
  return is_float(call.input(0).type()) ? activation(call) : Terms{maximum(call.input(0), 0)};
}

Terms clip(const Call& call) {
  const Term x = call.input(0);
  const Term low = call.has("min") ? x.number(call.real("min")) : call.nonempty(1);
  const Term high = call.has("max") ? x.number(call.real("max")) : call.nonempty(2);
  const auto is_parameter = [](const Term& bound) {
    return !bound || (bound.is_constant() && bound.elements() == 1 && !std::isnan(bound.info().real()));
  };
  if (is_float(x.type()) && x.type() != DataType::f64 && is_parameter(low) && is_parameter(high)) {
    const float top = high ? static_cast<float>(high.info().real()) : infinity;
    const float bottom = low ? static_cast<float>(low.info().real()) : -infinity;
    return {unary(U::clamp, x, std::min(bottom, top), top)};
  }
  const Term raised = low ? maximum(x, as_scalar(low)) : x;
  return {high ? minimum(raised, as_scalar(high)) : raised};
}

Terms shrink(const Call& call) {
  const Term x = widened(call.input(0));
  const float bias = call.real("bias", 0);
  const float threshold = call.real("lambd", 0.5F);
  const Term above = where(less(threshold, x), x - bias, 0);
  return {cast(where(less(x, -threshold), x + bias, above), call.input(0).type())};
}

/// Halving these would lose bits, and both functions below give them back unchanged.
Term unless_tiny(const Term& x, const Term& y) { return where(less(unary(U::abs, x), 1e-20), x, y); }

Terms exp_minus_one(const Call& call) {
  const Term x = widened(call.input(0));
  return {cast(unless_tiny(x, unary(U::tanh, x * 0.5) * (unary(U::exp, x) + 1)), call.input(0).type())};
}

Terms log_of_one_plus(const Call& call) {
  const Term x = widened(call.input(0));
  const Term near_zero = unless_tiny(x, unary(U::atanh, x / (x + 2)) * 2);
  return {cast(where(less(unary(U::abs, x), 0.5), near_zero, unary(U::log, x + 1)), call.input(0).type())};
}

Terms mish(const Call& call) { return {call.input(0) * unary(U::tanh, unary(U::softplus, call.input(0)))}; }

Term swish_with(const Term& x, float alpha) {
  return alpha == 1 ? unary(U::silu, x) : x * unary(U::sigmoid, scaled(x, alpha));
}

Terms swish(const Call& call) { return {swish_with(call.input(0), call.real("alpha", 1))}; }

Terms quick_gelu(const Call& call) { return {swish_with(call.input(0), call.real("alpha", 1.702F))}; }

Terms gelu(const Call& call) {
  return {unary(call.choice("approximate", {"none", "tanh"}) == 0 ? U::gelu : U::gelu_tanh, call.input(0))};
}

template <U Function>
Terms after_bias(const Call& call) {
  return {unary(Function, plus_optional(call.input(0), call.optional(1)))};
}

/// The activation of the first input, times the second.
template <Terms (*Gate)(const Call&)>
Terms gated(const Call& call) {
  return {Gate(call)[0] * call.input(1)};
}

constexpr Operator table[] = {
    {"Abs", 1, 1, "", one_operand<U::abs>},
    {"Acos", 7, 1, "", one_operand<U::acos>},
    {"Acosh", 9, 1, "", one_operand<U::acosh>},
    {"Add", 7, 2, "", two_operands<B::add>},
    {"Affine", 1, 1, "alpha beta", activation},
    {"And", 7, 2, "", two_operands<B::bitwise_and>},
    {"Asin", 7, 1, "", one_operand<U::asin>},
    {"Asinh", 9, 1, "", one_operand<U::asinh>},
    {"Atan", 7, 1, "", one_operand<U::atan>},
    {"Atanh", 9, 1, "", one_operand<U::atanh>},
    {"BitShift", 11, 2, "direction", bit_shift},
    {"BitwiseAnd", 18, 2, "", two_operands<B::bitwise_and>},
    {"BitwiseNot", 18, 1, "", one_operand<U::bitwise_not>},
    {"BitwiseOr", 18, 2, "", two_operands<B::bitwise_or>},
    {"BitwiseXor", 18, 2, "", two_operands<B::bitwise_xor>},
    {"Ceil", 1, 1, "", one_operand<U::ceil>},
    {"Celu", 12, 1, "alpha", activation},
    {"Clip", 6, 3, "max min", clip},
    {"Cos", 7, 1, "", one_operand<U::cos>},
    {"Cosh", 9, 1, "", one_operand<U::cosh>},
    {"Div", 7, 2, "", two_operands<B::div>},
    {"Elu", 1, 1, "alpha", activation},
    {"Equal", 7, 2, "", two_operands<B::equal>},
    {"Erf", 9, 1, "", one_operand<U::erf>},
    {"Exp", 1, 1, "", one_operand<U::exp>},
    {"Expm1", 29, 1, "", exp_minus_one},
    {"Floor", 1, 1, "", one_operand<U::floor>},
    {"GeGLU", 29, 2, "approximate", gated<gelu>},
    {"Gelu", 20, 1, "approximate", gelu},
    {"Greater", 7, 2, "", two_operands<B::greater>},
    {"GreaterOrEqual", 12, 2, "", two_operands<B::greater_equal>},
    {"HardSigmoid", 1, 1, "alpha beta", activation},
    {"HardSwish", 14, 1, "", activation},
    {"IsInf", 10, 1, "detect_negative detect_positive", is_inf},
    {"IsNaN", 9, 1, "", one_operand<U::is_nan>},
    {"LeakyRelu", 1, 1, "alpha", activation},
    {"Less", 7, 2, "", two_operands<B::less>},
    {"LessOrEqual", 12, 2, "", two_operands<B::less_equal>},
    {"Log", 1, 1, "", one_operand<U::log>},
    {"Log1p", 29, 1, "", log_of_one_plus},
    {"Max", 6, any_count, "", any_operands<B::max>},
    {"Mean", 6, any_count, "", mean},
    {"Min", 6, any_count, "", any_operands<B::min>},
    {"Mish", 18, 1, "", mish},
    {"Mod", 10, 2, "fmod", mod},
    {"Mul", 7, 2, "", two_operands<B::mul>},
    {"Neg", 1, 1, "", one_operand<U::neg>},
    {"Not", 1, 1, "", one_operand<U::logical_not>},
    {"Or", 7, 2, "", two_operands<B::bitwise_or>},
    {"PRelu", 7, 2, "", two_operands<B::prelu>},
    {"ParametricSoftplus", 1, 1, "alpha beta", activation},
    {"Pow", 7, 2, "", two_operands<B::pow>},
    {"Reciprocal", 1, 1, "", one_operand<U::reciprocal>},
    {"Relu", 1, 1, "", relu},
    {"Round", 11, 1, "", one_operand<U::round>},
    {"ScaledTanh", 1, 1, "alpha beta", activation},
    {"Selu", 6, 1, "alpha gamma", activation},
    {"Shrink", 9, 1, "bias lambd", shrink},
    {"Sigmoid", 1, 1, "", activation},
    {"Sign", 9, 1, "", one_operand<U::sign>},
    {"Sin", 7, 1, "", one_operand<U::sin>},
    {"Sinh", 9, 1, "", one_operand<U::sinh>},
    {"Softplus", 1, 1, "", activation},
    {"Softsign", 1, 1, "", activation},
    {"Sqrt", 1, 1, "", one_operand<U::sqrt>},
    {"Sub", 7, 2, "", two_operands<B::sub>},
    {"Sum", 6, any_count, "", any_operands<B::add>},
    {"SwiGLU", 28, 2, "alpha", gated<swish>},
    {"Swish", 24, 1, "alpha", swish},
    {"Tan", 7, 1, "", one_operand<U::tan>},
    {"Tanh", 1, 1, "", activation},
    {"ThresholdedRelu", 1, 1, "alpha", activation},
    {"Where", 9, 3, "", where_op},
    {"Xor", 7, 2, "", two_operands<B::bitwise_xor>},
    {"BiasGelu", 1, 2, "", after_bias<U::gelu>, microsoft},
    {"FastGelu", 1, 2, "", after_bias<U::gelu_tanh>, microsoft},
    {"Gelu", 1, 1, "", gelu, microsoft},
    {"QuickGelu", 1, 1, "alpha", quick_gelu, microsoft},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return table; }

}  // namespace inlay::detail::onnx
