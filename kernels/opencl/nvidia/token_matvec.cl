// As matvec.cl, for one vector that may be rounded to half, and weights that are halves or 4-bit codes. Each compute
// unit takes one share of the rows. Each warp streams its part of that through a ring in local memory, which fills
// before the vector is known, and multiplies on the tensor core. Follows ptx.cl and matrix.cl. The host also defines:
//
//   RING         how many steps a warp has on their way
//   CAPACITY     the depth, rounded up to 2048
//   MOST_BLOCKS, SCALE_CHUNKS   the room for a work-group's blocks, and for their scales
//
// A block is eight rows, and a step is 128 bytes of each. A lane takes two chunks of row lane / 4, as the upper and
// the lower row of an MMA. Their parts of the vector are an even and an odd column.

#define WARPS 8
#define STEP_DEPTH (8 * CHUNK)
#define MATRICES (GATED ? 2 : 1)
#define AT_ONCE (CODED ? 1 : 2)
#define SLOTS (RING / AT_ONCE * AT_ONCE)

// Mirrors its namesake on the host.
typedef struct {
  MatrixSizes sizes;
  Divisor steps, warp_steps;  // of a block, and of a warp
  int4 parts[3];              // the first work-group of each matrix, its rows, and whether it has a bias
  int share;                  // a work-group's blocks of each matrix
  int block_shift;            // from a chunk to its scale
  int has_residual;
  float alpha, beta, epsilon;
  int unused[2];
} Problem;

// A work-group's part of the matrices. If there are two, their blocks take turns.
typedef struct {
  Matrix first, second;
  int first_row, blocks;
} Share;

// Where chunk `lane % 8` of a row of a step is, or with TENSOR_LAYOUT the one that lies there.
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

INLINE void fetch(const Problem* p, const Share* share, int first, int end, uint lane, __local uint4* slots) {
  UNROLL for (int i = 0; i < AT_ONCE; ++i) {
    if (first + i >= end) break;
    UNROLL for (int half_block = 0; half_block < 2; ++half_block) {
      bool exists;
      __global const uint4* from = source_of(p, share, first + i, half_block * 4 + lane / 8, lane, &exists);
      start_copy(slots + i * 64 + half_block * 32 + lane, from, exists);
    }
  }
  END_COPY_GROUP();
}

#if CODED
// Spreads the rows of scales over the banks.
INLINE uint scattered(uint byte) { return byte ^ (byte >> 3 & 0x70); }

INLINE void fetch_terms(const Problem* p, const Share* share, __local uint4* scales, __local uint2* zero_points) {
  const int rows = share->blocks / MATRICES * 8;
  UNROLL for (int i = 0; i < MATRICES; ++i) {
    const Matrix matrix = i == 0 ? share->first : share->second;
    __global const uint4* from = (__global const uint4*)(matrix.scales + share->first_row * p->sizes.blocks);
    const int count = rows * p->sizes.blocks * sizeof(SCALE_T) / 16;
    for (int chunk = get_local_id(0); chunk < count; chunk += 32 * WARPS)
      start_copy(scales + scattered((i * count + chunk) * 16) / 16, from + chunk, true);
#if DECODING == DECODE_PACKED_ZERO
    const int words = rows / 8 * p->sizes.zero_point_bytes;
    __global const uint2* zeros = (__global const uint2*)(matrix.decoding + share->first_row * p->sizes.zero_point_bytes);
    for (int word = get_local_id(0); word < words; word += 32 * WARPS)
      START_COPY_IF(true, "ca", 8, LOCAL_ADDRESS(zero_points + i * words + word), zeros + word);
#endif
  }
}

// Masked codes are subnormal halves: the low ones of their bytes in units of 2^-24, the high ones in 2^-20.
// Each lane's chunks have their own scales, so only its own two columns have the vector there.
INLINE float2 multiply_codes(uint4 upper, uint4 lower, __local const uint4* x) {
  float low[4] = {0.0f}, high[4] = {0.0f};
  UNROLL for (int i = 0; i < 4; ++i) {
    const uint4 b = x[i * 8];
    const uint2 words = (uint2)(word_of(upper, i), word_of(lower, i));
    const uint4 a = (uint4)(words, words >> 8), low_codes = a & 0x000f000f, high_codes = a & 0x00f000f0;
    MMA(MMA_HALF, low, low + 2, low_codes, b.lo);
    MMA(MMA_HALF, high, high + 2, high_codes, b.hi);
  }
  return (float2)(low[0], low[3]) * 0x1p24f + (float2)(high[0], high[3]) * 0x1p20f;
}

// `row` counts those of the share, matrix by matrix.
INLINE float scaled(const Problem* p, __local const uint4* scales, __local const uint2* zero_points, int row,
                    int chunk, float product, float vector_sum) {
  const uint block = min(chunk >> p->block_shift, p->sizes.blocks - 1);
  __local const uchar* at = (__local const uchar*)scales + scattered((row * p->sizes.blocks + block) * sizeof(SCALE_T));
  Terms terms = {sizeof(SCALE_T) == 4 ? *(__local const uint*)at : *(__local const ushort*)at, 0};
  if (DECODING == DECODE_PACKED_ZERO)
    terms.zero_point = ((__local const uchar*)zero_points)[row * p->sizes.zero_point_bytes + block / 2];
  return (product - zero_point_of(terms, block) * vector_sum) * scale_of(terms);
}
#endif

// Rounds the vector to half, with zeros after it. For codes it also adds up what each chunk multiplies.
INLINE void stage_vector(const Problem* p, __global const X_T* x, __global const GAIN_T* gains, __local uint4* vector,
                         __local float* vector_sums, __local float* shared) {
  enum { turns = CAPACITY / (8 * 32 * WARPS) };
  const int item = get_local_id(0), depth = p->sizes.depth;
  float8 v[turns];
  float squares = 0.0f;
  UNROLL for (int i = 0; i < turns; ++i) {
    const int k = (i * 32 * WARPS + item) * 8, at = min(k, depth - 8);
    const float8 eight = LOAD8(X_T, x, at), factors = NORMED ? LOAD8(GAIN_T, gains, at) : (float8)(1.0f);
    if (NORMED && k < depth) squares += dot(eight.lo, eight.lo) + dot(eight.hi, eight.hi);
    v[i] = k < depth ? eight * factors : (float8)(0.0f);
  }
  float factor = 1.0f;
#if NORMED
  UNROLL for (int bit = 1; bit < 32; bit *= 2) squares += from_lane_xor(squares, bit);
  if (item % 32 == 0) shared[item / 32] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  const float4 pairs = ((__local float4*)shared)[0] + ((__local float4*)shared)[1];
  factor = rsqrt(((pairs.x + pairs.y) + (pairs.z + pairs.w)) / depth + p->epsilon);
#endif
  UNROLL for (int i = 0; i < turns; ++i) {
    const uint place = i * 32 * WARPS + item;
    const float8 e = (CODED ? v[i].s04261537 : v[i]) * factor;
    const uint4 halves = (uint4)(pack_halves(e.s0, e.s1), pack_halves(e.s2, e.s3), pack_halves(e.s4, e.s5), pack_halves(e.s6, e.s7));
#if CODED
    vector[place / 32 * 32 + place % 4 * 8 + place / 4 % 8] = halves;
    const float4 four = from_half4(as_ushort4(halves.lo)) + from_half4(as_ushort4(halves.hi));
    float sum = (four.x + four.y) + (four.z + four.w);
    sum += from_lane_xor(sum, 1);
    sum += from_lane_xor(sum, 2);
    vector_sums[place / 4] = sum;
#else
    vector[place] = halves;
#endif
  }
}

// The sum of a row, from the warps that had steps of its block.
INLINE float row_sum(const Problem* p, __local const float* partials, int block, int row) {
  const int first = divide(block * p->steps.x, p->warp_steps), last = divide((block + 1) * p->steps.x - 1, p->warp_steps);
  float sum = 0.0f;
  UNROLL for (int i = 0; i < WARPS; ++i) sum += first + i <= last ? partials[(block + first + i) * 8 + row] : 0.0f;
  return sum;
}

INLINE int output_row(const Share* share, int output) {
  const int place = share->first_row + output;
  return TENSOR_LAYOUT ? (place & ~30) | (place & 6) << 2 | (place & 24) >> 2 : place;
}

#define CHOOSE_PART(number)                                                     \
  if (!GATED && group >= problem.parts[number].x) {                             \
    part = problem.parts[number];                                               \
    y = (__global Y_T*)BUNDLED_START(y##number, y0, number);                    \
    weights = BUNDLED_START(weights##number, y0, 3 + number);                   \
    bias = (__global const BIAS_T*)BUNDLED_START(bias##number, y0, 6 + number); \
  }

#define READ_ADDENDS(output)                                                            \
  {                                                                                     \
    const int row = min(output_row(&share, output), rows - 1);                          \
    addends = 0.0f;                                                                     \
    if (part.z) addends.x = LOAD(BIAS_T, bias, row);                                    \
    if (GATED && problem.parts[1].z) addends.y = LOAD(BIAS_T, second_bias, row);        \
    if (!GATED && problem.has_residual) addends.y = LOAD(RESIDUAL_T, residual, row);    \
  }

__kernel __attribute__((reqd_work_group_size(32 * WARPS, 1, 1))) void matvec(
    HANDLE(y0), HANDLE(y1), HANDLE(y2), HANDLE(weights0), HANDLE(weights1), HANDLE(weights2), HANDLE(bias0),
    HANDLE(bias1), HANDLE(bias2), HANDLE(x), HANDLE(gains), HANDLE(residual), Offsets offsets, Problem problem) {
  __local uint4 rings[WARPS * SLOTS * 64] __attribute__((aligned(128)));
  // The vector has a step of zeros after it.
  __local uint4 vector[CAPACITY / 8 + (CODED ? 32 : 0)];
  __local float partials[(MOST_BLOCKS + WARPS) * 8] __attribute__((aligned(16)));
#if CODED
  __local uint4 scales[SCALE_CHUNKS] __attribute__((aligned(128)));
  __local uint2 zero_points[DECODING == DECODE_PACKED_ZERO ? SCALE_CHUNKS : 1];
  __local float vector_sums[CAPACITY / 32] __attribute__((aligned(8)));
#else
  __local float* vector_sums = 0;
#endif
  OPEN_BUNDLED(const X_T, x, y0, 9);
  OPEN_BUNDLED(const GAIN_T, gains, y0, 10);
  OPEN_BUNDLED(const RESIDUAL_T, residual, y0, 11);
  const Problem* p = &problem;
  const int group = get_group_id(0);
  int4 part = problem.parts[0];
  __global Y_T* y = (__global Y_T*)BUNDLED_START(y0, y0, 0);
  __global const uchar* weights = BUNDLED_START(weights0, y0, 3);
  __global const BIAS_T* bias = (__global const BIAS_T*)BUNDLED_START(bias0, y0, 6);
  __global const BIAS_T* second_bias = (__global const BIAS_T*)BUNDLED_START(bias1, y0, 7);
  CHOOSE_PART(1)
  CHOOSE_PART(2)

  const int rows = part.y, padding = TENSOR_LAYOUT ? 31 : 7;
  Share share = {open_matrix(&p->sizes, weights, rows), open_matrix(&p->sizes, BUNDLED_START(weights1, y0, 4), rows)};
  share.first_row = (group - part.x) * p->share * 8;
  share.blocks = min(p->share, (((rows + padding) & ~padding) - share.first_row) / 8) * MATRICES;
  const uint item = get_local_id(0), lane = item % 32, warp = same_in_warp(item / 32);
  const int first = warp * p->warp_steps.x, end = min(first + (int)p->warp_steps.x, share.blocks * (int)p->steps.x);
  __local uint4* ring = rings + warp * SLOTS * 64;

  if (NORMED && item * 32 < p->sizes.depth) PREFETCH(gains + item * 32);
  if (part.z) PREFETCH(bias + min(output_row(&share, item), rows - 1));
#if CODED
  fetch_terms(p, &share, scales, zero_points);
  if (item < 32) vector[CAPACITY / 8 + item] = 0;
#endif
  END_COPY_GROUP();
#pragma unroll 1
  for (int slot = 0; slot < SLOTS; slot += AT_ONCE) fetch(p, &share, first + slot, end, lane, ring + slot * 64);
  HAVE_READY(x);
  HAVE_READY(gains);
  HAVE_READY(residual);
  HAVE_READY(y);
  AWAIT_EARLIER_LAUNCHES();

  float2 addends;
  READ_ADDENDS(item)
  stage_vector(p, x, gains, vector, vector_sums, partials);
  if (CODED) AWAIT_COPY_GROUPS(SLOTS / AT_ONCE);
  barrier(CLK_LOCAL_MEM_FENCE);

  const uint row = lane / 4, chunk = lane % 4 * 2;
  float sums[2][4] = {{0.0f}};
  int slot = 0;
#pragma unroll 1
  for (int number = first; number < end; number += AT_ONCE) {
    AWAIT_COPY_GROUPS(SLOTS / AT_ONCE - 1);
    asm volatile("bar.warp.sync -1;" ::: "memory");
    uint4 upper[AT_ONCE], lower[AT_ONCE], own[AT_ONCE];
    uint blocks[AT_ONCE], steps[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      blocks[i] = number + i;
      steps[i] = peel(blocks + i, p->steps);
      upper[i] = ring[(slot + i) * 64 + row * 8 + (chunk ^ row)];
      lower[i] = ring[(slot + i) * 64 + row * 8 + ((chunk + 1) ^ row)];
      if (!CODED) own[i] = vector[steps[i] * 8 + chunk + row % 2];
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      if (number + i >= end) break;
#if CODED
      const float2 products =
          multiply_codes(upper[i], lower[i], vector + (row / 2 == lane % 4 ? steps[i] * 32 + row : CAPACITY / 8));
      const int place = steps[i] * 8 + chunk;
      const int share_row = (blocks[i] % MATRICES * (share.blocks / MATRICES) + blocks[i] / MATRICES) * 8 + row;
      const float2 totals = *(__local const float2*)(vector_sums + place);
      sums[0][0] += scaled(p, scales, zero_points, share_row, place, products.x, totals.x);
      sums[0][3] += scaled(p, scales, zero_points, share_row, place + 1, products.y, totals.y);
#else
      const uint4 front = (uint4)(upper[i].x, lower[i].x, upper[i].y, lower[i].y);
      const uint4 back = (uint4)(upper[i].z, lower[i].z, upper[i].w, lower[i].w);
      MMA(MMA_HALF, sums[0], sums[0] + 2, front, own[i].lo);
      MMA(MMA_HALF, sums[1], sums[1] + 2, back, own[i].hi);
#endif
      if (steps[i] != p->steps.x - 1 && number + i != end - 1) continue;
      float sum = (sums[0][0] + sums[0][3]) + (sums[1][0] + sums[1][3]);
      if (CODED) sum += from_lane_xor(sum, 1);
      if (CODED) sum += from_lane_xor(sum, 2);
      partials[(blocks[i] + warp) * 8 + row] = sum;
      UNROLL for (int j = 0; j < 8; ++j) sums[j / 4][j % 4] = 0.0f;
    }
    asm volatile("bar.warp.sync -1;" ::: "memory");
    fetch(p, &share, number + SLOTS, end, lane, ring + slot * 64);
    slot = slot == SLOTS - AT_ONCE ? 0 : slot + AT_ONCE;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 1
  for (int output = item; output < share.blocks / MATRICES * 8; output += 32 * WARPS) {
    if (output != item) READ_ADDENDS(output)
    float value = row_sum(p, partials, output / 8 * MATRICES, output % 8) + addends.x;
    value = activate(GATED ? value : value + addends.y, p->alpha, p->beta);
    if (GATED) value *= row_sum(p, partials, output / 8 * 2 + 1, output % 8) + addends.y;
    if (output_row(&share, output) < rows) STORE(Y_T, y, output_row(&share, output), value);
  }
}
