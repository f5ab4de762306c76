// The unary functions that activations.cl leaves out, and the binary ones, for floats and integers.

// OpenCL lets a quotient or a root be a few units off in the last place, and floor(6 / 3) be 1. One step of
// Newton's method makes exact those that a float can hold. It means nothing for zeros and infinities.
#ifdef ROUGH_DIVISION
INLINE float mended(float rough, float rest, float slope) {
  const float step = rest / slope;
  return fabs(step) > 0.0f && fabs(step) < fabs(rough) * 0x1p-20f ? rough + step : rough;
}
INLINE float quotient_of(float a, float b) {
  const float rough = a / b;
  return mended(rough, fma(-rough, b, a), b);
}
INLINE float root_of(float x) {
  const float rough = sqrt(x);
  const float root = mended(rough, fma(-rough, rough, x), 2.0f * rough);
  // The step overshoots, which could round a root up to a whole number. Tuckerman's test finds that.
  const float below = as_float(as_uint(root) - 1);
  return x > 0x1p-100f && fma(-root, below, x) <= 0.0f ? below : root;
}
#else
#define quotient_of(a, b) ((a) / (b))
#define root_of sqrt
#endif

UNARY(fn_affine) { return alpha * x + beta; }
UNARY(fn_neg) { return -x; }
UNARY(fn_abs) { return fabs(x); }
UNARY(fn_sign) { return x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x; }
UNARY(fn_square) { return x * x; }
UNARY(fn_reciprocal) { return quotient_of(1.0f, x); }
UNARY(fn_sqrt) { return root_of(x); }
UNARY(fn_round) { return rint(x); }
UNARY(fn_is_nan) { return isnan(x); }
UNARY(fn_is_inf) { return isinf(x) && (x > 0.0f ? alpha : beta) != 0.0f; }
#define BUILT_IN(name) \
  UNARY(fn_##name) { return name(x); }
BUILT_IN(rsqrt) BUILT_IN(exp) BUILT_IN(log) BUILT_IN(erf) BUILT_IN(floor) BUILT_IN(ceil)
BUILT_IN(sin) BUILT_IN(cos) BUILT_IN(tan) BUILT_IN(asin) BUILT_IN(acos) BUILT_IN(atan)
BUILT_IN(sinh) BUILT_IN(cosh) BUILT_IN(asinh) BUILT_IN(acosh) BUILT_IN(atanh)

#define REAL(name) BRANCHING float real_##name(float a, float b)
REAL(add) { return a + b; }
REAL(sub) { return a - b; }
REAL(mul) { return a * b; }
REAL(div) { return quotient_of(a, b); }
// What `count` times b leaves of a, with the sign that it has beside b. That sign is exact.
INLINE float rest_after(float count, float a, float b) { return fma(-count, fabs(b), b < 0.0f ? -a : a); }
// Any quotient may have been rounded up to a whole number, and under fast_math it may be three units off.
REAL(floor_div) {
  float count = floor(a / b);
  const bool is_whole = fabs(count) <= 0x1p24f;
  UNROLL for (int step = 0; step < 3; ++step) {
    if (is_whole && rest_after(count + 1.0f, a, b) >= 0.0f) count += 1.0f;
    if (is_whole && rest_after(count, a, b) < 0.0f) count -= 1.0f;
  }
  return count;
}
REAL(trunc_mod) { return fmod(a, b); }
REAL(floor_mod) {
  const float rest = fmod(a, b);
  return rest == 0.0f ? copysign(0.0f, b) : (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}
REAL(pow) { return b == 2.0f ? a * a : pow(a, b); }
REAL(min) { return SMALLER(a, b); }
REAL(max) { return LARGER(a, b); }
REAL(squared_difference) { return (a - b) * (a - b); }
REAL(prelu) { return a < 0.0f ? a * b : a; }
REAL(atan2) { return atan2(a, b); }

// Integers of every width are computed as long and wrap when they are stored. Going through ulong
// keeps an overflow defined.
#define INTEGER(name) BRANCHING long integer_##name(long a, long b)
// Mesa 22 orders an int that was widened to long wrongly against a constant.
INLINE bool is_negative(long x) { return (int)(x >> 32) < 0; }
INTEGER(add) { return (ulong)a + (ulong)b; }
INTEGER(sub) { return (ulong)a - (ulong)b; }
INTEGER(mul) { return (ulong)a * (ulong)b; }
INTEGER(div) { return b == 0 ? 0 : b == -1 ? integer_sub(0, a) : a / b; }
INTEGER(trunc_mod) { return b == 0 || b == -1 ? 0 : a % b; }
INTEGER(floor_mod) {
  const long rest = integer_trunc_mod(a, b);
  return rest != 0 && is_negative(rest ^ b) ? rest + b : rest;
}
INTEGER(floor_div) { return integer_div(a, b) - (integer_trunc_mod(a, b) != integer_floor_mod(a, b)); }
INTEGER(pow) {
  if (is_negative(b)) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;
  long power = 1;
  for (; b != 0; b >>= 1, a = integer_mul(a, a)) power = b & 1 ? integer_mul(power, a) : power;
  return power;
}
INTEGER(min) { return min(a, b); }
INTEGER(max) { return max(a, b); }
INTEGER(squared_difference) { return integer_mul(integer_sub(a, b), integer_sub(a, b)); }
INTEGER(prelu) { return is_negative(a) ? integer_mul(a, b) : a; }
INTEGER(bitwise_and) { return a & b; }
INTEGER(bitwise_or) { return a | b; }
INTEGER(bitwise_xor) { return a ^ b; }
INTEGER(shift_left) { return (ulong)b < 64 ? (ulong)a << b : 0; }
INTEGER(shift_right) { return a >> min((ulong)b, 63UL); }

#define INTEGER_UNARY(name) BRANCHING long integer_fn_##name(long x, float alpha, float beta)
INTEGER_UNARY(clamp) { return min(max(x, convert_long_sat(alpha)), convert_long_sat(beta)); }
INTEGER_UNARY(neg) { return integer_sub(0, x); }
INTEGER_UNARY(abs) { return abs(x); }
INTEGER_UNARY(sign) { return is_negative(x) ? -1 : x != 0; }
INTEGER_UNARY(square) { return integer_mul(x, x); }
INTEGER_UNARY(bitwise_not) { return ~x; }
INTEGER_UNARY(logical_not) { return x == 0; }
