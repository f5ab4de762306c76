// Softmax and layer norm, a team to a row, with statistics in float. Later passes over a row find
// it in the cache. WIDTH is 4 only for contiguous rows.

#define ADD(a, b) ((a) + (b))

// Offsets of this member's elements, from the start of its row.
#define FOR_ROW_FROM(first, at)                                                                             \
  _Pragma("unroll 4") for (int turn = first, at = (team.member + first * team.size) * WIDTH * rows.inner.x; \
                           turn < turns; ++turn, at += team.size * WIDTH * rows.inner.x)
#define FOR_ROW(at) FOR_ROW_FROM(0, at)

#define OPEN_ROW()                                                       \
  __local float first_shared[MAX_GROUP_SIZE], second_shared[MAX_GROUP_SIZE]; \
  OPEN_IN(X_T, x);                                                       \
  OPEN_OUT(Y_T, y);                                                      \
  const Team team = join_team(shape);                                    \
  const int turns = team.row < rows.count ? turns_over(team, rows.length / WIDTH) : 0; \
  const int start = row_start(&rows, min(team.row, rows.count - 1));     \
  x += start, y += start

#ifdef LOGARITHM

__kernel void softmax(TeamShape shape, Rows rows, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling) {
  OPEN_ROW();
  Reals largests = -INFINITY;
  FOR_ROW(at) largests = fmax(largests, READ(X_T, x, at, x_scaling));
  float largest = MAX_OF(largests);
  COMBINE_FLOATS(team, first_shared, largest, fmax)

  // A logarithm counts the terms that are 1 apart, since they would round the others away.
  Reals sums = 0.0f, ones = 0.0f;
  FOR_ROW(at) {
    const Reals shifted = READ(X_T, x, at, x_scaling) - largest;
#if LOGARITHM
    ones += shifted == 0.0f ? (Reals)1.0f : (Reals)0.0f;
    sums += shifted == 0.0f ? (Reals)0.0f : exp(shifted);
#else
    sums += exp(shifted);
#endif
  }
  float sum = SUM_OF(sums);
  COMBINE_FLOATS(team, second_shared, sum, ADD)

#if LOGARITHM
  __local float third_shared[MAX_GROUP_SIZE];
  float tops = SUM_OF(ones);
  COMBINE_FLOATS(team, third_shared, tops, ADD)
  const float norm = log1p(sum + (tops - 1.0f));
#else
  const float norm = 1.0f / sum;
#endif
  FOR_ROW(at) {
    const Reals shifted = READ(X_T, x, at, x_scaling) - largest;
    WRITE(Y_T, y, at, y_scaling, LOGARITHM ? shifted - norm : exp(shifted) * norm);
  }
}

#else

INLINE Reals squared(Reals v) { return v * v; }
INLINE Reals affine(Reals v, Reals scale, Reals bias) {
  if (HAS_SCALE) v *= scale;
  if (HAS_BIAS) v += bias;
  return v;
}

// The variance is taken about the mean, since the difference of two large sums would cancel. A member's
// first HELD turns are read once, and all at once, so a short row waits for memory only once.
__kernel void normalize_rows(TeamShape shape, Rows rows, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling,
                             IN(scale), Scaling scale_scaling, IN(bias), Scaling bias_scaling, float epsilon) {
  OPEN_ROW();
  OPEN_IN(SCALE_T, scale);
  OPEN_IN(BIAS_T, bias);
  const int lead = team.member * WIDTH * rows.inner.x, step = team.size * WIDTH * rows.inner.x;
  // If every row asked, they would queue for the same lines.
  if (team.row == 0) {
    FOR_ROW(at) {
      if (HAS_SCALE) PREFETCH(scale + at);
      if (HAS_BIAS) PREFETCH(bias + at);
    }
  }
  HAVE_READY(x);
  HAVE_READY(scale);
  HAVE_READY(bias);
  AWAIT_EARLIER_LAUNCHES();
  Reals held[HELD], scales[HELD], biases[HELD];
  UNROLL for (int i = 0; i < HELD; ++i) {
    held[i] = READ_IF(i < turns, X_T, x, lead + i * step, x_scaling);
    scales[i] = READ_IF(HAS_SCALE && i < turns, SCALE_T, scale, lead + i * step, scale_scaling);
    biases[i] = READ_IF(HAS_BIAS && i < turns, BIAS_T, bias, lead + i * step, bias_scaling);
  }

  float mean = 0.0f;
#if CENTERED
  Reals sums = 0.0f;
  UNROLL for (int i = 0; i < HELD; ++i) sums += held[i];
  FOR_ROW_FROM(HELD, at) sums += READ(X_T, x, at, x_scaling);
  mean = SUM_OF(sums);
  COMBINE_FLOATS(team, first_shared, mean, ADD)
  mean /= rows.length;
#endif

  Reals squares = 0.0f;
  UNROLL for (int i = 0; i < HELD; ++i) squares += i < turns ? squared(held[i] - mean) : 0.0f;
  FOR_ROW_FROM(HELD, at) squares += squared(READ(X_T, x, at, x_scaling) - mean);
  float variance = SUM_OF(squares);
  COMBINE_FLOATS(team, second_shared, variance, ADD)

  const float norm = rsqrt(variance / rows.length + epsilon);
  UNROLL for (int i = 0; i < HELD; ++i) {
    if (i < turns) WRITE(Y_T, y, lead + i * step, y_scaling, affine((held[i] - mean) * norm, scales[i], biases[i]));
  }
  FOR_ROW_FROM(HELD, at) {
    WRITE(Y_T, y, at, y_scaling,
          affine((READ(X_T, x, at, x_scaling) - mean) * norm, READ_IF(HAS_SCALE, SCALE_T, scale, at, scale_scaling),
                 READ_IF(HAS_BIAS, BIAS_T, bias, at, bias_scaling)));
  }
}

#endif
