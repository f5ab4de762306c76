// Reductions, running sums and rankings from X_T to Y_T. The host defines INTEGERS as 1 for plain
// integers, which are computed as long, and either COMBINE(a, b) with its identity START, or
// LARGEST and LAST_OF_EQUALS for kernels that find positions. With IN_STEPS, a sum or a mean adds up quantised
// integers, and the scale of y is that of x over it.

#ifdef IN_STEPS
typedef long Number;
#define READ_NUMBER(i) ((long)(x[i] - (int)x_scaling.y))
#define WRITE_NUMBER(i, number) WRITE_STEPS(Y_T, y, i, y_scaling, convert_float(number) * y_scaling.x)
#elif INTEGERS
typedef long Number;
#define READ_NUMBER(i) ((long)x[i])
#define WRITE_NUMBER(i, number) (y[i] = (Y_T)(number))
#else
typedef float Number;
#define READ_NUMBER(i) READ(X_T, x, i, x_scaling)
#define WRITE_NUMBER(i, number) WRITE(Y_T, y, i, y_scaling, number)
#endif

#ifdef COMBINE

typedef Number Partial;
INLINE Partial merge(Partial a, Partial b) { return COMBINE(a, b); }
INLINE Partial nothing() { return START; }
INLINE Partial only(Number number, int position) { return number; }
// `divisor` is 1 except for a mean.
#ifdef IN_STEPS
#define WRITE_RESULT(i, total) \
  WRITE_STEPS(Y_T, y, i, y_scaling, convert_float(total) * rounded_quotient(y_scaling.x, max(divisor, 1)))
#else
#define WRITE_RESULT(i, total) WRITE_NUMBER(i, INTEGERS && divisor == 0 ? 0 : (total) / divisor)
#endif

#else

typedef struct {
  Number number;
  int position;  // -1 before any
} Partial;

// A NaN is the largest number. Equals go by position: the first, or with LAST_OF_EQUALS the last.
// No branches, so that the loads of an unrolled loop overlap.
INLINE bool is_ahead(Partial a, Partial b) {
  const bool a_is_nan = a.number != a.number, b_is_nan = b.number != b.number;
  const bool are_equal = (a.number == b.number) | (a_is_nan & b_is_nan);
  const bool is_nearer = LAST_OF_EQUALS ? a.position > b.position : a.position < b.position;
  return (are_equal & is_nearer) | (!are_equal & ((a_is_nan | (a.number > b.number)) == LARGEST));
}
INLINE Partial only(Number number, int position) {
  const Partial partial = {number, position};
  return partial;
}
INLINE Partial merge(Partial a, Partial b) {
  const bool first = (b.position < 0) | ((a.position >= 0) & is_ahead(a, b));
  return only(first ? a.number : b.number, first ? a.position : b.position);
}
INLINE Partial nothing() { return only(0, -1); }
#define WRITE_RESULT(i, best) (((__global long*)y)[i] = (best).position)

#endif

// A team reduces one output's share of `reduced`. With several shares (grid axis 1), the results
// go to `partials` for reduce_shares.
__kernel void reduce(TeamShape shape, Walk kept, PerAxis kept_strides, Walk reduced, PerAxis reduced_strides,
                     int share, int divisor, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling, OUT(partials)) {
  __local Partial shared[MAX_GROUP_SIZE];
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  OPEN_OUT(Partial, partials);
  const Team team = join_team(shape);
  const bool exists = team.row < kept.items;
  const Position output = locate(&kept, exists ? team.row : 0);
  x += offset_of(&output, &kept_strides);

  const int first = get_global_id(1) * share;
  const int end = exists ? first + min(share, reduced.items - first) : 0;
  Partial total = nothing();
  if (reduced.rank == 1) {
    const int turns = turns_over(team, end - first);
#pragma unroll 8
    for (int turn = 0; turn < turns; ++turn) {
      const int i = first + team.member + turn * team.size;
      total = merge(total, only(READ_NUMBER(i * reduced_strides.of[0]), i));
    }
  } else {
    for (int i = first + team.member; i < end; i += team.size) {
      const Position position = locate(&reduced, i);
      total = merge(total, only(READ_NUMBER(offset_of(&position, &reduced_strides)), i));
    }
  }
  COMBINE_IN_TEAM(team, shared, total, merge)
  if (!exists || team.member != 0) return;
  if (GLOBAL_SIZE(1) == 1) {
    WRITE_RESULT(team.row, total);
  } else {
    partials[get_global_id(1) * kept.items + team.row] = total;
  }
}

__kernel void reduce_shares(TeamShape shape, int outputs, int shares, int divisor, IN(partials), OUT(y),
                            Scaling y_scaling) {
  __local Partial shared[MAX_GROUP_SIZE];
  OPEN_IN(Partial, partials);
  OPEN_OUT(Y_T, y);
  const Team team = join_team(shape);
  const int end = team.row < outputs ? shares : 0;
  Partial total = nothing();
  for (int share = team.member; share < end; share += team.size)
    total = merge(total, partials[share * outputs + team.row]);
  COMBINE_IN_TEAM(team, shared, total, merge)
  if (end > 0 && team.member == 0) WRITE_RESULT(team.row, total);
}

#ifdef COMBINE

// Each member totals one stretch of the row, then runs through it from the totals before it.
__kernel void accumulate(TeamShape shape, Rows rows, int exclusive, int reverse, IN(x), Scaling x_scaling, OUT(y),
                         Scaling y_scaling) {
  __local Number shared[MAX_GROUP_SIZE];
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  const Team team = join_team(shape);
  const bool exists = team.row < rows.count;
  const int step = reverse ? -(int)rows.inner.x : (int)rows.inner.x;
  const int start = row_start(&rows, exists ? team.row : 0) - (reverse ? (rows.length - 1) * step : 0);
  const int stretch = (rows.length + team.size - 1) / team.size;
  const int first = team.member * stretch;
  const int end = exists ? min(first + stretch, rows.length) : 0;

  Number total = START;
  for (int i = first; i < end; ++i) total = merge(total, READ_NUMBER(start + i * step));
  shared[get_local_id(0)] = total;
  barrier(CLK_LOCAL_MEM_FENCE);

  total = START;
  for (int back = team.member; back > 0; --back) total = merge(total, shared[get_local_id(0) - back * team.stride]);
  for (int i = first; i < end; ++i) {
    const Number next = merge(total, READ_NUMBER(start + i * step));
    WRITE_NUMBER(start + i * step, exclusive ? total : next);
    total = next;
  }
}

#else

// Each element counts those ahead of it, which is its place in the result.
__kernel void top_k(Rows rows, Divisor length, int k, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling,
                    OUT(positions)) {
  if (get_global_id(0) >= rows.count * rows.length) return;
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  OPEN_OUT(long, positions);
  uint row = get_global_id(0);
  const int position = peel(&row, length);
  x += row_start(&rows, row);
  const Partial self = only(READ_NUMBER(position * rows.inner.x), position);
  int place = 0;
  for (int i = 0; i < rows.length && place < k; ++i) place += is_ahead(only(READ_NUMBER(i * rows.inner.x), i), self);
  if (place >= k) return;
  const int column = peel(&row, rows.inner);
  const int at = (row * k + place) * rows.inner.x + column;
  WRITE_NUMBER(at, self.number);
  if (positions_base != 0) positions[at] = position;
}

#endif
