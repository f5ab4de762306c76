// Elementary and activation functions on vectors. Each is within about 1e-6 of the true value, takes
// infinities to the function's limit or as its formula does, passes NaN on, and takes and gives subnormal
// numbers. The polynomials are minimax fits.

#if defined(INLAY_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_MATH_INL
#undef INLAY_MATH_INL
#else
#define INLAY_MATH_INL
#endif

#include <limits>

#include "kernels/cpu/common/simd-inl.hpp"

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

// e^x * 2^shift = power * e^remainder
struct ReducedExponent {
  Floats power;
  Floats remainder;  // within ln(2) / 2 of zero
};

// The power is built from its exponent's bits, so a shift moves the range of x that it covers: from
// `least_exponent`, where it is zero, up by 254 * ln(2).
constexpr float least_exponent(int shift) { return static_cast<float>(-127 - shift) * 0.693147181F; }

HWY_INLINE ReducedExponent reduce_exponent(Floats x, Floats shift) {
  const hn::RebindToSigned<FloatTag> i32;
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias.
  const Floats magic = splat(12582912.0F + 127.0F) + shift;
  const Floats biased = hn::MulAdd(x, splat(1.44269504F), magic);
  const Floats n = biased - magic;
  return {hn::BitCast(f32, hn::ShiftLeft<23>(hn::BitCast(i32, biased))),
          hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x))};
}

template <int Shift>
HWY_INLINE ReducedExponent reduce_exponent(Floats x) {
  return reduce_exponent(at_least(x, splat(least_exponent(Shift))), splat(Shift));
}

// e^remainder times a power of two, which costs nothing.
HWY_INLINE Floats exp_of_remainder(Floats r, float scale) {
  return polynomial(r, scale, scale * 0.999999705F, scale * 0.49999148F, scale * 0.166676377F,
                    scale * 0.0418981318F, scale * 0.0082902978F);
}

// Enough to reach the smallest subnormal number. Results far below it are zero without an underflow, which is
// slow, so masked scores cost nothing.
inline constexpr int subnormal_shift = 25;
inline constexpr float subnormal_scale = 0x1p-25F;

// exp() for x known to be at most 70, as in a softmax.
HWY_INLINE Floats exp_bounded(Floats x) {
  const auto [power, r] = reduce_exponent<subnormal_shift>(x);
  return power * exp_of_remainder(r, subnormal_scale);
}

HWY_INLINE Floats exp(Floats x) {
  const auto small = x < hn::Zero(f32);
  const auto [power, r] = reduce_exponent(clamp(x, splat(least_exponent(subnormal_shift)), splat(89.0F)),
                                          hn::IfThenElse(small, splat(subnormal_shift), splat(-1.0F)));
  return power * exp_of_remainder(r, 1) * hn::IfThenElse(small, splat(subnormal_scale), splat(2.0F));
}

// For x up to 88.
HWY_INLINE Floats expm1(Floats x) {
  const auto [power, r] = reduce_exponent<0>(x);
  const Floats tail =
      polynomial(r, 0.499999982F, 0.166665435F, 0.0416672004F, 0.00836654301F, 0.00138825299F);
  return hn::MulAdd(power, hn::MulAdd(tail, r * r, r), power - splat(1.0F));
}

HWY_INLINE Floats log(Floats x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<FloatTag> i32;
  // x = 2^n * m with m between sqrt(1/2) and sqrt(2); then log(m) = 2 * atanh((m - 1) / (m + 1)).
  // The bits of a subnormal number are its value in units of 2^-149.
  const auto subnormal = x < splat(Limits::min());
  const auto bits = hn::BitCast(i32, hn::IfThenElse(subnormal, hn::ConvertTo(f32, hn::BitCast(i32, x)), x));
  const auto n = hn::ShiftRight<23>(bits - hn::Set(i32, 0x3f3504f3));
  const Floats m = hn::BitCast(f32, bits - hn::ShiftLeft<23>(n));
  const Floats s = (m - splat(1.0F)) / (m + splat(1.0F));
  const Floats log_m = s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Floats exponent = hn::ConvertTo(f32, n) - hn::IfThenElseZero(subnormal, splat(149.0F));
  Floats result = hn::MulAdd(exponent, splat(0.693147181F), log_m);
  result = hn::IfThenElse(x < splat(Limits::infinity()), result, x);
  result = hn::IfThenElse(x == hn::Zero(f32), splat(-Limits::infinity()), result);
  return hn::IfThenElse(x < hn::Zero(f32), splat(Limits::quiet_NaN()), result);
}

// 1 / (1 + e^x), with both sides scaled down so that the sum overflows only where the result is zero.
HWY_INLINE Floats falling_sigmoid(Floats x) {
  const auto [power, r] = reduce_exponent<-subnormal_shift>(at_most(x, splat(106.0F)));
  return splat(subnormal_scale) / hn::MulAdd(power, exp_of_remainder(r, 1), splat(subnormal_scale));
}

HWY_INLINE Floats sigmoid(Floats x) { return falling_sigmoid(hn::Neg(x)); }
HWY_INLINE Floats silu(Floats x) { return x * sigmoid(x); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats e = expm1(at_most(x + x, splat(20.0F)));
  return hn::CopySign(e / (e + splat(2.0F)), x);
}

// Good to the last bit near 1, since exporters write erfc as 1 - erf.
HWY_INLINE Floats erf(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(4.2F));
  const Floats log_erfc =
      a * polynomial(a, -1.12837923F, -0.636619806F, -0.102771275F, 0.0191176906F, 0.000253074133F,
                     -0.00179937284F, 0.000740701507F, -0.000167488208F, 2.13563508e-05F, -1.19347078e-06F);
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
  return x * falling_sigmoid(x * polynomial(x * x, -1.59576912F, -0.0713548163F));
}

HWY_INLINE Floats softplus(Floats x) {
  // log(1 + e) by the series of atanh, which keeps its accuracy as e vanishes.
  const Floats e = exp_bounded(hn::Neg(hn::Abs(x)));
  const Floats share = splat(1.0F) / (e + splat(2.0F));
  const Floats s = e * share;
  const Floats series = polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return hn::MulAdd(e, share * series, hn::Max(x, hn::Zero(f32)));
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
