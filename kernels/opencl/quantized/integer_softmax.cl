// The softmax of quantised integers, a team to a row. It repeats <inlay/detail/ops/integers/rounding.hpp>, from
// which the host defines COEFFICIENTS, WEIGHT_BITS, MOST_HALVINGS and LOGARITHM_BITS.

#define ADD(a, b) ((a) + (b))

INLINE float weight_of(float halvings) {
  const float coefficients[] = {COEFFICIENTS};
  halvings = fmin(halvings, MOST_HALVINGS);
  const float whole = rint(halvings);
  float power = 0.0f;
  UNROLL for (int i = 0; i < sizeof coefficients / sizeof(float); ++i) {
    power = rounded_product(power, whole - halvings) + coefficients[i];
  }
  return rint(power * as_float((127 + WEIGHT_BITS - (int)whole) << 23));
}

BRANCHING float logarithm_of(float sum) {
  float mantissa = as_float((as_int(sum) & 0x7fffff) | 127 << 23);
  int fraction = 0;
  for (int bit = 0; bit < LOGARITHM_BITS; ++bit) {
    mantissa *= mantissa;
    fraction = 2 * fraction + (mantissa >= 2.0f ? 1 : 0);
    mantissa *= mantissa >= 2.0f ? 0.5f : 1.0f;
  }
  return (float)((as_int(sum) >> 23) - 127 - WEIGHT_BITS) + (float)fraction * as_float((127 - LOGARITHM_BITS) << 23);
}

__kernel void integer_softmax(TeamShape shape, Rows rows, IN(x), OUT(y), Scaling y_scaling, float rate, float gain) {
  __local int tops[MAX_GROUP_SIZE];
  __local ulong sums[MAX_GROUP_SIZE];
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  const Team team = join_team(shape);
  const int turns = team.row < rows.count ? turns_over(team, rows.length) : 0;
  const int start = row_start(&rows, min(team.row, rows.count - 1)) + team.member * rows.inner.x;
  const int step = team.size * rows.inner.x;

  int top = INT_MIN;
  for (int turn = 0; turn < turns; ++turn) top = max(top, (int)x[start + turn * step]);
  COMBINE_IN_TEAM(team, tops, top, max)
  ulong sum = 0;
  for (int turn = 0; turn < turns; ++turn) sum += (ulong)weight_of(rounded_product(top - x[start + turn * step], rate));
  COMBINE_IN_TEAM(team, sums, sum, ADD)

  const float term = LOGARITHM ? logarithm_of(convert_float(sum)) : rounded_quotient(gain, convert_float(sum));
  for (int turn = 0; turn < turns; ++turn) {
    const float halvings = rounded_product(top - x[start + turn * step], rate);
    WRITE_STEPS(Y_T, y, start + turn * step, y_scaling, LOGARITHM ? (halvings + term) * gain : weight_of(halvings) * term);
  }
}
