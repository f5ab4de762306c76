// Attention on tensor cores, for half q, k and v whose channels are dense, aligned runs of eight.
// A warp owns 16 queries. Its scores come out of one mma in the layout that the next takes as input,
// so they stay in registers. Sums and the softmax are fp32.
//
// Where there are too few queries to fill the device, KEY_TEAMS warps share each round's keys, TEAM_KEYS each.
// Local memory holds STAGES rounds. It follows one of attention_core_*.cl.

#define TEAM_SIZE (QUERIES * 2)
#define GROUP_SIZE (TEAM_SIZE * KEY_TEAMS)

// Copies `rows` positions of a head from `first` on, with zeros for what the tensor does not have.
INLINE void stage(const Problem* p, __local uint4* to, uint rows, uint padded_width, __global const f16* from,
                  bool queries, int stride, int first, int positions, int width) {
  const uint chunks = padded_width / 8;
  // Where each work-item keeps to one chunk, its copies are evenly spaced on both sides.
  if (!queries && GROUP_SIZE % (8 * chunks) == 0 && rows * chunks % GROUP_SIZE == 0) {
    const uint row = (uint)get_local_id(0) / chunks, chunk = (uint)get_local_id(0) % chunks, step = GROUP_SIZE / chunks;
    const int left = chunk * 8 < width ? positions - first - row : 0;
    to += place_of(rows, padded_width, row, chunk);
    from += (int)((first + row) * stride + chunk * 8);
    UNROLL for (int later = 0; later < rows; later += step)
      start_copy(to + place_of(rows, padded_width, later, 0), from + later * stride, later < left);
    return;
  }
  UNROLL for (uint turn = 0; turn < (rows * chunks + GROUP_SIZE - 1) / GROUP_SIZE; ++turn) {
    const uint index = turn * GROUP_SIZE + (uint)get_local_id(0);
    const int row = index / chunks, chunk = index % chunks;
    if (rows * chunks % GROUP_SIZE != 0 && row >= rows) break;
    const int offset = queries ? query_offset(p, first + row) : (first + row) * stride;
    start_copy(to + place_of(rows, padded_width, row, chunk), from + (offset + chunk * 8),
               (first + row < positions) & (chunk * 8 < width));
  }
}

INLINE void stage_keys(const Problem* p, const Place* place, __local uint4* keys, __local uint4* values,
                       __global const f16* k, __global const f16* v, int first) {
  if (first < place->end_key) {
    stage(p, keys, KEYS, KEY_WIDTH, k + place->k, false, p->k_strides.y, first, place->end_key, p->key_width);
    stage(p, values, KEYS, VALUE_WIDTH, v + place->v, false, p->v_strides.y, first, place->end_key, p->value_width);
  }
  END_COPY_GROUP();
}

// The column of a lane's `j`th sum in a row.
INLINE int column_of(uint lane, int j) { return j / 2 * 8 + lane % 4 * 2 + j % 2; }

// A score is a bare product, unless there is a mask, a cap or a sink, or the scale would turn the order round.
#define NATURAL (MASKED || GROUPED || !POSITIVE_SCALE)
#define TO_BASE_TWO (NATURAL ? M_LOG2E_F : p->scale * M_LOG2E_F)

// Turns scores into weights, as the left operands of the next product, and gives each row's sum.
#define WEIGH(exponent)                                                                                  \
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; j += 4) {                                                    \
    float four[2][4];                                                                                    \
    UNROLL for (int i = 0; i < 2; ++i) {                                                                 \
      UNROLL for (int e = 0; e < 4; ++e) four[i][e] = quick_exp2(exponent);                              \
      const float sum = (four[i][0] + four[i][1]) + (four[i][2] + four[i][3]);                           \
      added[i] = j == 0 ? sum : added[i] + sum;                                                          \
    }                                                                                                    \
    weights[j / 4] = as_left_operand(four[0], four[1]);                                                  \
  }

// The maximum is only there to keep the weights within half's range, and an old one usually still does.
// This is false if it does not for some row of the warp, or is so large that scaling it would round much away.
INLINE bool weigh_as_before(const Problem* p, float scores[][TEAM_KEYS / 4], const float* maximum, uint4* weights,
                            float* added) {
  const float shift[2] = {-maximum[0] * TO_BASE_TWO, -maximum[1] * TO_BASE_TWO};
  if (!in_all_lanes(fmax(fabs(shift[0]), fabs(shift[1])) < 512.0f)) return false;
  WEIGH(fma(scores[i][j + e], TO_BASE_TWO, shift[i]))
  return in_all_lanes(added[0] + added[1] < 16384.0f);
}

// Rescales what the rows have gathered so far. The maximum itself is subtracted, with no rounding, since a mask
// may hold the lowest float.
INLINE void weigh_anew(const Problem* p, float scores[][TEAM_KEYS / 4], float* maximum, float* total,
                       float sums[][VALUE_WIDTH / 4], uint4* weights, float* added) {
  float origin[2];
  UNROLL for (int i = 0; i < 2; ++i) {
    float highest = maximum[i];
    UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) highest = fmax(highest, scores[i][j]);
    highest = fmax(highest, from_lane_xor(highest, 1));
    highest = fmax(highest, from_lane_xor(highest, 2));
    origin[i] = origin_of(highest);
    const float shrink = quick_exp2((maximum[i] - origin[i]) * TO_BASE_TWO);
    maximum[i] = highest;
    total[i] *= shrink;
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; ++c) sums[i][c] *= shrink;
  }
  WEIGH((scores[i][j + e] - origin[i]) * TO_BASE_TWO)
}

#if KEY_TEAMS > 1
#define SHARE_PARTS (VALUE_WIDTH / 8 + 1)

// Leaves the first team with what all have gathered. `spare` holds SHARE_PARTS for each other work-item.
INLINE void join_teams(const Problem* p, __local float4* spare, float* maximum, float* total, float sums[][VALUE_WIDTH / 4]) {
  const uint item = get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item >= TEAM_SIZE) {
    __local float4* to = spare + (item - TEAM_SIZE) * SHARE_PARTS;
    to[0] = (float4)(maximum[0], maximum[1], total[0], total[1]);
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 2) {
      to[1 + c / 2] = (float4)(sums[0][c], sums[1][c], sums[0][c + 1], sums[1][c + 1]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item >= TEAM_SIZE) return;
  UNROLL for (int team = 1; team < KEY_TEAMS; ++team) {
    __local const float4* from = spare + ((team - 1) * TEAM_SIZE + item) * SHARE_PARTS;
    const float4 head = from[0];
    float own[2], theirs[2];
    UNROLL for (int i = 0; i < 2; ++i) {
      const float other = i == 0 ? head.x : head.y, highest = fmax(maximum[i], other);
      own[i] = quick_exp2((maximum[i] - origin_of(highest)) * TO_BASE_TWO);
      theirs[i] = quick_exp2((other - origin_of(highest)) * TO_BASE_TWO);
      maximum[i] = highest;
      total[i] = total[i] * own[i] + (i == 0 ? head.z : head.w) * theirs[i];
    }
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 2) {
      const float4 part = from[1 + c / 2];
      UNROLL for (int i = 0; i < 2; ++i) {
        sums[i][c] = sums[i][c] * own[i] + (i == 0 ? part.x : part.y) * theirs[i];
        sums[i][c + 1] = sums[i][c + 1] * own[i] + (i == 0 ? part.z : part.w) * theirs[i];
      }
    }
  }
}
#endif

ATTENTION_KERNEL {
  OPEN_OPERANDS();
  __local uint4 queries[CHUNKS_OF(QUERIES, KEY_WIDTH)] __attribute__((aligned(ALIGNMENT)));
  __local uint4 keys[STAGES][CHUNKS_OF(KEYS, KEY_WIDTH)] __attribute__((aligned(ALIGNMENT)));
  __local uint4 values[STAGES][CHUNKS_OF(KEYS, VALUE_WIDTH)] __attribute__((aligned(ALIGNMENT)));
  const Problem* p = &problem;
  AWAIT_WITH_KEYS_COMING();
  const Place place = find_place(p, starts, fault);
  const uint lane = get_local_id(0) % 32, warp_row = (uint)get_local_id(0) % TEAM_SIZE / 32 * 16;
  // The first work-item of the warps that work together.
  const uint leader = same_in_warp((uint)get_local_id(0) / (32 * WARPS_TOGETHER)) * (32 * WARPS_TOGETHER);
  const int team_key = KEY_TEAMS > 1 ? leader / TEAM_SIZE * TEAM_KEYS : 0, leader_row = leader % TEAM_SIZE / 2;
  const int first_query = place.query + warp_row;

  stage(p, queries, QUERIES, KEY_WIDTH, q + place.q, true, 0, place.query, p->queries, p->key_width);
  END_COPY_GROUP();
  UNROLL for (int turn = 0; turn < STAGES - 1; ++turn)
    stage_keys(p, &place, keys[turn], values[turn], k, v, place.first_key + turn * KEYS);
  const Query owned[2] = {find_query(p, &place, first_query + lane / 4),
                          find_query(p, &place, first_query + 8 + lane / 4)};
  AWAIT_COPY_GROUPS(STAGES - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  HOLD_QUERIES(held, queries, leader_row, lane);

  float maximum[2] = {-INFINITY, -INFINITY}, total[2] = {0.0f, 0.0f};
  float sums[2][VALUE_WIDTH / 4];
  UNROLL for (int c = 0; c < VALUE_WIDTH / 4; ++c) sums[0][c] = sums[1][c] = 0.0f;
  for (int first = place.first_key, turn = 0, spare = STAGES - 1; first < place.end_key;
       first += KEYS, spare = turn, turn = turn == STAGES - 1 ? 0 : turn + 1) {
    AWAIT_COPY_GROUPS(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage_keys(p, &place, keys[spare], values[spare], k, v, first + (STAGES - 1) * KEYS);
    const int first_key = first + team_key;
    if (place.query + leader_row >= p->queries || first_key >= place.end_key) continue;

    float scores[2][TEAM_KEYS / 4];
    score(held, keys[turn], team_key, lane, scores);
    UNROLL for (int i = 0; i < 2; ++i) {
      UNROLL for (int j = 0; NATURAL && j < TEAM_KEYS / 4; ++j)
        scores[i][j] = score_of(p, mask, owned[i], first_key + column_of(lane, j), scores[i][j]);
      if (first_key + TEAM_KEYS > owned[i].end_key || (GROUPED && first_key < owned[i].first_key)) {
        UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) {
          if (!sees(owned[i], first_key + column_of(lane, j))) scores[i][j] = -INFINITY;
        }
      }
    }
    uint4 weights[TEAM_KEYS / 16];
    float added[2];
    // A decoder's rows are mended from their true maximum.
    if (GROUPED || !weigh_as_before(p, scores, maximum, weights, added))
      weigh_anew(p, scores, maximum, total, sums, weights, added);
    total[0] += added[0], total[1] += added[1];
    add_values(weights, values[turn], team_key, lane, sums);
  }
  AWAIT_COPY_GROUPS(0);
#if KEY_TEAMS > 1
  join_teams(p, (__local float4*)values, maximum, total, sums);
  if (team_key > 0) return;
#endif

  int weightless_rows = 0, spoilt_rows = 0;
  UNROLL for (int i = 0; i < 2; ++i) {
    total[i] += from_lane_xor(total[i], 1);
    total[i] += from_lane_xor(total[i], 2);
    const int query = first_query + i * 8 + lane / 4;
    float all = 0.0f;
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; ++c) all += sums[i][c];
    spoilt_rows |= (needs_mending(total[i], all) && query < p->queries) << i;
    if (IS_SPLIT(p)) {
      __global float* to = share_of(p, shares, owned[i], place.split);
      if (query < p->queries && lane % 4 == 0) *(__global float2*)to = (float2)(maximum[i], total[i]);
      UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 2) {
        const int channel = column_of(lane, c);
        if (query < p->queries && channel < p->value_width)
          *(__global float2*)(to + SHARE_HEAD + channel) = (float2)(sums[i][c], sums[i][c + 1]);
      }
      continue;
    }
    const float factor = normaliser(p, sinks, owned[i], maximum[i], total[i]);
    __global Y_T* to = y + owned[i].row * p->value_width;
    const bool weightless = is_weightless(p, total[i]) && query < p->queries;
    weightless_rows |= weightless << i;
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 2) {
      const int channel = column_of(lane, c);
      if (query >= p->queries || channel >= p->value_width || weightless) continue;
      const float2 pair = (float2)(sums[i][c], sums[i][c + 1]) * factor;
      if (sizeof(Y_T) == 2) {
        *(__global uint*)(to + channel) = pack_halves(pair.x, pair.y);
      } else {
        *(__global float2*)(to + channel) = pair;
      }
    }
  }
  // Rare, so it stays out of the loops above, and rolled up.
#pragma unroll 1
  for (int pair = 0; weightless_rows != 0 && pair < VALUE_WIDTH / 4; ++pair) {
    const int i = pair % 2;
    const Query query = find_query(p, &place, first_query + i * 8 + lane / 4);
    if (weightless_rows >> i & 1) store_weightless(p, v + place.v, y, query, column_of(lane, pair - i), 2);
  }
#pragma unroll 1
  for (int cell = 0; spoilt_rows != 0 && cell < VALUE_WIDTH / 2; ++cell) {
    const int i = cell % 2, number = first_query + i * 8 + lane / 4;
    if ((spoilt_rows >> i & 1) == 0) continue;
    const float highest = i == 0 ? maximum[0] : maximum[1];
    const float factor = normaliser(p, sinks, find_query(p, &place, number), highest, i == 0 ? total[0] : total[1]);
    mend(p, &place, q, k, v, mask, shares, y, number, column_of(lane, cell / 2), highest, factor);
  }
}
