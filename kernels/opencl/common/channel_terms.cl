// The end of a depthwise or quantised product: y = activate(sum * multiplier + bias + residual),
// then the slope. The host defines ACTIVATION, SCALED, HAS_SLOPE, HAS_RESIDUAL and RESIDUAL_T.
// With IN_STEPS, y = activate((sum + bias) * multiplier) in steps of the output. With GIVES_SUMS, y = sum.

// `channel_terms` has a row for each of these. Mirrors channel_terms.cpp.
enum { term_multiplier, term_bias, term_slope, term_zero_point };

typedef struct {
  Scaling residual_scaling, y_scaling;
  float alpha, beta;
  int row_length;  // 1 where every channel has the same terms
  int unused;
} Epilogue;

typedef struct {
  Reals multiplier, bias, slope;
} Terms;

INLINE Reals read_term(const Epilogue* epilogue, __global const float* channel_terms, int term, int channel) {
  return WIDE(LOAD)(f32, channel_terms, term * epilogue->row_length + min(channel, epilogue->row_length - 1));
}

INLINE Terms read_terms(const Epilogue* epilogue, __global const float* channel_terms, int channel) {
  const Terms terms = {read_term(epilogue, channel_terms, term_multiplier, channel),
                       read_term(epilogue, channel_terms, term_bias, channel),
                       read_term(epilogue, channel_terms, term_slope, channel)};
  return terms;
}

#ifdef GIVES_SUMS
#define finish(epilogue, terms, sum, residual, y, at) (y)[at] = convert_int_sat(sum)
#else
INLINE void finish(const Epilogue* epilogue, const Terms* terms, Reals sum, __global const RESIDUAL_T* residual,
                   __global Y_T* y, int at) {
#if IN_STEPS
  const Reals steps = WIDE(activate)((sum + terms->bias) * terms->multiplier, epilogue->alpha, epilogue->beta);
  WRITE_STEPS(Y_T, y, at, epilogue->y_scaling, steps);
#else
  Reals v = (SCALED ? WIDE(rounded_product)(sum, terms->multiplier) : sum) + terms->bias;
  const Scaling unscaled = (Scaling)(1.0f, epilogue->residual_scaling.y);
  if (HAS_RESIDUAL) {
    const Reals addend = READ(RESIDUAL_T, residual, at, unscaled);
    v += sizeof(RESIDUAL_T) < 4 ? WIDE(rounded_product)(addend, (Reals)(epilogue->residual_scaling.x)) : addend;
  }
  v = WIDE(activate)(v, epilogue->alpha, epilogue->beta);
  if (HAS_SLOPE) v = v < 0.0f ? v * terms->slope : v;
  WRITE(Y_T, y, at, epilogue->y_scaling, v);
#endif
}
#endif
