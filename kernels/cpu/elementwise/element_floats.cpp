#include <cmath>
#include <numbers>

#include <inlay/detail/support/trigonometry.hpp>

#include "kernels/cpu/elementwise/element_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/element_floats.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// sin(x), or cos(x) as the sine of the distance to the nearest odd multiple of pi / 2.
template <bool Cosine>
HWY_INLINE Floats sine(Floats x) {
  // Pi is split so that each product with the number of half turns is exact, up to this size.
  constexpr float largest = 12000;
  if (HWY_UNLIKELY(!hn::AllFalse(f32, hn::Abs(x) > splat(largest)))) {
    float each[lanes];
    store(x, each);
    for (float& angle : each) angle = Cosine ? cos_of(angle) : sin_of(angle);
    return load(each);
  }
  // Adding 1.5 * 2^23 rounds to an integer, whose lowest bit then tells the sign.
  const Floats magic = splat(12582912.0F);
  const Floats biased = hn::MulAdd(x, splat(std::numbers::inv_pi_v<float>), splat(Cosine ? 0.5F : 0)) + magic;
  const Floats turns = biased - magic - splat(Cosine ? 0.5F : 0);
  INLAY_UNROLL for (const float part : {0x1.92p+1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68cp-38F}) x =
      hn::NegMulAdd(turns, splat(part), x);
  const Floats square = x * x;
  const Floats result = hn::MulAdd(
      x * square, math::polynomial(square, -0.166666597F, 0.0083330553F, -0.000198087801F, 2.60386673e-06F),
      x);
  const hn::RebindToSigned<FloatTag> i32;
  return hn::Xor(result, hn::BitCast(f32, hn::ShiftLeft<31>(hn::BitCast(i32, biased))));
}

// Beyond 1, atan(a) = pi / 2 - atan(1 / a).
HWY_INLINE Floats arctangent(Floats x) {
  const auto steep = hn::Abs(x) > splat(1.0F);
  const Floats a = hn::IfThenElse(steep, splat(1.0F) / hn::Abs(x), hn::Abs(x));
  const Floats angle = a * math::polynomial(a * a, 1.0F, -0.333323926F, 0.199742123F, -0.14041318F,
                                            0.0996844247F, -0.0602026246F, 0.0247336552F, -0.00482240692F);
  return hn::CopySign(hn::IfThenElse(steep, splat(std::numbers::pi_v<float> / 2) - angle, angle), x);
}

template <UnaryFunction Function>
HWY_INLINE Floats unary(Floats x, Floats alpha, Floats beta) {
  switch (Function) {
    case UnaryFunction::affine: return hn::MulAdd(x, alpha, beta);
    case UnaryFunction::neg: return hn::Neg(x);
    case UnaryFunction::abs: return hn::Abs(x);
    case UnaryFunction::square: return x * x;
    case UnaryFunction::sqrt: return hn::Sqrt(x);
    case UnaryFunction::rsqrt: return splat(1.0F) / hn::Sqrt(x);
    case UnaryFunction::reciprocal: return splat(1.0F) / x;
    case UnaryFunction::exp: return math::exp(x);
    case UnaryFunction::log: return math::log(x);
    case UnaryFunction::erf: return math::erf(x);
    case UnaryFunction::sin: return hn::IfThenElse(x == hn::Zero(f32), x, sine<false>(x));
    case UnaryFunction::cos: return sine<true>(x);
    case UnaryFunction::atan: return arctangent(x);
    // Without an instruction for these, a zero result would lose its sign.
    case UnaryFunction::floor: return hn::CopySign(hn::Floor(x), x);
    case UnaryFunction::ceil: return hn::CopySign(hn::Ceil(x), x);
    default: return hn::CopySign(hn::Round(x), x);
  }
}

template <BinaryFunction Function>
HWY_INLINE Floats binary(Floats a, Floats b) {
  switch (Function) {
    case BinaryFunction::add: return a + b;
    case BinaryFunction::sub: return a - b;
    case BinaryFunction::mul: return a * b;
    case BinaryFunction::div: return a / b;
    case BinaryFunction::min: return math::min(a, b);
    case BinaryFunction::max: return math::max(a, b);
    case BinaryFunction::squared_difference: return (a - b) * (a - b);
    default: return math::leaky_relu(a, b);
  }
}

enum class Root : std::uint8_t { square, inverse_square, other };

// x to a power that is not whole. As in C, -0 and -inf count as 0 and inf, and other negative numbers give
// NaN.
template <Root Kind>
HWY_INLINE Floats fractional_power(Floats x, Floats exponent, Floats /*unused*/) {
  x = hn::IfThenElse(hn::Or(x == hn::Zero(f32), hn::IsInf(x)), hn::Abs(x), x);
  switch (Kind) {
    case Root::square: return hn::Sqrt(x);
    case Root::inverse_square: return splat(1.0F) / hn::Sqrt(x);
    default: return math::exp(math::log(x) * exponent);
  }
}

template <auto Function>
bool map_unary(const ElementCall& call) {
  const auto* x = call.operand<float>(0);
  auto* y = static_cast<float*>(call.result);
  const size_t mask = call.masks[0];
  const size_t count = call.count;
  const Floats alpha = splat(call.alpha);
  const Floats beta = splat(call.beta);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) store(Function(load(x + (i & mask)), alpha, beta), y + i);
  if (i < count) store_first(Function(load_first(x + (i & mask), count - i), alpha, beta), y + i, count - i);
  return true;
}

template <BinaryFunction Function>
bool map_binary(const ElementCall& call) {
  const auto* a = call.operand<float>(0);
  const auto* b = call.operand<float>(1);
  auto* y = static_cast<float*>(call.result);
  const size_t a_mask = call.masks[0];
  const size_t b_mask = call.masks[1];
  const size_t count = call.count;
  size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    INLAY_UNROLL for (size_t j = 0; j < 4 * lanes; j += lanes)
        store(binary<Function>(load(a + (i & a_mask) + (j & a_mask)), load(b + (i & b_mask) + (j & b_mask))),
              y + i + j);
  }
  for (; i + lanes <= count; i += lanes)
    store(binary<Function>(load(a + (i & a_mask)), load(b + (i & b_mask))), y + i);
  if (i < count) {
    const size_t rest = count - i;
    store_first(binary<Function>(load_first(a + (i & a_mask), rest), load_first(b + (i & b_mask), rest)),
                y + i, rest);
  }
  return true;
}

template <auto... Functions>
ElementKernel find_among(auto function) {
  ElementKernel found = nullptr;
  if constexpr (std::is_same_v<decltype(function), UnaryFunction>) {
    ((found = function == Functions ? map_unary<unary<Functions>> : found), ...);
  } else {
    ((found = function == Functions ? map_binary<Functions> : found), ...);
  }
  return found;
}

ElementKernel find_float_unary(UnaryFunction function) {
  using enum UnaryFunction;
  return find_among<affine, neg, abs, square, sqrt, rsqrt, reciprocal, exp, log, erf, sin, cos, atan, floor,
                    ceil, round>(function);
}

ElementKernel find_fractional_power(float exponent) {
  if (exponent == 0.5F) return map_unary<fractional_power<Root::square>>;
  return exponent == -0.5F ? map_unary<fractional_power<Root::inverse_square>>
                           : map_unary<fractional_power<Root::other>>;
}

ElementKernel find_float_binary(BinaryFunction function) {
  using enum BinaryFunction;
  return find_among<add, sub, mul, div, min, max, squared_difference, prelu>(function);
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

ElementKernel float_unary_kernel(Isa isa, UnaryFunction function) {
  return INLAY_FOR_ISA(isa, find_float_unary)(function);
}

ElementKernel fractional_power_kernel(Isa isa, float exponent) {
  return INLAY_FOR_ISA(isa, find_fractional_power)(exponent);
}

ElementKernel float_binary_kernel(Isa isa, BinaryFunction function) {
  return INLAY_FOR_ISA(isa, find_float_binary)(function);
}

}  // namespace inlay::detail::cpu
#endif
