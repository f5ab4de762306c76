// All that a layer's attention does for one token, in one launch: it turns q and the new key, adds the new key and
// value to their caches, and attends. A work-group takes one head of queries and every `splits`th run of keys, and the
// last to finish adds the shares up in their order. Follows ptx.cl, types.cl and attention_problem.cl, with GROUPED.
// The host also defines:
//
//   LANES                         how many work-items share a key, eight channels each
//   NEW_K_T, NEW_V_T, CACHE_T, COS_T, SIN_T   storage types; K_T is that of both past operands
//   COPIES                        whether the past is copied into the caches; otherwise it is the caches
//   WINDOWED                      whether keys may be too old

#define GROUP_SIZE 256
#define WARPS (GROUP_SIZE / 32)
#define SLOTS (GROUP_SIZE / LANES)
#define AT_ONCE 2
#define WIDEST (8 * LANES)
#define MOST_SPLITS 16

// Mirrors its namesake on the host.
typedef struct {
  int2 q_strides, k_strides, v_strides;  // batch and head, of the new token
  int q_pairs, k_pairs;                  // that are turned
  int interleaved, angle_batch_stride;
  int past_keys, positions_stride;
} Token;

#define TURNED(T, x, channel, pairs)                                                                     \
  ({                                                                                                     \
    const bool turns = channel < 2 * (pairs), is_first = token.interleaved ? channel % 2 == 0 : channel < (pairs); \
    const int apart = token.interleaved ? 1 : (pairs), first = is_first ? channel : channel - apart;     \
    const int angle = batch * token.angle_batch_stride + (token.interleaved ? first / 2 : first);        \
    float own = LOAD(T, x, channel), other = 0.0f, cosine = 1.0f, sine = 0.0f;                           \
    if (turns) other = LOAD(T, x, is_first ? channel + apart : first);                                   \
    if (turns) cosine = LOAD(COS_T, cosines, angle), sine = LOAD(SIN_T, sines, angle);                   \
    own * cosine + other * (is_first ? -sine : sine);                                                    \
  })

INLINE float load_coherent_float(__global const float* from) {
  float x;
  asm volatile("ld.global.cg.f32 %0, [%1];" : "=f"(x) : "l"(from));
  return x;
}

// Eight channels of the past. They stay as they are stored until their turn, so that reading them waits for nothing.
typedef struct {
  uint4 words[sizeof(K_T) / 2];
} Stored;

INLINE Stored read_stored(__global const K_T* from) {
  Stored stored;
  UNROLL for (int i = 0; i < sizeof(K_T) / 2; ++i) {
    uint x, y, z, w;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(from + 4 * i));
    stored.words[i] = (uint4)(x, y, z, w);
  }
  return stored;
}

INLINE float8 widened(Stored stored) {
  const uint4 front = stored.words[0], back = stored.words[sizeof(K_T) / 2 - 1];
  return sizeof(K_T) == 4 ? as_float8((uint8)(front, back))
                          : (float8)(from_half4(as_ushort4(front.lo)), from_half4(as_ushort4(front.hi)));
}

INLINE float8 from_local(__local const float* from) {
  return (float8)(((__local const float4*)from)[0], ((__local const float4*)from)[1]);
}

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void token_attention(
    HANDLE(y), HANDLE(q), HANDLE(new_k), HANDLE(new_v), HANDLE(k), HANDLE(v), HANDLE(k_cache), HANDLE(v_cache),
    HANDLE(cosines), HANDLE(sines), HANDLE(positions), HANDLE(shares), Offsets offsets, IN(mask), IN(sinks),
    OUT(counters), OUT(fault), Problem problem, Token token) {
  __local float fresh[3][WIDEST] __attribute__((aligned(16))), gathered[WARPS][WIDEST] __attribute__((aligned(16)));
  __local float2 weights[WARPS];
  __local uint is_last;
  OPEN_BUNDLED(Y_T, y, y, 0);
  OPEN_BUNDLED(const Q_T, q, y, 1);
  OPEN_BUNDLED(const NEW_K_T, new_k, y, 2);
  OPEN_BUNDLED(const NEW_V_T, new_v, y, 3);
  OPEN_BUNDLED(const K_T, k, y, 4);
  OPEN_BUNDLED(const K_T, v, y, 5);
  OPEN_BUNDLED(CACHE_T, k_cache, y, 6);
  OPEN_BUNDLED(CACHE_T, v_cache, y, 7);
  OPEN_BUNDLED(const COS_T, cosines, y, 8);
  OPEN_BUNDLED(const SIN_T, sines, y, 9);
  OPEN_BUNDLED(const long, positions, y, 10);
  OPEN_BUNDLED(float, shares, y, 11);
  OPEN_IN(MASK_T, mask);
  OPEN_IN(float, sinks);
  OPEN_OUT(uint, counters);
  OPEN_OUT(int, fault);
  const Problem* p = &problem;
  const int item = get_local_id(0), width = p->key_width, splits = p->splits.x;
  uint rest = get_group_id(0);
  const int split = peel(&rest, p->splits), row = rest;
  const int member = peel(&rest, p->group), cache = rest;
  const int head = peel(&rest, p->heads), batch = rest;
  const int channel = item % LANES * 8, own_key = split * SLOTS + item / LANES, apart = splits * SLOTS;
  const bool has_channels = channel < width;
  k += cache * token.past_keys * width + channel, v += cache * token.past_keys * width + channel;
  k_cache += cache * p->keys * width, v_cache += cache * p->keys * width;
  q += batch * token.q_strides.x + (head * p->group.x + member) * token.q_strides.y;
  new_k += batch * token.k_strides.x + head * token.k_strides.y;
  new_v += batch * token.v_strides.x + head * token.v_strides.y;
  if (!WINDOWED && has_channels && channel * sizeof(K_T) % 32 == 0) {
    UNROLL for (int i = 0; i < 3 * AT_ONCE; ++i) {
      const int key = own_key + i * apart;
      if (key >= token.past_keys) break;
      PREFETCH(k + key * width);
      PREFETCH(v + key * width);
    }
  }
  AWAIT_AND_PREFETCH();

  // Without a window, nothing that is read at first depends on the position.
  const long given = COPIES ? token.past_keys : positions[batch * token.positions_stride];
  const bool fits = given >= 0 && given < p->keys;
  const int position = fits ? (int)given : -1, after = p->has_starts ? position + 1 : p->keys;
  const int mask_row = batch * p->mask_strides.x + (head * p->group.x + member) * p->mask_strides.y;
  const Query query = {WINDOWED ? max(after - p->window, 0) : 0, min(after, p->mask_keys), head * p->group.x + member,
                       mask_row, row};
  Stored next_keys[AT_ONCE], next_values[AT_ONCE];
#define READ_KEYS(first)                                                             \
  UNROLL for (int i = 0; i < AT_ONCE; ++i) {                                         \
    const int at = min((first) + own_key + i * apart, token.past_keys - 1) * width;  \
    next_keys[i] = read_stored(k + (has_channels ? at : at - channel));              \
    next_values[i] = read_stored(v + (has_channels ? at : at - channel));            \
  }
  READ_KEYS(query.first_key)
  if (item < width) {
    const float own_q = TURNED(Q_T, q, item, token.q_pairs);
    const CACHE_T key = NARROW(CACHE_T, TURNED(NEW_K_T, new_k, item, token.k_pairs));
    const CACHE_T value = NARROW(CACHE_T, LOAD(NEW_V_T, new_v, item));
    fresh[0][item] = own_q, fresh[1][item] = WIDEN(CACHE_T, key), fresh[2][item] = WIDEN(CACHE_T, value);
    if (fits && member == 0 && split == 0) k_cache[position * width + item] = key, v_cache[position * width + item] = value;
    if (!fits) *fault = p->fault_code;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  const float8 own_query = from_local(fresh[0] + channel);
  float maximum = -INFINITY, total = 0.0f;
  float8 sums = 0.0f;
#pragma unroll 1
  for (int first = query.first_key;;) {
    float8 keys[AT_ONCE], values[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) keys[i] = widened(next_keys[i]), values[i] = widened(next_values[i]);
    const bool goes_on = first + AT_ONCE * apart + split * SLOTS < query.end_key;
    if (goes_on) READ_KEYS(first + AT_ONCE * apart)
    float scores[AT_ONCE], highest = maximum;
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      const int key = first + own_key + i * apart;
      // The heads of a group share the copying.
      uint turn = key;
      if (COPIES && key < token.past_keys && has_channels && peel(&turn, p->group) == member) {
        STORE8(CACHE_T, k_cache, key * width + channel, keys[i]);
        STORE8(CACHE_T, v_cache, key * width + channel, values[i]);
      }
      if (key == position) keys[i] = from_local(fresh[1] + channel), values[i] = from_local(fresh[2] + channel);
      float product = has_channels ? dot(own_query.lo, keys[i].lo) + dot(own_query.hi, keys[i].hi) : 0.0f;
      UNROLL for (int bit = 1; bit < LANES; bit *= 2) product += from_lane_xor(product, bit);
      scores[i] = key < query.end_key ? score_of(p, mask, query, key, product) : -INFINITY;
      highest = fmax(highest, scores[i]);
    }
    UNROLL for (int bit = LANES; bit < 32; bit *= 2) highest = fmax(highest, from_lane_xor(highest, bit));
    const float origin = origin_of(highest), shrink = EXP(maximum - origin);
    maximum = highest, total *= shrink, sums *= shrink;
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      const float weight = EXP(scores[i] - origin);
      total += weight;
      if (first + own_key + i * apart < query.end_key) sums += weight * values[i];
    }
    if (!goes_on) break;
    first += AT_ONCE * apart;
  }

  float eight[8] = {sums.s0, sums.s1, sums.s2, sums.s3, sums.s4, sums.s5, sums.s6, sums.s7};
  UNROLL for (int bit = LANES; bit < 32; bit *= 2) {
    total += from_lane_xor(total, bit);
    UNROLL for (int i = 0; i < 8; ++i) eight[i] += from_lane_xor(eight[i], bit);
  }
  if (item % 32 < LANES) {
    UNROLL for (int i = 0; i < 8; ++i) gathered[item / 32][channel + i] = eight[i];
    weights[item / 32] = (float2)(maximum, total);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // From here on a work-item has one channel.
#define JOIN(COUNT, count, maximum_of, total_of, sum_of)                                                    \
  {                                                                                                         \
    float3 parts[COUNT];                                                                                    \
    maximum = -INFINITY, total = sum = 0.0f;                                                                \
    UNROLL for (int i = 0; i < COUNT; ++i) {                                                                \
      parts[i] = (float3)(-INFINITY, 0.0f, 0.0f);                                                           \
      if (i < (count)) parts[i] = (float3)(maximum_of, total_of, sum_of);                                   \
    }                                                                                                       \
    UNROLL for (int i = 0; i < COUNT; ++i) maximum = fmax(maximum, parts[i].x);                             \
    UNROLL for (int i = 0; i < COUNT; ++i) {                                                                \
      const float weight = EXP(parts[i].x - origin_of(maximum));                                            \
      total += weight * parts[i].y, sum += weight * parts[i].z;                                             \
    }                                                                                                       \
  }
  float sum = 0.0f;
  if (item < width) JOIN(WARPS, WARPS, weights[i].x, weights[i].y, gathered[i][item])
  if (splits > 1) {
    shares += row * splits * share_size(p);
    __global float* own = shares + split * share_size(p);
    if (item == 0) *(__global float2*)own = (float2)(maximum, total);
    if (item < width) own[SHARE_HEAD + item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (item == 0) is_last = count_up(counters + row, splits - 1) == splits - 1;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (!is_last || item >= width) return;
#define SHARED(place) load_coherent_float(shares + i * share_size(p) + (place))
    JOIN(MOST_SPLITS, splits, SHARED(0), SHARED(1), SHARED(SHARE_HEAD + item))
  }
  if (item >= width) return;
  sum *= normaliser(p, sinks, query, maximum, total);
  if (is_weightless(p, total)) {
    // Zeros, unless a value is not finite.
    sum = 0.0f;
#pragma unroll 1
    for (int key = query.first_key; key < query.end_key; ++key)
      sum += 0.0f * (key == position ? fresh[2][item] : LOAD(K_T, v, key * width + item - channel));
  }
  STORE(Y_T, y, row * width + item, sum);
}
