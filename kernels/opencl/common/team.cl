// A team is the work-items of one work-group that share a row. Where rows are contiguous its
// members are neighbours; otherwise neighbours take neighbouring rows. Either way loads coalesce.

typedef int2 TeamShape;  // log2 of the members of a team, and of the distance between them

typedef struct {
  int row;
  int member;
  int size;
  int size_log2;
  int stride;
} Team;

INLINE Team join_team(TeamShape shape) {
  const uint item = get_global_id(0);
  Team team;
  team.size_log2 = shape.x;
  team.size = 1 << shape.x;
  team.stride = 1 << shape.y;
  team.member = (item >> shape.y) & (team.size - 1);
  team.row = (item >> (shape.x + shape.y) << shape.y) + (item & (team.stride - 1));
  return team;
}

// How many of `count` elements fall to this member. A loop over this number can be unrolled, so that
// its loads overlap; one that steps by the team's size cannot.
INLINE int turns_over(Team team, int count) { return (count - team.member + team.size - 1) >> team.size_log2; }

// Leaves every member with the combination of all their values. The whole work-group must get here.
#define COMBINE_IN_TEAM(team, shared, value, combine)                                      \
  {                                                                                        \
    const int self = get_local_id(0);                                                      \
    shared[self] = value;                                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                          \
    for (int active = team.size / 2; active > 0; active /= 2) {                            \
      if (team.member < active) shared[self] = combine(shared[self], shared[self + active * team.stride]); \
      barrier(CLK_LOCAL_MEM_FENCE);                                                        \
    }                                                                                      \
    value = shared[self - team.member * team.stride];                                      \
  }

// The same for a float, and a `combine` that is commutative. Neighbours in a warp or a subgroup need no
// barrier. The host defines SHUFFLE_XOR as the device's function for the latter.
#if HAS_PTX
#define COMBINE_FLOATS(team, shared, value, combine)                                            \
  if (team.stride == 1) {                                                                       \
    UNROLL for (int bit = 1; bit < 32; bit *= 2) {                                              \
      if (bit < team.size) value = combine(value, from_lane_xor(value, bit));                   \
    }                                                                                           \
    if (team.size > 32) {                                                                       \
      const uint self = get_local_id(0), first = (self - team.member) / 32;                     \
      if (self % 32 == 0) shared[self / 32] = value;                                            \
      barrier(CLK_LOCAL_MEM_FENCE);                                                             \
      value = shared[first];                                                                    \
      UNROLL for (int warp = 1; warp < MAX_GROUP_SIZE / 32; ++warp) {                           \
        if (warp * 32 < team.size) value = combine(value, shared[first + warp]);                \
      }                                                                                         \
    }                                                                                           \
  } else                                                                                        \
    COMBINE_IN_TEAM(team, shared, value, combine)
#elif defined(SHUFFLE_XOR)
#define COMBINE_FLOATS(team, shared, value, combine)                                                 \
  if (team.stride == 1) {                                                                            \
    const uint lanes = min((uint)team.size, get_max_sub_group_size());                               \
    for (uint bit = 1; bit < lanes; bit *= 2) value = combine(value, SHUFFLE_XOR(value, bit));       \
    if (team.size > lanes) {                                                                         \
      const uint self = get_local_id(0), first = self - team.member;                                 \
      if ((self & (lanes - 1)) == 0) shared[self] = value;                                           \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
      value = shared[first];                                                                         \
      for (uint next = lanes; next < team.size; next += lanes) value = combine(value, shared[first + next]); \
    }                                                                                                \
  } else                                                                                             \
    COMBINE_IN_TEAM(team, shared, value, combine)
#else
#define COMBINE_FLOATS COMBINE_IN_TEAM
#endif

// Rows along the middle axis of [outer, length, inner].
typedef struct {
  Divisor inner;
  int count;
  int length;
  int unused[2];
} Rows;

INLINE int row_start(const Rows* rows, uint row) {
  const int column = peel(&row, rows->inner);
  return row * rows->length * rows->inner.x + column;
}
