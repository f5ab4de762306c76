#include <cmath>

#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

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

Terms cast_op(const Call& call) { return {cast(call.input(0), ElementType::whole(call.integer("to")))}; }

Terms cast_like(const Call& call) {
  if (call.binding(1).narrow_bits != 0) unsupported("a target type of under 8 bits");
  return {cast(call.input(0), call.input(1).type())};
}

Terms bit_cast(const Call& call) {
  if (call.binding(0).narrow_bits != 0) unsupported("an input type of under 8 bits");
  const DataType type = ElementType::whole(call.integer("to"));
  // A boolean must hold 0 or 1.
  const DataType bytes = type == DataType::boolean ? DataType::u8 : type;
  return {cast(emit(op::Reinterpret{}, {call.input(0)}, {bytes}), type)};
}

Terms activation(const Call& call) {
  const std::string_view name = call.node().op_type;
  const Activation defaults = named_activation(name);
  return {unary(defaults.function, call.input(0), call.real("alpha", defaults.alpha),
                call.real("beta", defaults.beta))};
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

Terms selu(const Call& call) {
  return {
      scaled(unary(U::elu, call.input(0), call.real("alpha", 1.67326319F)), call.real("gamma", 1.05070102F))};
}

Terms celu(const Call& call) {
  const Term x = call.input(0);
  const float alpha = call.real("alpha", 1);
  return {where(less(x, 0), (unary(U::exp, x / alpha) - 1) * alpha, x)};
}

Terms thresholded_relu(const Call& call) {
  return {where(less(call.real("alpha", 1), call.input(0)), call.input(0), 0)};
}

Terms shrink(const Call& call) {
  const Term x = widened(call.input(0));
  const float bias = call.real("bias", 0);
  const float threshold = call.real("lambd", 0.5F);
  const Term above = where(less(threshold, x), x - bias, 0);
  return {cast(where(less(x, -threshold), x + bias, above), call.input(0).type())};
}

Terms softsign(const Call& call) { return {call.input(0) / (unary(U::abs, call.input(0)) + 1)}; }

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

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  if (const Term training = call.nonempty(2);
      training && !(training.is_constant() && training.info().real() == 0)) {
    unsupported("training_mode");
  }
  if (!call.wants(1)) return {x};
  return {x, expand(x.number(call.opset() < 10 ? x.type() : DataType::boolean, 1), {dims(x)})};
}

constexpr Operator table[] = {
    {"Abs", 1, 1, "", one_operand<U::abs>},
    {"Acos", 7, 1, "", one_operand<U::acos>},
    {"Acosh", 9, 1, "", one_operand<U::acosh>},
    {"Add", 7, 2, "", two_operands<B::add>},
    {"And", 7, 2, "", two_operands<B::bitwise_and>},
    {"Asin", 7, 1, "", one_operand<U::asin>},
    {"Asinh", 9, 1, "", one_operand<U::asinh>},
    {"Atan", 7, 1, "", one_operand<U::atan>},
    {"Atanh", 9, 1, "", one_operand<U::atanh>},
    {"BitCast", 26, 1, "to", bit_cast},
    {"BitShift", 11, 2, "direction", bit_shift},
    {"BitwiseAnd", 18, 2, "", two_operands<B::bitwise_and>},
    {"BitwiseNot", 18, 1, "", one_operand<U::bitwise_not>},
    {"BitwiseOr", 18, 2, "", two_operands<B::bitwise_or>},
    {"BitwiseXor", 18, 2, "", two_operands<B::bitwise_xor>},
    {"Cast", 6, 1, "round_mode saturate to", cast_op},
    {"CastLike", 15, 2, "round_mode saturate", cast_like},
    {"Ceil", 1, 1, "", one_operand<U::ceil>},
    {"Celu", 12, 1, "alpha", celu},
    {"Clip", 6, 3, "max min", clip},
    {"Cos", 7, 1, "", one_operand<U::cos>},
    {"Cosh", 9, 1, "", one_operand<U::cosh>},
    {"Div", 7, 2, "", two_operands<B::div>},
    {"Dropout", 7, 3, "ratio seed", dropout},
    {"Elu", 1, 1, "alpha", activation},
    {"Equal", 7, 2, "", two_operands<B::equal>},
    {"Erf", 9, 1, "", one_operand<U::erf>},
    {"Exp", 1, 1, "", one_operand<U::exp>},
    {"Floor", 1, 1, "", one_operand<U::floor>},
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
    {"Pow", 7, 2, "", two_operands<B::pow>},
    {"Reciprocal", 1, 1, "", one_operand<U::reciprocal>},
    {"Relu", 1, 1, "", relu},
    {"Round", 11, 1, "", one_operand<U::round>},
    {"Selu", 6, 1, "alpha gamma", selu},
    {"Shrink", 9, 1, "bias lambd", shrink},
    {"Sigmoid", 1, 1, "", activation},
    {"Sign", 9, 1, "", one_operand<U::sign>},
    {"Sin", 7, 1, "", one_operand<U::sin>},
    {"Sinh", 9, 1, "", one_operand<U::sinh>},
    {"Softplus", 1, 1, "", activation},
    {"Softsign", 1, 1, "", softsign},
    {"Sqrt", 1, 1, "", one_operand<U::sqrt>},
    {"Sub", 7, 2, "", two_operands<B::sub>},
    {"Sum", 6, any_count, "", any_operands<B::add>},
    {"Swish", 24, 1, "alpha", swish},
    {"Tan", 7, 1, "", one_operand<U::tan>},
    {"Tanh", 1, 1, "", activation},
    {"ThresholdedRelu", 1, 1, "alpha", thresholded_relu},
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
