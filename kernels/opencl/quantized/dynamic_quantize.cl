// Quantises to uint8 by the tensor's own range, which always includes zero.

#define WIDEST(a, b) (float2)(fmin((a).x, (b).x), fmax((a).y, (b).y))

// Each work-group, as one team, finds the range of a share of x.
__kernel void find_ranges(TeamShape shape, int count, IN(x), OUT(ranges)) {
  __local float2 shared[MAX_GROUP_SIZE];
  OPEN_IN(X_T, x);
  OPEN_OUT(float2, ranges);
  const Team team = join_team(shape);
  float2 range = 0.0f;
  for (uint i = get_global_id(0); i < count; i += GLOBAL_SIZE(0)) range = WIDEST(range, (float2)LOAD(X_T, x, i));
  COMBINE_IN_TEAM(team, shared, range, WIDEST)
  if (team.member == 0) ranges[team.row] = range;
}

__kernel void quantize_by_range(int count, int shares, IN(ranges), IN(x), OUT(y), OUT(scale), OUT(zero_point)) {
  OPEN_IN(float2, ranges);
  OPEN_IN(X_T, x);
  OPEN_OUT(uchar, y);
  OPEN_OUT(float, scale);
  OPEN_OUT(uchar, zero_point);
  float2 range = 0.0f;
  for (int share = 0; share < shares; ++share) range = WIDEST(range, ranges[share]);
  const float step = range.y == range.x ? 1.0f : rounded_quotient(range.y - range.x, 255.0f);
  const uchar zero = convert_uchar_sat(steps_of(-range.x, step));
  const int at = get_global_id(0);
  if (at < count) y[at] = convert_uchar_sat(steps_of(LOAD(X_T, x, at), step) + zero);
  if (at == 0 && scale_base != 0) *scale = step;
  if (at == 0 && zero_point_base != 0) *zero_point = zero;
}
