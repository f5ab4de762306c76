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
// A block is eight rows, and a step is 128 bytes of each. If there are two matrices, their blocks alternate. A turn
// is a step of one or two blocks, and their next step is the next turn. Each warp has a run of turns.

#define WARPS 8
#define MATRICES (GATED ? 2 : 1)
#define TURN_BLOCKS (CODED ? 2 : 1)
#define PARTIALS ((MOST_BLOCKS + TURN_BLOCKS * WARPS) * 8)
#define EIGHTS (CAPACITY / (8 * 32 * WARPS))  // of the vector, that a work-item reads

// Mirrors its namesake on the host.
typedef struct {
  MatrixSizes sizes;
  Divisor steps, warp_turns;
  int4 parts[3];  // the first work-group of each matrix, its rows, and whether it has a bias
  int share;      // a work-group's blocks of each matrix
  int has_residual;
  float alpha, beta, epsilon, inverse_depth;
  int unused[2];
} Problem;

// A work-group's part of the matrices.
typedef struct {
  Matrix first, second;
  int first_row, rows;
} Share;

#define SYNCHRONISE_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")
// Filling a whole ring at once would queue for memory, and delay the kernel that is still at work by as long.
// Only a chain has such a kernel, and makes an instruction of this.
#define KEEP_PACE() asm volatile("//unless_first cp.async.wait_group 1;" ::: "memory")

INLINE float sum_in_warp(float value) {
  UNROLL for (int bit = 1; bit < 32; bit *= 2) value += from_lane_xor(value, bit);
  return value;
}

// What an RMS norm multiplies by, from each warp's sum of squares.
INLINE float norm_factor(const Problem* p, __local const float* squares) {
  const float4 pairs = ((__local const float4*)squares)[0] + ((__local const float4*)squares)[1];
  return native_rsqrt(((pairs.x + pairs.y) + (pairs.z + pairs.w)) * p->inverse_depth + p->epsilon);
}

INLINE int end_turn(const Problem* p, const Share* share, int first) {
  const int blocks = share->rows / 8 * MATRICES;
  return min(first + (int)p->warp_turns.x, (blocks + TURN_BLOCKS - 1) / TURN_BLOCKS * (int)p->steps.x);
}

// Reads the work-item's numbers times their gains, with zeros after the vector, and gives the sum of their squares.
INLINE float read_vector(const Problem* p, __global const X_T* x, __global const GAIN_T* gains, float8* v) {
  const int item = get_local_id(0), depth = p->sizes.depth;
  float squares = 0.0f;
  UNROLL for (int i = 0; i < EIGHTS; ++i) {
    const int k = (i * 32 * WARPS + item) * 8, at = min(k, depth - 8);
    const float8 eight = LOAD8(X_T, x, at), factors = NORMED ? LOAD8(GAIN_T, gains, at) : (float8)(1.0f);
    if (NORMED && k < depth) squares += dot(eight.lo, eight.lo) + dot(eight.hi, eight.hi);
    v[i] = k < depth ? eight * factors : (float8)(0.0f);
  }
  return squares;
}

// From the warps that had turns of the row's block. Each has left its sums as many places on as its number.
INLINE float add_partials(const Problem* p, __local const float* partials, uint block, int row) {
  const int first = divide(block / TURN_BLOCKS * p->steps.x, p->warp_turns);
  const int last = divide((block / TURN_BLOCKS + 1) * p->steps.x - 1, p->warp_turns);
  float sum = 0.0f;
  UNROLL for (int i = 0; i < WARPS; ++i)
    sum += first + i <= last ? partials[(block + (first + i) * TURN_BLOCKS) * 8 + row] : 0.0f;
  return sum;
}
