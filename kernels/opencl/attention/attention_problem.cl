// softmax(scale * q * k + mask) * v in one pass over the keys, with a running maximum and total for
// each query, so the scores never reach global memory. A program is this file and then
// attention_portable.cl or attention_mma.cl. The host defines:
//
//   QUERIES, KEYS               what a work-group takes in all, and in one round
//   KEY_WIDTH, VALUE_WIDTH      the sizes of a head, rounded up
//   Q_T, K_T, V_T, MASK_T, Y_T  storage types
//   MASKED                      whether there is a mask

// Mirrors AttentionProblem on the host.
typedef struct {
  Divisor query_tiles, heads;
  int4 q_strides, k_strides, v_strides;  // batch, position, head, channel
  int4 mask_strides;                     // batch, head, query, key
  int queries, keys, key_width, value_width;
  float scale;
  float empty_row;  // the result for a query that sees no key
  int zero_nan_rows;
  int unused;  // Mesa 22 leaves four bytes of padding at the end out of an argument's size
} Problem;

// One work-group's head and first query, and where that head starts in each tensor.
typedef struct {
  int query;
  int q, k, v, mask, y;
} Place;

INLINE Place find_place(const Problem* p) {
  uint batch = get_group_id(0);
  Place place;
  place.query = peel(&batch, p->query_tiles) * QUERIES;
  const int head = peel(&batch, p->heads);
  place.q = batch * p->q_strides.x + head * p->q_strides.z;
  place.k = batch * p->k_strides.x + head * p->k_strides.z;
  place.v = batch * p->v_strides.x + head * p->v_strides.z;
  place.mask = batch * p->mask_strides.x + head * p->mask_strides.y;
  place.y = (batch * p->queries * p->heads.x + head) * p->value_width;
  return place;
}

INLINE float add_mask(const Problem* p, __global const MASK_T* mask, int query, int key, float product) {
#if MASKED
  const int at = min(query, p->queries - 1) * p->mask_strides.z + min(key, p->keys - 1) * p->mask_strides.w;
  return product * p->scale + LOAD(MASK_T, mask, at);
#else
  return product * p->scale;
#endif
}

// What to subtract from the scores: their maximum, unless all are masked so far.
INLINE float origin_of(float maximum) { return maximum == -INFINITY ? 0.0f : maximum; }

INLINE float normaliser(const Problem* p, float total) { return total == 0.0f ? p->empty_row : 1.0f / total; }

INLINE bool is_weightless(const Problem* p, float total) { return p->zero_nan_rows && isnan(total); }

// Stores channels of a row whose weights are all zero. They are zeros, unless a value is not finite.
INLINE void store_weightless(const Problem* p, __global const V_T* v, __global Y_T* row, int first,
                             int count) {
  for (int channel = first; channel < min(first + count, p->value_width); ++channel) {
    float sum = 0.0f;
    for (int key = 0; key < p->keys; ++key)
      sum += 0.0f * LOAD(V_T, v, key * p->v_strides.y + channel * p->v_strides.w);
    STORE(Y_T, row, channel, sum);
  }
}

#define ATTENTION_KERNEL                                                           \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void attention( \
      HANDLE(y), HANDLE(q), HANDLE(k), HANDLE(v), HANDLE(mask), Offsets offsets, Problem problem)

#define OPEN_OPERANDS()             \
  OPEN_BUNDLED(Y_T, y, y, 0);       \
  OPEN_BUNDLED(const Q_T, q, y, 1); \
  OPEN_BUNDLED(const K_T, k, y, 2); \
  OPEN_BUNDLED(const V_T, v, y, 3); \
  OPEN_BUNDLED(const MASK_T, mask, y, 4)
