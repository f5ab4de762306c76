// Every convolution and matrix product is y = activate(a * b + bias + residual), where `a` is
// gathered from the input and `b` is packed (gemm_pack.cl). A program is this file, one core
// (gemm_core_*.cl), gemm_tile.cl, gemm_gather.cl unless the core is DIRECT, gemm_sums.cl or
// gemm_integer_sums.cl, and gemm.cl or gemm_persistent.cl. The host defines:
//
//   TILE_ROWS, TILE_COLUMNS, TILE_DEPTH   what a work-group multiplies in one round
//   ITEM_ROWS, ITEM_COLUMNS               the sums that one work-item holds
//   STAGES                                rounds that local memory holds
//   A_T, B_T, BIAS_T, RESIDUAL_T, SLOPE_T, Y_T   storage types
//   WINDOWED, TRANSPOSED                  whether rows are a convolution's windows
//   GATHER                                how `a` is read, one of GATHER_*
//   ALIGNED_OUTPUT                        whether rows of y are whole, aligned runs of RUN columns
//   GAPS                                  whether gemm_gaps.cl comes before gemm.cl
//   ASYNC                                 whether ptx.cl is present
//   ACTIVATION, SLOPES                    the epilogue's function, and whether a PReLU follows it
//   CLAMPS_HALVES                         whether that is a clamp, on aligned halves from tensor cores
//   INTEGERS                              whether it multiplies bytes
//   SIBLINGS                              whether one or two more matrices multiply the same `a`
//   GATED                                 whether y is activate(a * b + bias) times the sibling's result

#define GROUP_SIZE ((TILE_ROWS / ITEM_ROWS) * (TILE_COLUMNS / ITEM_COLUMNS))

#define GATHER_ELEMENTS 0  // any strides
#define GATHER_VECTORS 1   // aligned runs, through registers
#define GATHER_COPIES 2    // aligned runs that need no conversion, straight to local memory
#define GATHER_DEPTHWISE \
  3  // aligned runs through a depthwise filter of TAPS_X by TAPS_Y, and DEPTHWISE_ACTIVATION

// Mirrors Problem on the host. Pairs are (x, y), and for batches (inner, outer).
typedef struct {
  Divisor column_tiles, inner_batches, outer_batches;
  Divisor positions_x, positions_y;  // a row is (image, y, x)
  Divisor channels, taps_x;          // the depth is (tap y, tap x, channel)
  Divisor phases_x;                  // a transposed convolution's outer batch is (phase y, phase x)
  int2 a_batch_strides, b_batch_strides, y_batch_strides;
  int2 input_size, pixel_strides, step, dilation, padding;
  int2 output_size, output_step, output_origin;
  int rows, columns, depth;
  int a_row_stride, a_channel_stride, packed_columns, y_row_stride;
  int channel_batch_stride;  // of the bias and the slopes, for each inner batch
  int rounds_per_split, splits, tiles;
  int has_bias, has_residual, has_constant_b;
  float alpha, beta;
  int depthwise_taps, has_depthwise_bias;
  float depthwise_alpha, depthwise_beta;
  int unused[2];
} Problem;

// The part of the problem that one work-group computes.
typedef struct {
  int row, column;
  int2 batch;
} Tile;

#if INTEGERS
#define SUM int
#else
#define SUM float
#endif
#ifdef TILE_ROWS
typedef SUM Sums[ITEM_ROWS][ITEM_COLUMNS];
#endif

INLINE int dot2(int2 a, int2 b) { return a.x * b.x + a.y * b.y; }
INLINE void spread(float4 from, float* to) { to[0] = from.x, to[1] = from.y, to[2] = from.z, to[3] = from.w; }
INLINE void spread8(float8 from, float* to) { spread(from.lo, to), spread(from.hi, to + 4); }
#define READ_4(T, from, to) spread(LOAD4(T, from, 0), to)
#define READ_8(T, from, to) spread8(LOAD8(T, from, 0), to)

// Window and Tap have no padding, since Mesa 22 miscompiles a copy of such a struct into an array.

// Where a row of `a` starts in the input.
typedef struct {
  int2 corner;
  int offset, unused;
} Window;

// Where one index of the depth lies, from the start of a row.
typedef struct {
  int2 shift;
  int offset, exists;
} Tap;

INLINE Window find_window(const Problem* p, uint row) {
  Window window = {(int2)(0), 0, 0};
#if WINDOWED
  const int x = peel(&row, p->positions_x);
  const int y = peel(&row, p->positions_y);
  window.corner = (int2)(x, y) * p->step - p->padding;
#endif
  window.offset = row * p->a_row_stride + dot2(window.corner, p->pixel_strides);
  return window;
}

// With GATHER_COPIES, no tap of this one is inside the input.
INLINE Window nowhere(void) { return (Window){(int2)(0, INT_MIN / 2), WINDOWED ? 0 : -16, 0}; }

INLINE Tap find_tap(const Problem* p, uint k) {
  Tap tap = {(int2)(0), 0, k < (uint)p->depth};
#if WINDOWED
  uint rest = k;
  k = peel(&rest, p->channels);
  const int x = peel(&rest, p->taps_x);
  tap.shift = (int2)(x, (int)rest) * p->dilation;
#endif
  tap.offset = dot2(tap.shift, p->pixel_strides) + k * (GATHER == GATHER_ELEMENTS ? p->a_channel_stride : 1);
  return tap;
}

INLINE bool inside(const Problem* p, Window window, Tap tap) {
  const uint2 at = as_uint2(window.corner + tap.shift);
  if (!WINDOWED) return tap.exists & ((GATHER != GATHER_COPIES) | (window.offset >= 0));
  return tap.exists & (at.x < (uint)p->input_size.x) & (at.y < (uint)p->input_size.y);
}

#if !INTEGERS
INLINE float gather_element(const Problem* p, __global const A_T* a, Window window, Tap tap) {
  return inside(p, window, tap) ? LOAD(A_T, a, window.offset + tap.offset) : 0.0f;
}
#endif

// Where a row of the tile starts in y, or -1 if y has no such row.
INLINE int output_offset(const Problem* p, Tile tile, int row_in_tile) {
  uint row = tile.row + row_in_tile;
  if (row >= (uint)p->rows) return -1;
#if TRANSPOSED
  const int x = peel(&row, p->positions_x);
  const int y = peel(&row, p->positions_y);
  uint phase_y = tile.batch.y;
  const int phase_x = peel(&phase_y, p->phases_x);
  const int2 at = (int2)(x, y) * p->output_step + (int2)(phase_x, (int)phase_y) + p->output_origin;
  if ((uint)at.x >= (uint)p->output_size.x || (uint)at.y >= (uint)p->output_size.y) return -1;
  row = (row * p->output_size.y + at.y) * p->output_size.x + at.x;
#endif
  return row * p->y_row_stride + dot2(tile.batch, p->y_batch_strides);
}

#if !INTEGERS
// The end of the epilogue. `slope` counts only with SLOPES.
INLINE float finish(const Problem* p, float sum, float slope) {
  const float value = activate(sum, p->alpha, p->beta);
  return SLOPES && value < 0.0f ? value * slope : value;
}
#endif
