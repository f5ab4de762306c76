// Attention on tensor cores, for half q, k and v whose channels are dense, aligned runs of eight.
// A warp owns 16 queries. Its scores come out of one mma in the layout that the next takes as input,
// so they stay in registers. Sums and the softmax are fp32.
//
// Where there are too few queries to fill the device, KEY_TEAMS warps share each round's keys.

#define TEAM_SIZE (QUERIES * 2)
#define GROUP_SIZE (TEAM_SIZE * KEY_TEAMS)
#define TEAM_KEYS (KEYS / KEY_TEAMS)
// In 16-byte chunks. Odd pitches spread neighbouring rows over the banks.
#define KEY_PITCH (KEY_WIDTH / 8 + 1)
#define VALUE_PITCH (VALUE_WIDTH / 8 + 1)

// Copies `rows` positions of a head from `first` on, with zeros for what the tensor does not have.
INLINE void stage(const Problem* p, __local uint4* to, uint pitch, uint rows, __global const f16* from,
                  bool queries, int stride, int first, int positions, int width) {
  const uint chunks = pitch - 1;
  UNROLL for (uint turn = 0; turn < (rows * chunks + GROUP_SIZE - 1) / GROUP_SIZE; ++turn) {
    const uint index = turn * GROUP_SIZE + (uint)get_local_id(0);
    const int row = index / chunks, chunk = index % chunks;
    if (rows * chunks % GROUP_SIZE != 0 && row >= rows) break;
    const int offset = queries ? query_offset(p, first + row) : (first + row) * stride;
    start_copy(to + row * pitch + chunk, from + (offset + chunk * 8),
               (first + row < positions) & (chunk * 8 < width));
  }
}

INLINE void stage_keys(const Problem* p, const Place* place, __local uint4* keys, __local uint4* values,
                       __global const f16* k, __global const f16* v, int first) {
  stage(p, keys, KEY_PITCH, KEYS, k + place->k, false, p->k_strides.y, first, place->end_key, p->key_width);
  stage(p, values, VALUE_PITCH, KEYS, v + place->v, false, p->v_strides.y, first, place->end_key,
        p->value_width);
  END_COPY_GROUP();
}

INLINE void score(const uint4* queries, __local const uint4* keys, uint lane, float scores[][TEAM_KEYS / 4]) {
  const uint start = LOCAL_ADDRESS(keys + (lane % 8 + lane / 16 * 8) * KEY_PITCH + lane / 8 % 2);
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) scores[0][j] = scores[1][j] = 0.0f;
  UNROLL for (int step = 0; step < KEY_WIDTH / 16; ++step) {
    UNROLL for (int j = 0; j < TEAM_KEYS / 4; j += 4) {
      const uint4 b = load_matrices(start + (j * 4 * KEY_PITCH + step * 2) * 16);
      MMA(MMA_HALF, scores[0] + j, scores[1] + j, queries[step], b.lo);
      MMA(MMA_HALF, scores[0] + j + 2, scores[1] + j + 2, queries[step], b.hi);
    }
  }
}

INLINE void add_values(float weights[][TEAM_KEYS / 4], __local const uint4* values, uint lane,
                       float sums[][VALUE_WIDTH / 4]) {
  const uint start = LOCAL_ADDRESS(values + lane % 16 * VALUE_PITCH + lane / 16);
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; j += 4) {
    const float *upper = weights[0] + j, *lower = weights[1] + j;
    const uint4 a = (uint4)(pack_halves(upper[0], upper[1]), pack_halves(lower[0], lower[1]),
                            pack_halves(upper[2], upper[3]), pack_halves(lower[2], lower[3]));
    UNROLL for (int c = 0; c < VALUE_WIDTH / 4; c += 4) {
      const uint4 b = load_matrices_transposed(start + (j * 4 * VALUE_PITCH + c / 2) * 16);
      MMA(MMA_HALF, sums[0] + c, sums[1] + c, a, b.lo);
      MMA(MMA_HALF, sums[0] + c + 2, sums[1] + c + 2, a, b.hi);
    }
  }
}

// The column of a lane's `j`th sum in a row.
INLINE int column_of(uint lane, int j) { return j / 2 * 8 + lane % 4 * 2 + j % 2; }

// Scores are exponents of two from the start, unless there is a mask: it may hold the lowest float, which must
// be subtracted before anything multiplies it. Either way the maximum itself is subtracted, with no rounding.
// A cap and a sink are natural exponents too.
#define NATURAL (MASKED || GROUPED)
#define TO_BASE_TWO (NATURAL ? M_LOG2E_F : 1.0f)

// Turns one row's scores into weights, and rescales what the row has gathered so far.
INLINE void weigh(float* scores, float* maximum, float* total, float* sums) {
  float highest = *maximum;
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) highest = fmax(highest, scores[j]);
  highest = fmax(highest, from_lane_xor(highest, 1));
  highest = fmax(highest, from_lane_xor(highest, 2));
  const float origin = origin_of(highest), shrink = quick_exp2((*maximum - origin) * TO_BASE_TWO);
  *maximum = highest;
  *total *= shrink;
  UNROLL for (int c = 0; c < VALUE_WIDTH / 4; ++c) sums[c] *= shrink;
  UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) {
    scores[j] = quick_exp2((scores[j] - origin) * TO_BASE_TWO);
    *total += scores[j];
  }
}

#if KEY_TEAMS > 1
#define SHARE_PARTS (VALUE_WIDTH / 8 + 1)

// Leaves the first team with what all have gathered. `spare` holds SHARE_PARTS for each other work-item.
INLINE void join_teams(__local float4* spare, float* maximum, float* total, float sums[][VALUE_WIDTH / 4]) {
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
  __local uint4 queries[QUERIES * KEY_PITCH], keys[2][KEYS * KEY_PITCH], values[2][KEYS * VALUE_PITCH];
  const Problem* p = &problem;
  AWAIT_WITH_KEYS_COMING();
  const Place place = find_place(p, starts, fault);
  const uint lane = get_local_id(0) % 32, warp_row = (uint)get_local_id(0) % TEAM_SIZE / 32 * 16;
  const int team_key = KEY_TEAMS > 1 ? (uint)get_local_id(0) / TEAM_SIZE * TEAM_KEYS : 0;
  const int first_query = place.query + warp_row;

  stage(p, queries, KEY_PITCH, QUERIES, q + place.q, true, 0, place.query, p->queries, p->key_width);
  END_COPY_GROUP();
  stage_keys(p, &place, keys[0], values[0], k, v, place.first_key);
  const Query owned[2] = {find_query(p, &place, first_query + lane / 4),
                          find_query(p, &place, first_query + 8 + lane / 4)};
  AWAIT_COPY_GROUPS(1);
  barrier(CLK_LOCAL_MEM_FENCE);
  uint4 held[KEY_WIDTH / 16];
  UNROLL for (int step = 0; step < KEY_WIDTH / 16; ++step) {
    held[step] =
        load_matrices(LOCAL_ADDRESS(queries + (warp_row + lane % 16) * KEY_PITCH + step * 2 + lane / 16));
  }

  float maximum[2] = {-INFINITY, -INFINITY}, total[2] = {0.0f, 0.0f};
  float sums[2][VALUE_WIDTH / 4];
  UNROLL for (int c = 0; c < VALUE_WIDTH / 4; ++c) sums[0][c] = sums[1][c] = 0.0f;
  for (int first = place.first_key, turn = 0; first < place.end_key; first += KEYS, turn ^= 1) {
    AWAIT_COPY_GROUPS(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first + KEYS < place.end_key) stage_keys(p, &place, keys[turn ^ 1], values[turn ^ 1], k, v, first + KEYS);
    const int first_key = first + team_key;
    if (first_query >= p->queries || first_key >= place.end_key) continue;

    float scores[2][TEAM_KEYS / 4];
    score(held, keys[turn] + team_key * KEY_PITCH, lane, scores);
    UNROLL for (int i = 0; i < 2; ++i) {
      UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) {
        const int key = first_key + column_of(lane, j);
        scores[i][j] = NATURAL ? score_of(p, mask, owned[i], key, scores[i][j])
                               : scores[i][j] * (p->scale * M_LOG2E_F);
      }
      if (first_key + TEAM_KEYS > owned[i].end_key || (GROUPED && first_key < owned[i].first_key)) {
        UNROLL for (int j = 0; j < TEAM_KEYS / 4; ++j) {
          if (!sees(owned[i], first_key + column_of(lane, j))) scores[i][j] = -INFINITY;
        }
      }
      weigh(scores[i], maximum + i, total + i, sums[i]);
    }
    add_values(scores, values[turn] + team_key * VALUE_PITCH, lane, sums);
  }
  AWAIT_COPY_GROUPS(0);
#if KEY_TEAMS > 1
  join_teams((__local float4*)values, maximum, total, sums);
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
