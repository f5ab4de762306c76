// Softmax and layer norm, a team to a row, with statistics in float. Later passes over a row find
// it in the cache. WIDTH is 4 only for contiguous rows.

#define ADD(a, b) ((a) + (b))

// Offsets of this member's elements, from the start of its row.
#define FOR_ROW(at)                                                                                \
  _Pragma("unroll 4") for (int turn = 0, at = team.member * WIDTH * rows.inner.x; turn < turns; \
                           ++turn, at += team.size * WIDTH * rows.inner.x)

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
  COMBINE_IN_TEAM(team, first_shared, largest, fmax)

  Reals sums = 0.0f;
  FOR_ROW(at) sums += exp(READ(X_T, x, at, x_scaling) - largest);
  float sum = SUM_OF(sums);
  COMBINE_IN_TEAM(team, second_shared, sum, ADD)

  const float norm = LOGARITHM ? log(sum) : 1.0f / sum;
  FOR_ROW(at) {
    const Reals shifted = READ(X_T, x, at, x_scaling) - largest;
    WRITE(Y_T, y, at, y_scaling, LOGARITHM ? shifted - norm : exp(shifted) * norm);
  }
}

#else

// The variance is taken about the mean, since the difference of two large sums would cancel.
__kernel void normalize_rows(TeamShape shape, Rows rows, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling,
                             IN(scale), Scaling scale_scaling, IN(bias), Scaling bias_scaling, float epsilon) {
  OPEN_ROW();
  OPEN_IN(SCALE_T, scale);
  OPEN_IN(BIAS_T, bias);
  float mean = 0.0f;
#if CENTERED
  Reals sums = 0.0f;
  FOR_ROW(at) sums += READ(X_T, x, at, x_scaling);
  mean = SUM_OF(sums);
  COMBINE_IN_TEAM(team, first_shared, mean, ADD)
  mean /= rows.length;
#endif

  Reals squares = 0.0f;
  FOR_ROW(at) {
    const Reals deviation = READ(X_T, x, at, x_scaling) - mean;
    squares += deviation * deviation;
  }
  float variance = SUM_OF(squares);
  COMBINE_IN_TEAM(team, second_shared, variance, ADD)

  const float norm = rsqrt(variance / rows.length + epsilon);
  FOR_ROW(at) {
    Reals v = (READ(X_T, x, at, x_scaling) - mean) * norm;
    if (HAS_SCALE) v *= READ(SCALE_T, scale, at, scale_scaling);
    if (HAS_BIAS) v += READ(BIAS_T, bias, at, bias_scaling);
    WRITE(Y_T, y, at, y_scaling, v);
  }
}

#endif
