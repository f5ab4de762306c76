// softmax(scale * q * k + mask) * v in one pass over the keys, with a running maximum and total for
// each query, so the scores never reach global memory. A program is this file and then
// attention_portable.cl or attention_mma.cl. The host defines:
//
//   QUERIES, KEYS               what a work-group takes in all, and in one round
//   KEY_WIDTH, VALUE_WIDTH      the sizes of a head, rounded up
//   Q_T, K_T, V_T, MASK_T, Y_T  storage types
//   MASKED, CAPPED              whether there is a mask, and a soft cap
//   POSITIVE_SCALE              whether the scale is above zero
//   REPLACES                    whether flags say where the mask takes the place of the score
//   GROUPED                     whether it is a decoder's attention
//
// In a decoder's, the queries of a head of k and v are (token, head of its group), so that they share one pass.
// The keys that they see follow from `starts`, and may be split among work-groups, whose shares join_shares adds.

// Mirrors AttentionProblem on the host.
typedef struct {
  Divisor query_tiles, heads, group, splits;
  int4 q_strides, k_strides, v_strides;  // batch, position, head, channel
  int4 mask_strides;                     // batch, head, query, key
  int queries, keys, key_width, value_width;
  float scale;
  float empty_row;  // the result for a query whose keys are all masked
  int zero_nan_rows;
  float softcap;
  int causal, window;
  int mask_keys;  // the keys past these are hidden
  int has_starts, starts_stride, has_sinks;
  int fault_code;
  int unused;  // Mesa 22 leaves four bytes of padding at the end out of an argument's size
} Problem;

#if HAS_PTX
#define EXP(x) native_exp(x)  // within a few units in the last place there; elsewhere it promises nothing
#else
#define EXP(x) exp(x)
#endif

#define GROUP(p) (GROUPED ? (int)(p)->group.x : 1)
#define IS_SPLIT(p) (GROUPED && (p)->splits.x > 1)

// One work-group's head, first query and keys, and where that head starts in each tensor.
typedef struct {
  int query, split;
  int first_key, end_key;
  int start, tokens;  // the position of the first token, and their number
  int head;           // the first of its group
  int q, k, v, mask;
  int row;  // of y
} Place;

// The keys that one query sees, and where it is among the heads, in the mask and among the rows of y.
typedef struct {
  int first_key, end_key;
  int head, mask, row;
  int unused;
} Query;

// Turns the number of a query into that of its token, and gives its head within the group.
INLINE int peel_member(const Problem* p, uint* query) { return GROUPED ? peel(query, p->group) : 0; }

INLINE int query_offset(const Problem* p, uint query) {
  const int member = peel_member(p, &query);
  return query * p->q_strides.y + member * p->q_strides.z;
}

BRANCHING Place place_of_head(const Problem* p, __global const long* starts, __global int* fault, int batch,
                              int head) {
  Place place = {0};
  place.end_key = p->keys;
  place.head = head * GROUP(p);
  place.q = batch * p->q_strides.x + place.head * p->q_strides.z;
  place.k = batch * p->k_strides.x + head * p->k_strides.z;
  place.v = batch * p->v_strides.x + head * p->v_strides.z;
  place.mask = batch * p->mask_strides.x + place.head * p->mask_strides.y;
  place.row = batch * p->queries * p->heads.x + place.head;
#if GROUPED
  place.tokens = divide(p->queries, p->group);
  place.start = p->keys - place.tokens;
  if (p->has_starts) {
    const long start = starts[batch * p->starts_stride];
    const bool fits = start >= -place.tokens && start <= place.start;
    if (!fits && fault) *fault = p->fault_code;
    place.start = fits ? (int)start : -place.tokens;
  }
  place.end_key = min(place.start + place.tokens, p->mask_keys);
#endif
  return place;
}

// A number past the last query gives the last.
INLINE Query find_query(const Problem* p, const Place* place, int number) {
  uint token = min(number, p->queries - 1);
  const int member = peel_member(p, &token);
  Query query = {place->first_key, place->end_key, place->head + member};
  query.mask = place->mask + member * p->mask_strides.y + token * p->mask_strides.z;
  query.row = place->row + token * p->heads.x * GROUP(p) + member;
#if GROUPED
  const int after = place->start + (int)token + 1;
  query.first_key = max(query.first_key, p->window > 0 && after > p->window ? after - p->window : 0);
  query.end_key = min(query.end_key, p->causal ? after : INT_MAX);
#endif
  return query;
}

#ifdef QUERIES
INLINE Place find_place(const Problem* p, __global const long* starts, __global int* fault) {
  uint batch = GROUP_INDEX(QUERIES / ITEM_QUERIES * 8);
  const int split = GROUPED ? peel(&batch, p->splits) : 0;
  const int tile = peel(&batch, p->query_tiles);
  const int head = peel(&batch, p->heads);
  Place place = place_of_head(p, starts, fault, batch, head);
  // Later tokens see more keys, so they start first.
  place.query = (GROUPED ? p->query_tiles.x - 1 - tile : tile) * QUERIES;
#if GROUPED
  const int first = find_query(p, &place, place.query).first_key;
  const int end = find_query(p, &place, place.query + QUERIES - 1).end_key;
  const int rounds = (max(end - first, 0) + KEYS - 1) / KEYS;
  const int share = divide(rounds + p->splits.x - 1, p->splits) * KEYS;
  place.split = split;
  place.first_key = first + split * share;
  place.end_key = min(end, place.first_key + share);
#endif
  return place;
}
#endif

// A decoder's work-group sends for its first keys and values before it waits for earlier launches. Those may yet
// change `starts`, but a start that fits leads to no address outside the cache.
#if HAS_PTX && GROUPED
#define AWAIT_WITH_KEYS_COMING()                                                       \
  {                                                                                    \
    const Place guess = find_place(p, starts, 0);                                      \
    const int key = guess.first_key + get_local_id(0);                                 \
    for (int channel = 0; key < guess.end_key && channel < max(KEY_WIDTH, VALUE_WIDTH); channel += 32) { \
      if (channel < p->key_width) PREFETCH(k + (guess.k + key * p->k_strides.y + channel));    \
      if (channel < p->value_width) PREFETCH(v + (guess.v + key * p->v_strides.y + channel));  \
    }                                                                                  \
    AWAIT_EARLIER_LAUNCHES();                                                          \
  }
#else
#define AWAIT_WITH_KEYS_COMING()
#endif

INLINE bool sees(Query query, int key) { return (!GROUPED | (key >= query.first_key)) & (key < query.end_key); }

#if REPLACES
typedef struct {
  __global const MASK_T* numbers;
  __global const uchar* flags;
} Mask;
#define MASKED_SCORE(score, mask, at) ((mask.flags[at] ? 0.0f : score) + LOAD(MASK_T, mask.numbers, at))
#define FLAGS_HANDLE HANDLE(flags),
#define OPEN_MASK()                           \
  OPEN_BUNDLED(const MASK_T, mask_numbers, y, 4); \
  OPEN_BUNDLED(const uchar, flags, y, 9);     \
  const Mask mask = {mask_numbers, flags}
#else
typedef __global const MASK_T* Mask;
#define MASKED_SCORE(score, mask, at) (score + LOAD(MASK_T, mask, at))
#define FLAGS_HANDLE
#define OPEN_MASK() OPEN_BUNDLED(const MASK_T, mask_numbers, y, 4); const Mask mask = mask_numbers
#endif

// The score of a key that the query does not see means nothing.
INLINE float score_of(const Problem* p, Mask mask, Query query, int key, float product) {
  float score = product * p->scale;
  if (CAPPED) score = p->softcap * tanh(score / p->softcap);
  const int at = query.mask + min(key, min(p->keys, p->mask_keys) - 1) * p->mask_strides.w;
  return MASKED ? MASKED_SCORE(score, mask, at) : score;
}

// What to subtract from the scores: their maximum, unless all are masked so far.
INLINE float origin_of(float maximum) { return maximum == -INFINITY ? 0.0f : maximum; }

// What turns a query's sums into its result. `total` is of its weights, once `maximum` is subtracted.
BRANCHING float normaliser(const Problem* p, __global const float* sinks, Query query, float maximum,
                           float total) {
  if (GROUPED && query.first_key >= query.end_key) return 0.0f;
  float shrink = 1.0f;
  if (GROUPED && p->has_sinks) {
    const float sink = sinks[query.head], origin = origin_of(fmax(maximum, sink));
    shrink = exp(maximum - origin);
    total = total * shrink + exp(sink - origin);
  }
  return total == 0.0f ? p->empty_row : shrink * (1.0f / total);
}

INLINE bool is_weightless(const Problem* p, float total) { return p->zero_nan_rows && isnan(total); }

// Stores channels of a row whose weights are all zero. They are zeros, unless a value is not finite.
INLINE void store_weightless(const Problem* p, __global const V_T* v, __global Y_T* y, Query query, int first,
                             int count) {
  for (int channel = first; channel < min(first + count, p->value_width); ++channel) {
    float sum = 0.0f;
    for (int key = query.first_key; key < query.end_key; ++key)
      sum += 0.0f * LOAD(V_T, v, key * p->v_strides.y + channel * p->v_strides.w);
    STORE(Y_T, y, query.row * p->value_width + channel, sum);
  }
}

// A share is a query's maximum and total over one split's keys, and from SHARE_HEAD on its sums.
#define SHARE_HEAD 4
INLINE int share_size(const Problem* p) { return SHARE_HEAD + (p->value_width + 3) / 4 * 4; }
INLINE __global float* share_of(const Problem* p, __global float* shares, Query query, int split) {
  return shares + (query.row * (int)p->splits.x + split) * share_size(p);
}

// A value that is not finite reaches, through a weight of zero, the queries of its tile that do not see it. So
// where a total is a number and a sum is not, the sums are worked out again one at a time, and stored.
INLINE bool needs_mending(float total, float sum_of_sums) { return GROUPED && !isnan(total) && isnan(sum_of_sums); }

INLINE void mend(const Problem* p, const Place* place, __global const Q_T* q, __global const K_T* k,
                 __global const V_T* v, Mask mask, __global float* shares, __global Y_T* y,
                 int number, int channel, float maximum, float factor) {
  if (channel >= p->value_width) return;
  const Query query = find_query(p, place, number);
  q += place->q + query_offset(p, number);
  float sum = 0.0f;
  for (int key = query.first_key; key < query.end_key && !isnan(sum); ++key) {
    float product = 0.0f;
    for (int i = 0; i < p->key_width; ++i)
      product += LOAD(Q_T, q, i * p->q_strides.w) * LOAD(K_T, k, place->k + key * p->k_strides.y + i * p->k_strides.w);
    const float score = score_of(p, mask, query, key, product);
    sum += exp(score > maximum ? 0.0f : score - origin_of(maximum)) *
           LOAD(V_T, v, place->v + key * p->v_strides.y + channel * p->v_strides.w);
  }
  if (IS_SPLIT(p)) {
    share_of(p, shares, query, place->split)[SHARE_HEAD + channel] = sum;
  } else {
    STORE(Y_T, y, query.row * p->value_width + channel, sum * factor);
  }
}

#if GROUPED
#define MORE_HANDLES HANDLE(starts), HANDLE(sinks), HANDLE(shares), HANDLE(fault),
#define OPEN_MORE(T, name, place) OPEN_BUNDLED(T, name, y, place)
#else
#define MORE_HANDLES
#define OPEN_MORE(T, name, place) __global T* name = 0
#endif

#define ATTENTION_ARGUMENTS \
  HANDLE(y), HANDLE(q), HANDLE(k), HANDLE(v), HANDLE(mask_numbers), MORE_HANDLES FLAGS_HANDLE Offsets offsets, Problem problem
#define ATTENTION_KERNEL \
  __kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void attention(ATTENTION_ARGUMENTS)

#define OPEN_OPERANDS()                   \
  OPEN_BUNDLED(Y_T, y, y, 0);             \
  OPEN_BUNDLED(const Q_T, q, y, 1);       \
  OPEN_BUNDLED(const K_T, k, y, 2);       \
  OPEN_BUNDLED(const V_T, v, y, 3);       \
  OPEN_MASK();                            \
  OPEN_MORE(const long, starts, 5);       \
  OPEN_MORE(const float, sinks, 6);       \
  OPEN_MORE(float, shares, 7);            \
  OPEN_MORE(int, fault, 8)

#if GROUPED && defined(QUERIES)
#define SHARES_AT_ONCE 16

// A work-item for each element of y. It adds the shares in their order, so results repeat exactly.
__kernel void join_shares(ATTENTION_ARGUMENTS, Divisor channels, Divisor tokens, int rows) {
  OPEN_OPERANDS();
  const Problem* p = &problem;
  uint rest = get_global_id(0);
  const int channel = peel(&rest, channels), row = rest;
  const int member = peel(&rest, p->group), head = peel(&rest, p->heads);
  const int token = peel(&rest, tokens);
  AWAIT_EARLIER_LAUNCHES();
  if (row >= rows) return;
  const Place place = place_of_head(p, starts, fault, rest, head);

  float maximum = -INFINITY, total = 0.0f, sum = 0.0f;
  const int splits = p->splits.x;
  for (int first = 0; first < splits; first += SHARES_AT_ONCE) {
    float2 heads[SHARES_AT_ONCE];
    float sums[SHARES_AT_ONCE], highest = maximum;
    UNROLL for (int i = 0; i < SHARES_AT_ONCE; ++i) {
      __global const float* share = shares + (row * splits + min(first + i, splits - 1)) * share_size(p);
      heads[i] = *(__global const float2*)share;
      sums[i] = share[SHARE_HEAD + channel];
      highest = fmax(highest, heads[i].x);
    }
    const float origin = origin_of(highest), shrink = EXP(maximum - origin);
    maximum = highest, total *= shrink, sum *= shrink;
    UNROLL for (int i = 0; i < SHARES_AT_ONCE; ++i) {
      const float weight = EXP(heads[i].x - origin);
      total += first + i < splits ? weight * heads[i].y : 0.0f;
      sum += first + i < splits ? weight * sums[i] : 0.0f;
    }
  }
  const Query query = find_query(p, &place, token * p->group.x + member);
  if (is_weightless(p, total)) {
    store_weightless(p, v + place.v, y, query, channel, 1);
  } else {
    STORE(Y_T, y, get_global_id(0), sum * normaliser(p, sinks, query, maximum, total));
  }
}
#endif
