// Unary functions of a float, all with one signature so that any of them can be an epilogue.
// A program defines ACTIVATION as one of them and calls activate() or activate4().

#define UNARY(name) BRANCHING float name(float x, float alpha, float beta)

UNARY(fn_identity) { return x; }
// Not fmin and fmax, which would swallow a NaN.
UNARY(fn_clamp) {
#if HAS_PTX >= 80
  float raised, bounded;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(raised) : "f"(x), "f"(alpha));
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(bounded) : "f"(raised), "f"(beta));
  return bounded;
#else
  const float raised = x < alpha ? alpha : x;
  return raised > beta ? beta : raised;
#endif
}
UNARY(fn_leaky_relu) { return x < 0.0f ? alpha * x : x; }
// exp(-x) would overflow while the result is still a subnormal.
UNARY(fn_sigmoid) {
  const float power = exp(-fabs(x));
  return (x < 0.0f ? power : 1.0f) / (1.0f + power);
}
UNARY(fn_tanh) { return tanh(x); }
UNARY(fn_silu) { return x * fn_sigmoid(x, alpha, beta); }
UNARY(fn_hard_sigmoid) { return fn_clamp(alpha * x + beta, 0.0f, 1.0f); }
UNARY(fn_hard_swish) { return x * fn_hard_sigmoid(x, 1.0f / 6.0f, 0.5f); }
#if HAS_PTX
UNARY(fn_gelu) { return 0.5f * x * (1.0f + erf(x * M_SQRT1_2_F)); }
#else
// Other drivers' erf has branches and tables, which spill a GEMM's sums. Here the normal distribution's tail is
// t * exp(polynomial - x^2 / 2), with a polynomial in t - 1/2 that is fitted to within 3e-7.
UNARY(fn_gelu) {
  const float t = 1.0f / (1.0f + 0.5f * M_SQRT1_2_F * fabs(x)), s = t - 0.5f;
  const float high = (((0.170175821f * s - 0.0434488356f) * s - 0.26793921f) * s + 0.111983947f) * s + 0.279800266f;
  const float fit = ((((high * s - 0.157914817f) * s - 0.375079513f) * s + 0.189372882f) * s + 1.34528565f) * s - 1.36494124f;
  const float tail = fmin(t * exp(fit - 0.5f * x * x), 0.5f);
  return x * (x < 0.0f ? tail : 1.0f - tail);
}
#endif
// Not through tanh, which on some drivers never quite reaches -1.
UNARY(fn_gelu_tanh) { return x * fn_sigmoid(1.5957691216f * (x + 0.044715f * x * x * x), alpha, beta); }
UNARY(fn_elu) { return x < 0.0f ? alpha * expm1(x) : x; }
UNARY(fn_softplus) { return fmax(x, 0.0f) + log1p(exp(-fabs(x))); }

#if HAS_PTX >= 80
// Forms of fn_gelu, fn_gelu_tanh and fn_silu for results that are stored as half, whose rounding is as
// coarse as this tanh. Beside a tensor core, the exact forms are a large share of the work.
INLINE float quick_gate(float x, float argument) {
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(argument));
  return fma(0.5f * x, t, 0.5f * x);
}
INLINE float fn_gelu_to_half(float x, float alpha, float beta) {
  const float square = fmin(x * x, 50.0f);  // past that the fit turns over, and tanh is 1 already
  return quick_gate(x, x * fma(fma(-3.51517e-4f, square, 0.0370056f), square, 0.797508f));
}
INLINE float fn_gelu_tanh_to_half(float x, float alpha, float beta) {
  return quick_gate(x, x * fma(0.0356774f, x * x, 0.7978846f));
}
INLINE float fn_silu_to_half(float x, float alpha, float beta) { return quick_gate(x, 0.5f * x); }
#else
#define fn_gelu_to_half fn_gelu
#define fn_gelu_tanh_to_half fn_gelu_tanh
#define fn_silu_to_half fn_silu
#endif

#ifdef ACTIVATION
INLINE float activate(float x, float alpha, float beta) { return ACTIVATION(x, alpha, beta); }
INLINE float4 activate4(float4 x, float alpha, float beta) {
  return (float4)(activate(x.x, alpha, beta), activate(x.y, alpha, beta), activate(x.z, alpha, beta),
                  activate(x.w, alpha, beta));
}
#endif
