// As matvec.cl, for one vector that may be rounded to half, and weights that are halves or 4-bit codes. Each compute
// unit takes one share of the rows. Each warp streams its part of that through a ring in local memory, which fills
// before the vector is known, and multiplies on the tensor core.
//
// A program is ptx.cl, matrix.cl, this file, token_core_halves.cl or token_core_codes.cl, and token_matvec.cl. The
// host also defines:
//
//   RING          the slots of a warp's ring
//   CAPACITY      the depth, rounded up to 2048
//   MOST_BLOCKS   that a work-group has room for
//
// A block is eight rows, and a step is 128 bytes of each. A work-group's steps are taken in turns, which each core
// defines, and each warp has a run of those.

#define WARPS 8
#define MATRICES (GATED ? 2 : 1)

// Mirrors its namesake on the host.
typedef struct {
  MatrixSizes sizes;
  Divisor inner_turns, warp_turns;  // of a block of halves or a step of codes, and of a warp
  int4 parts[3];                    // the first work-group of each matrix, its rows, and whether it has a bias
  int share;                        // a work-group's blocks of each matrix
  int turns;                        // of a work-group
  int has_residual;
  float alpha, beta, epsilon;
  int unused[2];
} Problem;

// A work-group's part of the matrices.
typedef struct {
  Matrix first, second;
  int first_row, rows;
} Share;

#define SYNCHRONISE_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")

INLINE float sum_in_warp(float value) {
  UNROLL for (int bit = 1; bit < 32; bit *= 2) value += from_lane_xor(value, bit);
  return value;
}

// What an RMS norm multiplies by, from each warp's sum of squares.
INLINE float norm_factor(const Problem* p, __local const float* squares) {
  const float4 pairs = ((__local const float4*)squares)[0] + ((__local const float4*)squares)[1];
  return rsqrt(((pairs.x + pairs.y) + (pairs.z + pairs.w)) / p->sizes.depth + p->epsilon);
}

INLINE uint4 pack_eight(float8 e) {
  return (uint4)(pack_halves(e.s0, e.s1), pack_halves(e.s2, e.s3), pack_halves(e.s4, e.s5), pack_halves(e.s6, e.s7));
}
