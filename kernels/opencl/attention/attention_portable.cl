// Attention in OpenCL 1.2. Eight work-items share each query: they divide its keys, and then its
// output channels. The host also defines ITEM_QUERIES, ALIGNED if all channels are dense, aligned
// runs of four, and COMPACT if the values must take the place of the keys in local memory.

#define ACROSS 8
#define DOWN (QUERIES / ITEM_QUERIES)
#define GROUP_SIZE (DOWN * ACROSS)
#define ITEM_KEYS (KEYS / ACROSS)
#define ITEM_QUADS (VALUE_WIDTH / 4 / ACROSS)
// In float4s. Odd pitches spread neighbouring rows over the banks.
#define KEY_PITCH (KEY_WIDTH / 4 + 1)
#define VALUE_PITCH (VALUE_WIDTH / 4)
#define WEIGHT_PITCH (KEYS / 4 + 1)

#if ALIGNED
#define READ_QUAD(T, from, channel, stride, width) LOAD4(T, from, channel)
#else
#define READ_ONE(T, from, channel, stride, width) \
  ((channel) < (width) ? LOAD(T, from, (channel) * (stride)) : 0.0f)
#define READ_QUAD(T, from, c, stride, width)                                             \
  (float4)(READ_ONE(T, from, c, stride, width), READ_ONE(T, from, c + 1, stride, width), \
           READ_ONE(T, from, c + 2, stride, width), READ_ONE(T, from, c + 3, stride, width))
#endif

#define KEY_OFFSET(p, key) ((key) * p->k_strides.y)
#define VALUE_OFFSET(p, key) ((key) * p->v_strides.y)

// Only NVIDIA's GPUs have the registers for unrolling these loops. Intel's compiler unrolls any whose count it
// knows, whatever it is told.
#if HAS_PTX
#define FOR_TURNS(count) UNROLL for (uint turn = 0; turn < ((count) + GROUP_SIZE - 1) / GROUP_SIZE; ++turn)
#define SELDOM_QUADS ITEM_QUADS
#else
#define FOR_TURNS(count) \
  _Pragma("unroll 1") for (uint turn = 0; turn * GROUP_SIZE + (uint)get_local_id(0) < (count); ++turn)
#define SELDOM_QUADS ((p->value_width + 4 * ACROSS - 1) / (4 * ACROSS))
#endif

// Copies `rows` positions of a head from `first` on, with zeros for what the tensor does not have.
#define STAGE(T, to, pitch, rows, quads, from, offset, strides, first, positions, width)      \
  FOR_TURNS(rows * (quads)) {                                                                 \
    const uint index = turn * GROUP_SIZE + (uint)get_local_id(0);                             \
    const int row = index / (quads), channel = index % (quads)*4;                             \
    float4 four = 0.0f;                                                                       \
    if (first + row < positions && channel < width) {                                         \
      four = READ_QUAD(T, from + offset(p, first + row), channel, strides.w, width);          \
    }                                                                                         \
    if (rows * (quads) % GROUP_SIZE == 0 || row < rows) to[row * pitch + channel / 4] = four; \
  }

#define STAGE_VALUES()                                                                                 \
  STAGE(V_T, values, VALUE_PITCH, KEYS, VALUE_WIDTH / 4, v + place.v, VALUE_OFFSET, p->v_strides, first, \
        place.end_key, p->value_width)

INLINE void score(__local const float4* queries, __local const float4* keys, float scores[][ITEM_KEYS]) {
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    UNROLL for (int j = 0; j < ITEM_KEYS; ++j) scores[i][j] = 0.0f;
  }
#if HAS_PTX
#pragma unroll 4
#else
#pragma unroll 1
#endif
  for (int four = 0; four < KEY_WIDTH / 4; ++four) {
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const float4 a = queries[i * DOWN * KEY_PITCH + four];
      UNROLL for (int j = 0; j < ITEM_KEYS; ++j) {
        const float4 b = keys[j * ACROSS * KEY_PITCH + four];
        scores[i][j] = mad(a.w, b.w, mad(a.z, b.z, mad(a.y, b.y, mad(a.x, b.x, scores[i][j]))));
      }
    }
  }
}

INLINE void add_values(__local const float4* weights, __local const float4* values,
                       float4 sums[][ITEM_QUADS]) {
#if HAS_PTX
#pragma unroll 2
  for (int key = 0; key < KEYS; key += 4) {
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const float4 w = weights[i * DOWN * WEIGHT_PITCH + key / 4];
      UNROLL for (int j = 0; j < ITEM_QUADS; ++j) {
        __local const float4* v = values + key * VALUE_PITCH + j * ACROSS;
        sums[i][j] = mad((float4)(w.y), v[VALUE_PITCH], mad((float4)(w.x), v[0], sums[i][j]));
        sums[i][j] =
            mad((float4)(w.w), v[3 * VALUE_PITCH], mad((float4)(w.z), v[2 * VALUE_PITCH], sums[i][j]));
      }
    }
  }
#else
#pragma unroll 1
  for (int key = 0; key < KEYS; ++key) {
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const float4 w = ((__local const float*)(weights + i * DOWN * WEIGHT_PITCH))[key];
      UNROLL for (int j = 0; j < ITEM_QUADS; ++j)
        sums[i][j] = mad(w, values[key * VALUE_PITCH + j * ACROSS], sums[i][j]);
    }
  }
#endif
}

ATTENTION_KERNEL {
  OPEN_OPERANDS();
#ifdef COMPACT
  __local float4 queries[QUERIES * KEY_PITCH], keys[KEYS * (KEY_PITCH > VALUE_PITCH ? KEY_PITCH : VALUE_PITCH)];
  __local float4* const values = keys;
#else
  __local float4 queries[QUERIES * KEY_PITCH], keys[KEYS * KEY_PITCH], values[KEYS * VALUE_PITCH];
#endif
  __local float4 weights[QUERIES * WEIGHT_PITCH];
  __local float4 exchange[QUERIES][ACROSS / 4];
  const Problem* p = &problem;
  AWAIT_WITH_KEYS_COMING();
  const Place place = find_place(p, starts, fault);
  const uint item = get_local_id(0);
  // Down in pairs and then across, so that neighbours share what they read of both operands.
  const int down = item % 2 + item / (2 * ACROSS) * 2, across = item / 2 % ACROSS;

  float maximum[ITEM_QUERIES], total[ITEM_QUERIES];
  float4 sums[ITEM_QUERIES][ITEM_QUADS];
  Query owned[ITEM_QUERIES];
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    owned[i] = find_query(p, &place, place.query + down + i * DOWN);
    maximum[i] = -INFINITY, total[i] = 0.0f;
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] = 0.0f;
  }
  STAGE(Q_T, queries, KEY_PITCH, QUERIES, KEY_WIDTH / 4, q + place.q, query_offset, p->q_strides, place.query,
        p->queries, p->key_width)

  for (int first = place.first_key; first < place.end_key; first += KEYS) {
    STAGE(K_T, keys, KEY_PITCH, KEYS, KEY_WIDTH / 4, k + place.k, KEY_OFFSET, p->k_strides, first,
          place.end_key, p->key_width)
#ifndef COMPACT
    STAGE_VALUES()
#endif
    barrier(CLK_LOCAL_MEM_FENCE);

    float scores[ITEM_QUERIES][ITEM_KEYS];
    score(queries + down * KEY_PITCH, keys + across * KEY_PITCH, scores);
    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      float highest = maximum[i];
      UNROLL for (int j = 0; j < ITEM_KEYS; ++j) {
        const int key = first + across + j * ACROSS;
        const float masked = score_of(p, mask, owned[i], key, scores[i][j]);
        scores[i][j] = sees(owned[i], key) ? masked : -INFINITY;
        highest = fmax(highest, scores[i][j]);
      }
      ((__local float*)exchange[down + i * DOWN])[across] = highest;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#ifdef COMPACT
    STAGE_VALUES()
#endif

    UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
      const int row = down + i * DOWN;
      const float4 four = fmax(exchange[row][0], exchange[row][1]);
      const float highest = fmax(fmax(four.x, four.y), fmax(four.z, four.w));
      const float origin = origin_of(highest), shrink = EXP(maximum[i] - origin);
      maximum[i] = highest;
      total[i] *= shrink;
      UNROLL for (int j = 0; j < ITEM_QUADS; ++j) sums[i][j] *= shrink;
      UNROLL for (int j = 0; j < ITEM_KEYS; ++j) {
        const float weight = EXP(scores[i][j] - origin);
        total[i] += weight;
        ((__local float*)(weights + row * WEIGHT_PITCH))[across + j * ACROSS] = weight;
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    add_values(weights + down * WEIGHT_PITCH, values + across, sums);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i)((__local float*)exchange[down + i * DOWN])[across] = total[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < ITEM_QUERIES; ++i) {
    const int row = down + i * DOWN, query = place.query + row;
    const float4 four = exchange[row][0] + exchange[row][1];
    const float row_total = four.x + four.y + four.z + four.w;
    if (query >= p->queries) continue;
    const float factor = normaliser(p, sinks, owned[i], maximum[i], row_total);
    __global float* share = share_of(p, shares, owned[i], place.split);
    if (IS_SPLIT(p) && across == 0) share[0] = maximum[i], share[1] = row_total;
    float4 all = 0.0f;
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) all += sums[i][j];
    if (needs_mending(row_total, all.x + all.y + all.z + all.w)) {
      for (int j = 0; j < 4 * SELDOM_QUADS; ++j) {
        mend(p, &place, q, k, v, mask, shares, y, query, (across + j / 4 * ACROSS) * 4 + j % 4, maximum[i], factor);
      }
      continue;
    }
    if (IS_SPLIT(p)) {
      UNROLL for (int j = 0; j < ITEM_QUADS; ++j) {
        const int channel = (across + j * ACROSS) * 4;
        if (channel < p->value_width) STORE4(f32, share, SHARE_HEAD + channel, sums[i][j]);
      }
      continue;
    }
    if (is_weightless(p, row_total)) {
      for (int j = 0; j < SELDOM_QUADS; ++j) store_weightless(p, v + place.v, y, owned[i], (across + j * ACROSS) * 4, 4);
      continue;
    }
    UNROLL for (int j = 0; j < ITEM_QUADS; ++j) {
      const int channel = (across + j * ACROSS) * 4, left = p->value_width - channel;
      if (left <= 0) continue;
      __global Y_T* to = y + (owned[i].row * p->value_width + channel);
      const float4 result = sums[i][j] * factor;
#if ALIGNED
      STORE4(Y_T, to, 0, result);
#else
      STORE(Y_T, to, 0, result.x);
      if (left > 1) STORE(Y_T, to, 1, result.y);
      if (left > 2) STORE(Y_T, to, 2, result.z);
      if (left > 3) STORE(Y_T, to, 3, result.w);
#endif
    }
  }
}
