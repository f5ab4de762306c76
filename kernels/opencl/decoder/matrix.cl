// Reads a matrix of weights that keeps its width: a row for each output, in chunks of 16 bytes. The host defines:
//
//   BITS           of a weight: 2, 4 or 8 for codes, and 16 or 32 for floats
//   BFLOAT         whether floats of 16 bits are bfloat16
//   TENSOR_LAYOUT  whether its halves lie as a GEMM on tensor cores has them (gemm_tensor_layout.cl)
//   SCALE_T        the type of the codes' scales
//   GRANULE        how many neighbouring codes of a chunk share a scale, whatever the chunk
//   TERM_ROWS      how many rows have their scales, and their zero points, interleaved
//   DECODING       what a code means, one of DECODE_*

#define DECODE_CENTRED 0      // its distance from the middle
#define DECODE_PACKED_ZERO 1  // its distance from a zero point that is packed like it
#define DECODE_FLOAT_ZERO 2
#define DECODE_LEVEL 3  // an entry of a table

#define CODED (BITS <= 8)
#define CHUNK (128 / BITS)
#define CODE_MASK ((1u << (CODED ? BITS : 0)) - 1)

// Mirrors MatrixSizes on the host.
typedef struct {
  Divisor block;
  int depth, row_chunks, blocks, zero_point_bytes;
} MatrixSizes;

// These follow each other in memory. Decoding is by zero points or by levels.
typedef struct {
  __global const uint4* chunks;
  __global const SCALE_T* scales;
  __global const uchar* decoding;
  uint rows;
  uint ones;  // the exponent at which a float's last bit counts as one
} Matrix;

INLINE Matrix open_matrix(const MatrixSizes* sizes, __global const uchar* start, int rows) {
  Matrix matrix;
  matrix.rows = rows;
  // An instruction holds one constant, and a compiler that knew this one would load it anew for every code.
  matrix.ones = (150 << 23) + (rows >> 31);
  matrix.chunks = (__global const uint4*)start;
  matrix.scales = (__global const SCALE_T*)(matrix.chunks + (FarCount)rows * sizes->row_chunks);
  const FarCount scales = (FarCount)((rows + TERM_ROWS - 1) / TERM_ROWS * TERM_ROWS) * sizes->blocks;
  matrix.decoding = (__global const uchar*)(matrix.scales + (scales + 7) / 8 * 8);
  return matrix;
}

INLINE __global const uint4* chunk_at(const MatrixSizes* sizes, Matrix matrix, uint row, uint chunk) {
#if TENSOR_LAYOUT
  const uint place = (row & ~30) | (row & 6) << 2 | (row & 24) >> 2;
  return matrix.chunks + ((chunk / 8 * ((matrix.rows + 31) & ~31) + place) * 8 + (chunk % 8 ^ place % 8));
#else
  return matrix.chunks + (FarIndex)row * (uint)sizes->row_chunks + chunk;
#endif
}

// A block's scale and zero point as they are stored, so that reading them waits for nothing.
typedef struct {
  uint scale, zero_point;
} Terms;

INLINE uint block_of(const MatrixSizes* sizes, uint k) {
  return min(divide(k, sizes->block), (uint)sizes->blocks - 1);
}

INLINE FarIndex term_place(uint row, uint index, uint per_row) {
  return ((FarIndex)(row / TERM_ROWS) * per_row + index) * TERM_ROWS + row % TERM_ROWS;
}

INLINE Terms read_terms(const MatrixSizes* sizes, Matrix matrix, uint row, uint block) {
  Terms terms = {0, 0};
#if CODED
  const FarIndex at = term_place(row, block, sizes->blocks);
  terms.scale =
      sizeof(SCALE_T) == 4 ? ((__global const uint*)matrix.scales)[at] : ((__global const ushort*)matrix.scales)[at];
  if (DECODING == DECODE_FLOAT_ZERO) terms.zero_point = ((__global const uint*)matrix.decoding)[at];
  if (DECODING == DECODE_PACKED_ZERO)
    terms.zero_point = matrix.decoding[term_place(row, block * BITS / 8, sizes->zero_point_bytes)];
#endif
  return terms;
}

#define scale_from_f32 as_float
#define scale_from_f16 from_half
#define scale_from_bf16 from_bfloat
INLINE float scale_of(Terms terms) { return CODED ? PASTE(scale_from_, SCALE_T)(terms.scale) : 1.0f; }

INLINE float zero_point_of(Terms terms, uint block) {
  if (DECODING == DECODE_FLOAT_ZERO) return as_float(terms.zero_point);
  return DECODING == DECODE_PACKED_ZERO ? terms.zero_point >> (block * BITS % 8) & CODE_MASK : (CODE_MASK + 1) / 2;
}

INLINE uint word_of(uint4 chunk, int i) { return i == 0 ? chunk.x : i == 1 ? chunk.y : i == 2 ? chunk.z : chunk.w; }

// A code becomes a float by taking the exponent at which its lowest bit counts as one, which is several times
// quicker than a conversion.
INLINE float decode(Matrix matrix, uint4 chunk, int i, float zero_point) {
  const uint word = word_of(chunk, i * BITS / 32), shift = i * BITS % 32;
  if (DECODING == DECODE_LEVEL) return ((__global const float*)matrix.decoding)[word >> shift & CODE_MASK];
  const uint exponent = matrix.ones - (shift % 16 << 23);
  const float raised = as_float((word >> (shift & 16) & CODE_MASK << shift % 16) | exponent);
  return DECODING == DECODE_FLOAT_ZERO ? raised - as_float(exponent) - zero_point
                                       : raised - (as_float(exponent) + zero_point);
}

// Weights 4i to 4i + 3 of a chunk, before their scale. `i` must be a constant.
INLINE float4 quad_of(Matrix matrix, uint4 chunk, int i, float zero_point) {
#if CODED
  return (float4)(decode(matrix, chunk, 4 * i, zero_point), decode(matrix, chunk, 4 * i + 1, zero_point),
                  decode(matrix, chunk, 4 * i + 2, zero_point), decode(matrix, chunk, 4 * i + 3, zero_point));
#elif BITS == 32
  return as_float4(chunk);
#else
  const uint2 bits = i == 0 ? chunk.lo : chunk.hi;
  return BFLOAT ? as_float4((uint4)(bits.x << 16, bits.x & 0xffff0000, bits.y << 16, bits.y & 0xffff0000))
                : from_half4(as_ushort4(bits));
#endif
}

// The weights of a row from `k` on, which is a multiple of eight below the depth. Those past the depth are finite.
INLINE float8 read_eight(const MatrixSizes* sizes, Matrix matrix, uint row, uint k) {
  __global const uint4* at = chunk_at(sizes, matrix, row, k / CHUNK);
#if BITS == 32
  return (float8)(as_float4(at[0]), as_float4(at[1]));
#else
  const uint part = k % CHUNK / 8, block = block_of(sizes, k);
  uint4 chunk = 0;
  if (BITS == 16) chunk = *at;
  if (BITS == 8) chunk.lo = ((__global const uint2*)at)[part];
  if (BITS == 4) chunk.x = ((__global const uint*)at)[part];
  if (BITS == 2) chunk.x = ((__global const ushort*)at)[part];
  const Terms terms = read_terms(sizes, matrix, row, block);
  const float zero_point = zero_point_of(terms, block);
  return (float8)(quad_of(matrix, chunk, 0, zero_point), quad_of(matrix, chunk, 1, zero_point)) * scale_of(terms);
#endif
}
