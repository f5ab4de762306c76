// Elementary and activation functions on vectors. Each is within about 1e-6 of the true value, takes
// infinities to the function's limit or as its formula does, and passes NaN on. The polynomials are minimax
// fits.

#if defined(INLAY_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_MATH_INL
#undef INLAY_MATH_INL
#else
#define INLAY_MATH_INL
#endif

#include <limits>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE::math {

// Bounds that keep a NaN in x. On x86 the second operand wins whenever either is NaN.
#if HWY_ARCH_X86
HWY_INLINE Floats at_least(Floats x, Floats low) { return hn::Max(low, x); }
HWY_INLINE Floats at_most(Floats x, Floats high) { return hn::Min(high, x); }
#else
HWY_INLINE Floats at_least(Floats x, Floats low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE Floats at_most(Floats x, Floats high) { return hn::IfThenElse(x > high, high, x); }
#endif
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) { return at_most(at_least(x, low), high); }

// A NaN in either operand wins.
HWY_INLINE Floats max(Floats a, Floats b) {
  return hn::Or(at_least(a, b), hn::VecFromMask(f32, hn::IsNaN(b)));
}
HWY_INLINE Floats min(Floats a, Floats b) {
  return hn::Or(at_most(a, b), hn::VecFromMask(f32, hn::IsNaN(b)));
}

// Coefficients in rising order.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
  }
}

// e^x = 2 * half_power * e^remainder. Halving lets the largest finite results through.
struct ReducedExponent {
  Floats half_power;
  Floats remainder;  // within ln(2) / 2 of zero
};

// For x up to 89. Below -87 the power is zero.
HWY_INLINE ReducedExponent reduce_exponent(Floats x) {
  const hn::RebindToSigned<FloatTag> i32;
  x = at_least(x, splat(-87.5F));
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias.
  const Floats magic = splat(12582912.0F + 126.0F);
  const Floats biased = hn::MulAdd(x, splat(1.44269504F), magic);
  const Floats n = biased - magic;
  return {hn::BitCast(f32, hn::ShiftLeft<23>(hn::BitCast(i32, biased))),
          hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x))};
}

// exp() for x known to be at most 89, as in a softmax.
HWY_INLINE Floats exp_bounded(Floats x) {
  const auto [half_power, r] = reduce_exponent(x);
  return half_power *
         polynomial(r, 2.0F, 1.99999941F, 0.99998296F, 0.333352754F, 0.0837962636F, 0.0165805956F);
}

HWY_INLINE Floats exp(Floats x) { return exp_bounded(at_most(x, splat(89.0F))); }

HWY_INLINE Floats expm1(Floats x) {
  const auto [half_power, r] = reduce_exponent(at_most(x, splat(89.0F)));
  const Floats tail =
      polynomial(r, 0.499999982F, 0.166665435F, 0.0416672004F, 0.00836654301F, 0.00138825299F);
  const Floats half = hn::MulAdd(half_power, hn::MulAdd(tail, r * r, r), half_power - splat(0.5F));
  return half + half;
}

// Denormal arguments count as zero.
HWY_INLINE Floats log(Floats x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<FloatTag> i32;
  // x = 2^n * m with m between sqrt(1/2) and sqrt(2); then log(m) = 2 * atanh((m - 1) / (m + 1)).
  const auto bits = hn::BitCast(i32, x);
  const auto n = hn::ShiftRight<23>(bits - hn::Set(i32, 0x3f3504f3));
  const Floats m = hn::BitCast(f32, bits - hn::ShiftLeft<23>(n));
  const Floats s = (m - splat(1.0F)) / (m + splat(1.0F));
  const Floats log_m = s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  Floats result = hn::MulAdd(hn::ConvertTo(f32, n), splat(0.693147181F), log_m);
  result = hn::IfThenElse(x < splat(Limits::infinity()), result, x);
  result = hn::IfThenElse(x < splat(Limits::min()), splat(-Limits::infinity()), result);
  return hn::IfThenElse(x < hn::Zero(f32), splat(Limits::quiet_NaN()), result);
}

HWY_INLINE Floats sigmoid(Floats x) { return splat(1.0F) / (splat(1.0F) + exp(hn::Neg(x))); }
HWY_INLINE Floats silu(Floats x) { return x / (splat(1.0F) + exp(hn::Neg(x))); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats e = expm1(at_most(x + x, splat(20.0F)));
  return e / (e + splat(2.0F));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(4.2F));
  const Floats log_erfc = a * polynomial(a, -1.1283794F, -0.63660372F, -0.10294756F, 0.0198165298F,
                                         -0.00104028649F, -0.000560369856F, 0.000108279378F);
  return hn::CopySign(expm1(log_erfc), x);
}

// x * Phi(x) = max(x, 0) - |x| * Phi(-|x|), which needs no division. The error bound is absolute.
HWY_INLINE Floats gelu(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(16.0F));
  const Floats log_tail = polynomial(a, -0.69314957F, -0.797847689F, -0.318338723F, -0.0365772138F,
                                     0.00533640686F, -0.000462022418F, 1.60642029e-05F);
  return hn::NegMulAdd(a, exp_bounded(log_tail), hn::Max(x, hn::Zero(f32)));
}

// x * (1 + tanh(u)) / 2 = x * sigmoid(2 * u)
HWY_INLINE Floats gelu_tanh(Floats x) {
  return x / (splat(1.0F) + exp(x * polynomial(x * x, -1.59576912F, -0.0713548163F)));
}

HWY_INLINE Floats softplus(Floats x) {
  // log(1 + e) by the series of atanh, which keeps its accuracy as e vanishes.
  const Floats e = exp_bounded(hn::Neg(hn::Abs(x)));
  const Floats s = e / (e + splat(2.0F));
  const Floats series = polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return hn::MulAdd(s, series, hn::Max(x, hn::Zero(f32)));
}

// x * tanh(softplus(x)) = x * n / (n + 2) with n = e^x * (e^x + 2)
HWY_INLINE Floats mish(Floats x) {
  const Floats e = exp_bounded(at_most(x, splat(20.0F)));
  const Floats n = e * (e + splat(2.0F));
  return x * (n / (n + splat(2.0F)));
}

HWY_INLINE Floats leaky_relu(Floats x, Floats slope) {
  return hn::IfThenElse(x < hn::Zero(f32), x * slope, x);
}

HWY_INLINE Floats elu(Floats x, Floats alpha) {
  return hn::IfThenElse(x < hn::Zero(f32), alpha * expm1(x), x);
}

HWY_INLINE Floats hard_sigmoid(Floats x, Floats alpha, Floats beta) {
  return clamp(hn::MulAdd(x, alpha, beta), hn::Zero(f32), splat(1.0F));
}

HWY_INLINE Floats hard_swish(Floats x) { return x * hard_sigmoid(x, splat(1.0F / 6), splat(0.5F)); }

}  // namespace inlay::detail::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
