// The core of token_share.cl for 4-bit codes. A turn is a step of two blocks, which are the upper and the lower rows
// of an MMA: neighbours, or one of each matrix. A step's turns follow each other, so a warp needs only a few steps of
// the vector, and keeps those in registers. Each chunk of a step is a column, since it has a scale of its own.
//
// The host defines BLOCK_SHIFT, which leads from a chunk to its scale.

#define STEP_DEPTH (8 * CHUNK)
#define MOST_STEPS (CAPACITY / (WARPS * STEP_DEPTH) + 1)  // of a warp
#define HAS_ZERO_POINTS (DECODING == DECODE_PACKED_ZERO)

// A lane fetches the words that hold the terms of its own sums: row lane / 4, chunk 2 * (lane % 4) and the next.
#define SCALE_WORDS (sizeof(SCALE_T) == 4 && BLOCK_SHIFT == 0 ? 2 : 1)
typedef struct {
  uint4 codes[128];
  uint scales[32][2][SCALE_WORDS];
#if HAS_ZERO_POINTS
  uint zero_points[32][2];
#endif
} Slot;

typedef struct {
  Slot rings[WARPS][RING];
  float partials[WARPS][MOST_BLOCKS * 8];
  float squares[WARPS];
} Room;

INLINE int end_turn(const Problem* p, int first) { return min(first + (int)p->warp_turns.x, p->turns); }
INLINE uint scale_block(uint step, uint lane) { return (step * 8 + lane % 4 * 2) >> BLOCK_SHIFT; }

// What lies outside the matrix becomes zeros.
INLINE void fetch(const Problem* p, const Share* share, uint turn, uint lane, __local Slot* slot) {
  const uint pair = peel(&turn, p->inner_turns), chunk = turn * 8 + lane % 8, block = scale_block(turn, lane);
  UNROLL for (int side = 0; side < 2; ++side) {
    const Matrix matrix = GATED && side == 1 ? share->second : share->first;
    const uint top = share->first_row + (GATED ? pair * 8 : pair * 16 + side * 8);
    const bool has_rows = top < matrix.rows, has_terms = has_rows & (block < p->sizes.blocks);
    UNROLL for (int half_block = 0; half_block < 2; ++half_block) {
      const uint row = half_block * 4 + lane / 8;
      start_weight_copy(slot->codes + (side * 8 + half_block * 4) * 8, lane / 8 * 8 + (lane % 8 ^ row),
                 matrix.chunks + ((top + row) * p->sizes.row_chunks + chunk), has_rows & (chunk < p->sizes.row_chunks));
    }
    const uint scale = (top + lane / 4) * p->sizes.blocks + block;
    START_SHORT_COPY(slot->scales[lane][side], (__global const uint*)matrix.scales + scale / (4 / (uint)sizeof(SCALE_T)),
                     4 * SCALE_WORDS, has_terms);
#if HAS_ZERO_POINTS
    const uint byte = (top + lane / 4) * p->sizes.zero_point_bytes + block / 2;
    START_SHORT_COPY(slot->zero_points[lane] + side, (__global const uint*)matrix.decoding + byte / 4, 4, has_terms);
#endif
  }
}

INLINE void start_streaming(const Problem* p, const Share* share, uint warp, uint lane, __local Room* room) {
  const int first = warp * p->warp_turns.x, end = end_turn(p, first);
#pragma unroll 1
  for (int slot = 0; slot < RING; ++slot) {
    if (first + slot < end) fetch(p, share, first + slot, lane, room->rings[warp] + slot);
    END_COPY_GROUP();
  }
#pragma unroll 1
  for (int place = lane; place < p->inner_turns.x * 16; place += 32) room->partials[warp][place] = 0.0f;
}

// A lane's eight numbers of a step of the vector, and what the products with them are to be multiplied by.
typedef struct {
  uint4 halves;
  float unit;
} Part;

// Masked codes are subnormal halves: the low ones of their bytes in units of 2^-24, and the high ones in 2^-20. So the
// numbers for the high ones are a sixteenth, which costs no precision once the step is at the top of half's range.
INLINE Part to_part(float8 v) {
  const float4 four = fmax(fabs(v.lo), fabs(v.hi));
  uint largest;
  const float own = fmax(fmax(four.x, four.y), fmax(four.z, four.w));
  asm volatile("redux.sync.max.u32 %0, %1, -1;" : "=r"(largest) : "r"(as_uint(own)));
  const uint exponent = clamp(largest >> 23, 20u, 244u) << 23;
  const float factor = as_float(((254u + 14) << 23) - exponent);
  return (Part){pack_eight((float8)(v.s0426 * factor, v.s1537 * (factor / 16))), as_float(exponent + (10 << 23))};
}

// For the words of the upper and the lower row.
INLINE float4 multiply_words(uint2 words, uint4 halves) {
  const uint4 a = (uint4)(words, words >> 8), low = a & 0x000f000f, high = a & 0x00f000f0;
  float sums[4] = {0.0f};
  MMA(MMA_HALF, sums, sums + 2, low, halves.lo);
  MMA(MMA_HALF, sums, sums + 2, high, halves.hi);
  return (float4)(sums[0], sums[1], sums[2], sums[3]);
}

// A lane's two chunks of the upper row, and of the lower. Every chunk meets all columns, of which only its own counts.
INLINE float4 multiply_codes(__local const Slot* slot, uint lane, uint4 halves) {
  float4 own = 0.0f;
  UNROLL for (uint i = 0; i < 4; ++i) {
    const uint4 words = load_matrices(LOCAL_ADDRESS(slot->codes + lane % 16 * 8 + ((2 * i + lane / 16) ^ lane % 8)));
    const float4 even = multiply_words(words.lo, halves), odd = multiply_words(words.hi, halves);
    if (i == 0 || lane % 4 == i) own = (float4)(even.x, odd.y, even.z, odd.w);
  }
  return own;
}

// `totals` are the products with codes of one. Blocks of rows start on whole words, so only the lane's row in its
// block decides where its terms are in theirs.
INLINE float scaled(const Problem* p, __local const Slot* slot, uint step, uint lane, int side, float2 products,
                    float2 totals) {
  const uint block = scale_block(step, lane);
  float sum = 0.0f;
  UNROLL for (int i = 0; i < 2; ++i) {
    const uint own = BLOCK_SHIFT == 0 ? i : 0;
    Terms terms = {slot->scales[lane][side][own % SCALE_WORDS], 0};
    if (sizeof(SCALE_T) == 2) terms.scale >>= (BLOCK_SHIFT == 0 ? own : (lane / 4 * p->sizes.blocks + block) % 2) * 16;
#if HAS_ZERO_POINTS
    terms.zero_point = slot->zero_points[lane][side] >> (lane / 4 * p->sizes.zero_point_bytes + block / 2) % 4 * 8;
#endif
    sum += (i == 0 ? products.x - zero_point_of(terms, block) * totals.x
                   : products.y - zero_point_of(terms, block + own) * totals.y) * scale_of(terms);
  }
  return sum;
}

INLINE void multiply_share(const Problem* p, const Share* share, uint warp, uint lane, __global const X_T* x,
                           __global const GAIN_T* gains, __local Room* room) {
  const int first = warp * p->warp_turns.x, end = end_turn(p, first), pairs = p->inner_turns.x, depth = p->sizes.depth;
  uint step = first;
  int pair = peel(&step, p->inner_turns);
  float8 numbers[MOST_STEPS], factors[MOST_STEPS];
  UNROLL for (int i = 0; i < MOST_STEPS; ++i) {
    const int at = min((int)((step + i) * STEP_DEPTH + lane * 8), depth - 8);
    numbers[i] = LOAD8(X_T, x, at), factors[i] = NORMED ? LOAD8(GAIN_T, gains, at) : (float8)(1.0f);
  }
  Part parts[MOST_STEPS];
  float squares = 0.0f;
  UNROLL for (int i = 0; i < MOST_STEPS; ++i) {
    const bool exists = (step + i) * STEP_DEPTH + lane * 8 < depth;
    const int start = (step + i) * pairs;
    // The warp that starts a step counts it.
    if (NORMED && exists && start >= first && start < end)
      squares += dot(numbers[i].lo, numbers[i].lo) + dot(numbers[i].hi, numbers[i].hi);
    parts[i] = to_part(exists ? numbers[i] * factors[i] : (float8)(0.0f));
  }
  if (NORMED) room->squares[warp] = sum_in_warp(squares);

  int place = 0;
#pragma unroll 1
  for (int turn = first; turn < end; ++step, pair = 0) {
    const float2 totals = multiply_words((uint2)(0x11111111), parts[0].halves).lo;
#pragma unroll 1
    for (; pair < pairs && turn < end; ++pair, ++turn) {
      __local Slot* slot = room->rings[warp] + place;
      __local float* partial = room->partials[warp] + pair * 16 + lane % 2 * 8 + lane / 4;
      AWAIT_COPY_GROUPS(RING - 1);
      SYNCHRONISE_WARP();
      const float before = *partial;
      const float4 products = multiply_codes(slot, lane, parts[0].halves);
      const float upper = scaled(p, slot, step, lane, 0, products.lo, totals);
      const float lower = scaled(p, slot, step, lane, 1, products.hi, totals);
      SYNCHRONISE_WARP();
      float sum = (lane % 2 == 0 ? upper : lower) + from_lane_xor(lane % 2 == 0 ? lower : upper, 1);
      sum += from_lane_xor(sum, 2);
      if (turn + RING < end) fetch(p, share, turn + RING, lane, slot);
      END_COPY_GROUP();
      *partial = before + sum * parts[0].unit;
      place = place == RING - 1 ? 0 : place + 1;
    }
    UNROLL for (int i = 1; i < MOST_STEPS; ++i) parts[i - 1] = parts[i];
  }
}

INLINE float row_sum(const Problem* p, __local const Room* room, int block, int row) {
  float sum = 0.0f;
  UNROLL for (int i = 0; i < WARPS; ++i) sum += room->partials[i][block * 8 + row];
  return NORMED ? sum * norm_factor(p, room->squares) : sum;
}
