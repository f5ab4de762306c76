// Convolutions and matrix products as an implicit GEMM that reads the weights where they lie, through strides.
//
// Quantised operands lose their zero points on the way into local memory, and their sums are exact. One round's
// products of bytes total under 2^24, so they add as floats, at full speed. Those of 16 bits by 8 total under 2^29.
//
// The host defines X_T, W_T, SUMS, TRANSPOSED, RUN (4 where a tap's channels come in fours, else 1), and
// RAW_SUMS for a product that takes zero points as tensors and gives int32. Without that, READS_BIAS says
// whether there is a bias of BIAS_T beside the channel terms.
// It also defines SIDE, as 8 or 4: a work-group is SIDE by SIDE work-items, each with ITEM by ITEM sums.

// The types of the operands, of one round's sums, and of the totals.
#if SUMS == 0  // floats
#define OPERAND float
#define PARTIAL float
#define TOTAL float
#elif SUMS == 1  // 8 bits by 8
#define OPERAND float
#define PARTIAL float
#define TOTAL int
#elif SUMS == 2  // 16 bits by 8
#define OPERAND int
#define PARTIAL int
#define TOTAL long
#else  // 16 bits by 16
#define OPERAND int
#define PARTIAL long
#define TOTAL long
#endif
#define FOUR(T) PASTE(T, 4)
#define TO_FOUR(T) PASTE(convert_, FOUR(T))

#if SUMS == 1
// Raw sums wrap around.
#define ADD_ROUND(totals, sums) as_int4(as_uint4(totals) + as_uint4(convert_int4(sums)))
#else
#define ADD_ROUND(totals, sums) ((totals) + TO_FOUR(TOTAL)(sums))
#endif

#define ITEM 4
#define TILE (SIDE * ITEM)
#define ROUND 32

// Mirrors implicit_gemm.cpp. A matrix product is a window of one tap that slides along the rows.
typedef struct {
  Window window;
  Divisor channels;  // the depth is (tap z, tap y, tap x, channel)
  Divisor column_tiles, row_tiles;
  int rows, columns, depth;
  int pixel_stride, y_row_stride;
  int w_column_stride, w_tap_stride, w_channel_stride;
  int group_columns;  // how far the channel terms move with each batch
  int x_zero_step, w_zero_step;
  float x_zero_point;
} Problem;

// The input that a tap of an output reads along one axis, or a place outside.
INLINE int source_along(const Axis* axis, int output, int tap) {
#if TRANSPOSED
  const int stretched = output + axis->before - tap * axis->dilation;
  return stretched % axis->stride == 0 ? stretched / axis->stride : -1;
#else
  return source_of(axis, output, tap);
#endif
}

// The pixel that a tap of an output reads, or -1 in the padding.
INLINE int source_pixel(const Window* window, int4 at, uint tap) {
  const int x = source_along(&window->width, at.x, peel(&tap, window->width.taps));
  const int y = source_along(&window->height, at.y, peel(&tap, window->height.taps));
  const int z = source_along(&window->depth, at.z, tap);
  if (!is_inside(&window->width, x) || !is_inside(&window->height, y) || !is_inside(&window->depth, z)) return -1;
  return ((at.w * window->depth.inputs + z) * window->height.inputs + y) * window->width.inputs + x;
}

#define CENTRED(T, element, zero_point) (OPERAND)(WIDEN(T, element) - (zero_point))

#define STAGE(T, tile, k, line, exists, from, step, zero_point)                                                \
  {                                                                                                            \
    RUN_OF(T) run = {{0}};                                                                                     \
    if (exists) run = READ_RUN(T, from, step, RUN);                                                            \
    UNROLL for (int e = 0; e < RUN; ++e) tile[k + e][line] = exists ? CENTRED(T, run.at[e], zero_point) : 0;   \
  }

#define OPERANDS Problem p, Walk batches, IN(x), PerAxis x_strides, IN(w), PerAxis w_strides, OUT(y), PerAxis y_strides
#define EPILOGUE Epilogue epilogue, IN(channel_terms), IN(residual), IN(bias)

#if !RAW_SUMS
INLINE Terms terms_of(const Epilogue* epilogue, __global const float* channel_terms, __global const BIAS_T* bias,
                      int channel) {
  Terms terms = read_terms(epilogue, channel_terms, channel);
  if (READS_BIAS) terms.bias = LOAD(BIAS_T, bias, channel);
  return terms;
}

// A work-item for each output of a convolution.
__kernel void direct_product(OPERANDS, EPILOGUE) {
  OPEN_IN(X_T, x);
  OPEN_IN(W_T, w);
  OPEN_OUT(Y_T, y);
  OPEN_IN(float, channel_terms);
  OPEN_IN(RESIDUAL_T, residual);
  OPEN_IN(BIAS_T, bias);
  const uint index = get_global_id(0);
  const int row = index / p.y_row_stride, column = index % p.y_row_stride;
  if (row >= p.rows) return;
  const int4 at = output_position(&p.window, row);
  const int channels = p.channels.x, taps = divide(p.depth, p.channels);
  const float w_zero = read_term(&epilogue, channel_terms, term_zero_point, column);
  x += column / p.group_columns * channels;
  w += column * p.w_column_stride;
  TOTAL total = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const int pixel = source_pixel(&p.window, at, tap);
    for (int channel = 0; channel < (pixel >= 0 ? channels : 0); ++channel) {
      total += (TOTAL)CENTRED(X_T, x[pixel * p.pixel_stride + channel], p.x_zero_point) *
               (TOTAL)CENTRED(W_T, w[tap * p.w_tap_stride + channel * p.w_channel_stride], w_zero);
    }
  }
  const Terms terms = terms_of(&epilogue, channel_terms, bias, column);
  finish(&epilogue, &terms, total, residual, y, index);
}
#endif

__kernel __attribute__((reqd_work_group_size(SIDE * SIDE, 1, 1))) void tiled_product(OPERANDS,
#if RAW_SUMS
    IN(x_zeros), IN(w_zeros)
#else
    EPILOGUE
#endif
) {
  __local OPERAND x_tile[ROUND][TILE], w_tile[ROUND][TILE];
  OPEN_IN(X_T, x);
  OPEN_IN(W_T, w);
  OPEN_OUT(Y_T, y);
  uint batch = GROUP_INDEX(SIDE * SIDE);
  const int first_column = peel(&batch, p.column_tiles) * TILE;
  const int first_row = peel(&batch, p.row_tiles) * TILE;
  const Position position = locate(&batches, batch);

  // Each work-item stages a part of one row of x and of one column of the weights.
  const int item = get_local_id(0);
  const int line = item % TILE;
  const int row = min(first_row + line, p.rows - 1);
  const int column = min(first_column + line, p.columns - 1);
  const int4 at = output_position(&p.window, row);
  x += offset_of(&position, &x_strides);
  w += offset_of(&position, &w_strides) + column * p.w_column_stride;
#if RAW_SUMS
  OPEN_IN(X_T, x_zeros);
  OPEN_IN(W_T, w_zeros);
  const float x_zero = x_zeros_base == 0 ? 0 : x_zeros[row * p.x_zero_step];
  const float w_zero = w_zeros_base == 0 ? 0 : w_zeros[column * p.w_zero_step];
#else
  OPEN_IN(float, channel_terms);
  OPEN_IN(RESIDUAL_T, residual);
  OPEN_IN(BIAS_T, bias);
  const float x_zero = p.x_zero_point;
  const float w_zero = read_term(&epilogue, channel_terms, term_zero_point, batch * p.group_columns + column);
#endif

  TOTAL totals[ITEM][ITEM] = {{0}};
  for (int start = 0; start < p.depth; start += ROUND) {
    enum { part = ROUND * TILE / (SIDE * SIDE) };
#pragma unroll 4
    for (int i = 0; i < part; i += RUN) {
      const int k = item / TILE * part + i;
      uint tap = start + k;
      const int channel = peel(&tap, p.channels);
      const bool in_depth = start + k < p.depth;
      const int pixel = in_depth ? source_pixel(&p.window, at, tap) : -1;
      STAGE(X_T, x_tile, k, line, pixel >= 0, x + pixel * p.pixel_stride + channel, 1, x_zero)
      STAGE(W_T, w_tile, k, line, in_depth, w + tap * p.w_tap_stride + channel * p.w_channel_stride,
            p.w_channel_stride, w_zero)
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    FOUR(PARTIAL) sums[ITEM] = {0, 0, 0, 0};
#pragma unroll 8
    for (int k = 0; k < ROUND; ++k) {
      const FOUR(PARTIAL) weights = TO_FOUR(PARTIAL)(VLOAD4(OPERAND, item % SIDE, w_tile[k]));
      UNROLL for (int r = 0; r < ITEM; ++r) sums[r] += (PARTIAL)x_tile[k][item / SIDE * ITEM + r] * weights;
    }
    UNROLL for (int r = 0; r < ITEM; ++r) vstore4(ADD_ROUND(VLOAD4(TOTAL, 0, totals[r]), sums[r]), 0, totals[r]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const int y_start = offset_of(&position, &y_strides);
  UNROLL for (int c = 0; c < ITEM; ++c) {
    const int y_column = first_column + item % SIDE * ITEM + c;
    if (y_column >= p.columns) continue;
#if !RAW_SUMS
    const Terms terms = terms_of(&epilogue, channel_terms, bias, batch * p.group_columns + y_column);
#endif
    UNROLL for (int r = 0; r < ITEM; ++r) {
      const int y_row = first_row + item / SIDE * ITEM + r;
      if (y_row >= p.rows) continue;
      const int y_at = y_start + y_row * p.y_row_stride + y_column;
#if RAW_SUMS
      y[y_at] = totals[r][c];
#else
      finish(&epilogue, &terms, totals[r][c], residual, y, y_at);
#endif
    }
  }
}
