// The core of token_share.cl for halves. A turn has one block. A lane takes two chunks of row lane / 4, as the upper
// and the lower row of an MMA. Their parts of the vector are an even and an odd column.

#define AT_ONCE 2  // turns in a slot

typedef struct {
  uint4 rings[WARPS][RING * AT_ONCE * 64];
  uint4 vector[CAPACITY / 8];
  float partials[PARTIALS];
} Room;

// Where chunk `lane % 8` of a row of a turn is, or with TENSOR_LAYOUT the one that lies there.
INLINE __global const uint4* source_of(const Problem* p, const Share* share, uint number, int row, uint lane, bool* exists) {
  const int step = peel(&number, p->steps);
  __global const uint4* chunks = GATED && number % 2 == 1 ? share->second.chunks : share->first.chunks;
  row += share->first_row + number / MATRICES * 8;
#if TENSOR_LAYOUT
  *exists = true;
  return chunks + (uint)((step * ((share->first.rows + 31) & ~31) + row) * 8 + lane % 8);
#else
  const int chunk = step * 8 + (lane % 8 ^ row % 8);
  *exists = chunk < p->sizes.row_chunks;
  return chunks + (uint)(min(row, (int)share->first.rows - 1) * p->sizes.row_chunks + chunk);
#endif
}

INLINE void fetch(const Problem* p, const Share* share, int first, int end, uint lane, __local uint4* slot) {
  UNROLL for (int i = 0; i < AT_ONCE; ++i) {
    if (first + i >= end) break;
    UNROLL for (int half_block = 0; half_block < 2; ++half_block) {
      bool exists;
      __global const uint4* from = source_of(p, share, first + i, half_block * 4 + lane / 8, lane, &exists);
      start_weight_copy(slot + i * 64 + half_block * 32, lane, from, exists);
    }
  }
  END_COPY_GROUP();
}

INLINE void start_streaming(const Problem* p, const Share* share, uint warp, uint lane, __local Room* room) {
  const int first = warp * p->warp_turns.x, end = end_turn(p, share, first);
#pragma unroll 1
  for (int turn = 0; turn < RING * AT_ONCE; turn += AT_ONCE) {
    if (first + turn < end) KEEP_PACE();
    fetch(p, share, first + turn, end, lane, room->rings[warp] + turn * 64);
  }
}

INLINE uint4 pack_eight(float8 e) {
  return (uint4)(pack_halves(e.s0, e.s1), pack_halves(e.s2, e.s3), pack_halves(e.s4, e.s5), pack_halves(e.s6, e.s7));
}

// Rounds the vector to half, with zeros after it.
INLINE void stage_vector(const Problem* p, __global const X_T* x, __global const GAIN_T* gains, __local Room* room) {
  const int item = get_local_id(0);
  float8 v[EIGHTS];
  float squares = read_vector(p, x, gains, v);
  float factor = 1.0f;
#if NORMED
  squares = sum_in_warp(squares);
  if (item % 32 == 0) room->partials[item / 32] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  factor = norm_factor(p, room->partials);
#endif
  UNROLL for (int i = 0; i < EIGHTS; ++i) room->vector[i * 32 * WARPS + item] = pack_eight(v[i] * factor);
  barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void multiply_share(const Problem* p, const Share* share, uint warp, uint lane, __global const X_T* x,
                           __global const GAIN_T* gains, __local Room* room) {
  stage_vector(p, x, gains, room);
  const int first = warp * p->warp_turns.x, end = end_turn(p, share, first);
  const uint row = lane / 4, chunk = lane % 4 * 2;
  float sums[2][4] = {{0.0f}};
  int slot = 0;
#pragma unroll 1
  for (int number = first; number < end; number += AT_ONCE) {
    __local uint4* weights = room->rings[warp] + slot * AT_ONCE * 64;
    AWAIT_COPY_GROUPS(RING - 1);
    SYNCHRONISE_WARP();
    uint4 upper[AT_ONCE], lower[AT_ONCE], own[AT_ONCE];
    uint blocks[AT_ONCE], steps[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      blocks[i] = number + i;
      steps[i] = peel(blocks + i, p->steps);
      upper[i] = weights[i * 64 + row * 8 + (chunk ^ row)];
      lower[i] = weights[i * 64 + row * 8 + ((chunk + 1) ^ row)];
      own[i] = room->vector[steps[i] * 8 + chunk + row % 2];
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      if (number + i >= end) break;
      const uint4 front = (uint4)(upper[i].x, lower[i].x, upper[i].y, lower[i].y);
      const uint4 back = (uint4)(upper[i].z, lower[i].z, upper[i].w, lower[i].w);
      MMA(MMA_HALF, sums[0], sums[0] + 2, front, own[i].lo);
      MMA(MMA_HALF, sums[1], sums[1] + 2, back, own[i].hi);
      if (steps[i] != p->steps.x - 1 && number + i != end - 1) continue;
      room->partials[(blocks[i] + warp) * 8 + row] = (sums[0][0] + sums[0][3]) + (sums[1][0] + sums[1][3]);
      UNROLL for (int j = 0; j < 8; ++j) sums[j / 4][j % 4] = 0.0f;
    }
    SYNCHRONISE_WARP();
    fetch(p, share, number + RING * AT_ONCE, end, lane, weights);
    slot = slot == RING - 1 ? 0 : slot + 1;
  }
}

INLINE float row_sum(const Problem* p, __local const Room* room, int block, int row) {
  return add_partials(p, room->partials, block, row);
}
