// The core of token_share.cl for 4-bit codes. A turn has two blocks, which are the upper and the lower rows of an MMA:
// neighbours, or one of each matrix.
//
// Codes become bytes in fewer instructions than they become halves, so the MMA is one of integers. Each chunk of the
// vector is rounded to 16-bit multiples of its own unit, which loses less than rounding it to half would. Its high
// and its low bytes are two columns. A lane takes chunk 2 * (lane % 4) and the next, and a chunk's columns are zero
// where they meet the codes of other lanes. So each lane gets the sums of its own chunks, and can scale them.
//
// The host defines BLOCK_SHIFT, which leads from a chunk to its scale. TERM_ROWS is 8.

#define HAS_ZERO_POINTS (DECODING == DECODE_PACKED_ZERO)
#define STEP_BLOCKS ((7 >> BLOCK_SHIFT) + 1)
#define BLOCK_PIECES ((uint)sizeof(SCALE_T) / 2)  // of 16 bytes, that hold the scales of eight rows

typedef struct __attribute__((aligned(128))) {
  uint4 codes[128];
  SCALE_T scales[2][STEP_BLOCKS][8];
#if HAS_ZERO_POINTS
  uchar zero_points[2][(STEP_BLOCKS + 1) / 2][8];
#endif
} Slot;

typedef struct {
  Slot rings[WARPS][RING];
  uint4 vector[CAPACITY / 8];  // by step, and then as column_place has it
  float units[CAPACITY / CHUNK];
  float partials[PARTIALS];
  float squares[WARPS];
} Room;

// Past the matrix, its last rows and chunks stand in. The vector is zero there, or the result is not stored.
INLINE uint top_row(const Share* share, uint pair, uint side) {
  return min(share->first_row + (GATED ? pair * 8 : pair * 16 + side * 8), share->first.rows - 8);
}

// Each half of the warp fetches those of one block of rows.
INLINE void fetch_terms(const Problem* p, const Share* share, uint pair, uint step, uint lane, __local Slot* slot) {
  const uint side = lane / 16, piece = lane % 16;
  const uint rows = top_row(share, pair, side) / 8, first = step * 8 >> BLOCK_SHIFT;
  const bool is_second = GATED && side == 1;
  __global const uint4* scales = (__global const uint4*)(is_second ? share->second.scales : share->first.scales);
  const uint block = rows * p->sizes.blocks + min(first + piece / BLOCK_PIECES, (uint)p->sizes.blocks - 1);
  if (piece < STEP_BLOCKS * BLOCK_PIECES) {
    start_weight_copy((__local uint4*)slot->scales, side * STEP_BLOCKS * BLOCK_PIECES + piece,
                      scales + (block * BLOCK_PIECES + piece % BLOCK_PIECES), true);
  }
#if HAS_ZERO_POINTS
  const uint byte = rows * p->sizes.zero_point_bytes + min(first / 2 + piece, (uint)p->sizes.zero_point_bytes - 1);
  START_COPY_IF(piece < (STEP_BLOCKS + 1) / 2, "ca", 8, LOCAL_ADDRESS(slot->zero_points[side][0] + piece * 8),
                (__global const uint2*)(is_second ? share->second.decoding : share->first.decoding) + byte);
#endif
}

INLINE void fetch(const Problem* p, const Share* share, uint turn, uint lane, __local Slot* slot) {
  uint pair = turn;
  const uint step = peel(&pair, p->steps), chunk = min(step * 8 + lane % 8, (uint)p->sizes.row_chunks - 1);
  UNROLL for (int side = 0; side < 2; ++side) {
    __global const uint4* chunks = GATED && side == 1 ? share->second.chunks : share->first.chunks;
    UNROLL for (int half_block = 0; half_block < 2; ++half_block) {
      const uint row = half_block * 4 + lane / 8;
      start_weight_copy(slot->codes + (side * 8 + half_block * 4) * 8, lane ^ row,
                        chunks + ((top_row(share, pair, side) + row) * p->sizes.row_chunks + chunk), true);
    }
  }
  fetch_terms(p, share, pair, step, lane, slot);
}

INLINE void start_streaming(const Problem* p, const Share* share, uint warp, uint lane, __local Room* room) {
  const int first = warp * p->warp_turns.x, end = end_turn(p, share, first);
#pragma unroll 1
  for (int slot = 0; slot < RING; ++slot) {
    if (first + slot < end) {
      KEEP_PACE();
      fetch(p, share, first + slot, lane, room->rings[warp] + slot);
    }
    END_COPY_GROUP();
  }
}

INLINE uint pick_bytes(uint a, uint b, uint places) {
  uint picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(places));
  return picked;
}

INLINE float larger_or_nan(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

// Where in a step a column has the numbers for half of an even or an odd chunk. No two writes meet in a bank.
INLINE uint column_place(uint column, uint odd, uint part) {
  return (odd * 2 + part) * 8 + (column ^ (odd * 4 + part));
}

// Four neighbouring lanes have the numbers of a chunk. The even ones meet the lower halves of the codes' bytes.
INLINE void stage_eight(float8 v, uint step, uint lane, __local Room* room) {
  const float8 size = fabs(v);
  float largest = larger_or_nan(larger_or_nan(larger_or_nan(size.s0, size.s1), larger_or_nan(size.s2, size.s3)),
                                larger_or_nan(larger_or_nan(size.s4, size.s5), larger_or_nan(size.s6, size.s7)));
  UNROLL for (int bit = 1; bit < 4; bit *= 2) largest = larger_or_nan(largest, from_lane_xor(largest, bit));
  // The low byte is signed, so the high one needs room to be rounded up.
  const float power = as_float(max(as_uint(largest * 1.0078125f) & 0x7f800000, 20u << 23));
  const uint8 n = as_uint8(v * as_float(((254u + 14) << 23) - as_uint(power)) + (0x1.8p23f + 128));
  const uint4 pairs = (uint4)(pick_bytes(n.s0, n.s2, 0x5140), pick_bytes(n.s4, n.s6, 0x5140),
                              pick_bytes(n.s1, n.s3, 0x5140), pick_bytes(n.s5, n.s7, 0x5140));
  UNROLL for (int low = 0; low < 2; ++low) {
    const uint places = low ? 0x5410 : 0x7632;
    const uint2 bytes = (uint2)(pick_bytes(pairs.x, pairs.y, places), pick_bytes(pairs.z, pairs.w, places));
    __local uint4* to = room->vector + step * 32 + column_place(lane / 8 * 2 + low, lane / 4 % 2, lane / 2 % 2);
    ((__local uint2*)to)[lane % 2] = low ? bytes ^ 0x80808080 : bytes;
  }
  room->units[step * 8 + lane / 4] = power * 0x1p-18f + largest * 0.0f;  // NaN unless the numbers are finite
}

INLINE int4 add_products(int4 sums, uint4 a, uint2 b) {
  int x = sums.x, y = sums.y, z = sums.z, w = sums.w;
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (int4)(x, y, z, w);
}

// The upper code of each byte, as sixteen times its distance from the middle.
INLINE uint upper_codes(uint word) {
  asm("lop3.b32 %0, %0, 0xf0f0f0f0, 0x80808080, 0x6a;" : "+r"(word));
  return word;
}

// What a lane has of a turn, for its even chunk and for its odd one.
typedef struct {
  uint4 upper[2], lower[2];
  uint columns[2][8];  // they stay zero unless the lane's column is for its own chunks
  float2 units;
  Terms terms[2][2];  // of the upper and of the lower row
} Turn;

INLINE void read_turn(Turn* turn, __local const Slot* slot, __local const Room* room, uint step, uint lane) {
  const uint row = lane / 4;
  UNROLL for (int odd = 0; odd < 2; ++odd) {
    turn->upper[odd] = slot->codes[row * 8 + ((lane % 4 * 2 + odd) ^ row)];
    turn->lower[odd] = slot->codes[64 + row * 8 + ((lane % 4 * 2 + odd) ^ row)];
    UNROLL for (int part = 0; part < 2; ++part) {
      uint* to = turn->columns[odd] + 4 * part;
      asm volatile("{ .reg .pred own; setp.ne.u32 own, %5, 0; @own ld.shared.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                   : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
                   : "r"(LOCAL_ADDRESS(room->vector + step * 32 + column_place(row, odd, part))),
                     "r"((int)(lane / 8 == lane % 4))
                   : "memory");
    }
  }
  turn->units = ((__local const float2*)room->units)[step * 4 + lane % 4];
  UNROLL for (int i = 0; i < 4; ++i) {
    const uint side = i % 2, odd = i / 2, block = (lane % 4 * 2 + odd) >> BLOCK_SHIFT;
    __local const SCALE_T* scale = slot->scales[side][block] + row;
    turn->terms[odd][side].scale = sizeof(SCALE_T) == 4 ? *(__local const uint*)scale : *(__local const ushort*)scale;
#if HAS_ZERO_POINTS
    turn->terms[odd][side].zero_point = slot->zero_points[side][block / 2][row];
#endif
  }
}

// `total` is the product with codes that are one above the middle.
INLINE float scaled(Terms terms, uint block, int2 sums, int total) {
  const int zero_point = HAS_ZERO_POINTS ? terms.zero_point >> block % 2 * 4 & 15 : 8;
  return (sums.x * 256 + sums.y - (zero_point - 8) * total) * scale_of(terms);
}

// Adds to the lane's shares of the upper and of the lower row.
INLINE float2 multiply_turn(const Turn* turn, uint step, uint lane, float2 rows) {
  UNROLL for (int odd = 0; odd < 2; ++odd) {
    int4 sums = 0, totals = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
      const uint upper = word_of(turn->upper[odd], i), lower = word_of(turn->lower[odd], i);
      const uint2 column = (uint2)(turn->columns[odd][2 * i], turn->columns[odd][2 * i + 1]);
      sums = add_products(sums, (uint4)(upper_codes(upper * 16), upper_codes(lower * 16), upper_codes(upper),
                                        upper_codes(lower)), column);
      if (HAS_ZERO_POINTS) totals = add_products(totals, 0x10101010, column);
    }
    const int total = totals.x * 256 + totals.y;
    const uint block = (step * 8 + lane % 4 * 2 + odd) >> BLOCK_SHIFT;
    rows += (odd ? turn->units.y : turn->units.x) * (float2)(scaled(turn->terms[odd][0], block, sums.lo, total),
                                                             scaled(turn->terms[odd][1], block, sums.hi, total));
  }
  return rows;
}

INLINE void multiply_share(const Problem* p, const Share* share, uint warp, uint lane, __global const X_T* x,
                           __global const GAIN_T* gains, __local Room* room) {
  float8 v[EIGHTS];
  const float squares = read_vector(p, x, gains, v);
  UNROLL for (int i = 0; i < EIGHTS; ++i) stage_eight(v[i], i * WARPS + warp, lane, room);
  if (NORMED) room->squares[warp] = sum_in_warp(squares);

  const int first = warp * p->warp_turns.x, end = end_turn(p, share, first);
  uint pair = first, step = peel(&pair, p->steps);
  Turn turn = {0};
  float2 rows = 0.0f;
  int place = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
  for (int number = first; number < end; ++number) {
    __local Slot* slot = room->rings[warp] + place;
    AWAIT_COPY_GROUPS(RING - 1);
    SYNCHRONISE_WARP();
    read_turn(&turn, slot, room, step, lane);
    rows = multiply_turn(&turn, step, lane, rows);
    SYNCHRONISE_WARP();
    if (number + RING < end) fetch(p, share, number + RING, lane, slot);
    END_COPY_GROUP();
    place = place == RING - 1 ? 0 : place + 1;
    if (++step != p->steps.x && number != end - 1) continue;
    const float sum = (lane % 2 == 0 ? rows.x : rows.y) + from_lane_xor(lane % 2 == 0 ? rows.y : rows.x, 1);
    room->partials[(pair + warp) * 16 + lane % 2 * 8 + lane / 4] = sum + from_lane_xor(sum, 2);
    rows = 0.0f, step = 0, ++pair;
  }
}

INLINE float row_sum(const Problem* p, __local const Room* room, int block, int row) {
  const float sum = add_partials(p, room->partials, block, row);
  return NORMED ? sum * norm_factor(p, room->squares) : sum;
}
