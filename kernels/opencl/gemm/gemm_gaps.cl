// For a product whose `b` has gaps: zeros that are no weights, but lie between the groups that share a
// matrix, or stand for taps that a phase of a transposed convolution lacks. A NaN or an infinity times such a
// zero is a NaN in an output that never read it, so outputs that come out as NaN are computed again.

// Mirrors Gaps on the host.
typedef struct {
  int group_channels, group_columns;
  int2 kernel_size, spacing;  // of a transposed convolution
} Gaps;

// Whether a tap of this tile's phase is one of the filter's. See tap_of_phase in gemm_pack.cl.
INLINE bool is_real_tap(const Problem* p, const Gaps* gaps, Tile tile, uint tap) {
#if TRANSPOSED
  uint phase = tile.batch.y;
  const int x = peel(&phase, p->phases_x) + peel(&tap, p->taps_x) * p->output_step.x;
  const int y = phase + tap * p->output_step.y;
  return x % gaps->spacing.x == 0 && x / gaps->spacing.x < gaps->kernel_size.x && y % gaps->spacing.y == 0 &&
         y / gaps->spacing.y < gaps->kernel_size.y;
#else
  return true;
#endif
}

INLINE float sum_around_gaps(const Problem* p, const Gaps* gaps, Tile tile, int row, int column,
                             __global const A_T* a, __global const B_T* b) {
  a += dot2(tile.batch, p->a_batch_strides);
  b += dot2(tile.batch, p->b_batch_strides);
  const Window window = find_window(p, row);
  const int first_channel = column / gaps->group_columns * gaps->group_channels;
  const int taps = divide(p->depth, p->channels);
  float sum = 0.0f;
#pragma unroll 1
  for (int tap = 0; tap < taps; ++tap) {
    const int first = tap * p->channels.x + first_channel;
    const int end = is_real_tap(p, gaps, tile, tap) ? first + gaps->group_channels : first;
#pragma unroll 1
    for (int k = first; k < end; ++k) {
      sum += gather_element(p, a, window, find_tap(p, k)) *
             LOAD(B_T, b, b_element_offset(k, column, p->packed_columns));
    }
    if (isnan(sum)) break;
  }
  return sum;
}

INLINE bool holds_nan(Sums sums) {
  float total = 0.0f;
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) total += sums[i][j];
  }
  return isnan(total);
}

// Follows store_sums, and finds the NaNs in what that wrote: registers cannot be indexed in a loop.
BRANCHING void mend_outputs(const Problem* p, const Gaps* gaps, Tile tile, uint item, __global const A_T* a,
                            __global const B_T* b, __global const BIAS_T* bias,
                            __global const RESIDUAL_T* residual, __global const SLOPE_T* slopes,
                            __global Y_T* y) {
#pragma unroll 1
  for (int index = 0; index < ITEM_ROWS * ITEM_COLUMNS; ++index) {
    const int row = row_in_tile(item, index / ITEM_COLUMNS);
    const int column = tile.column + column_in_tile(item, index % ITEM_COLUMNS / RUN) + index % RUN;
    const int offset = output_offset(p, tile, row);
    if (offset >= 0 && column < p->columns && isnan(LOAD(Y_T, y, offset + column))) {
      const int channel = tile.batch.x * p->channel_batch_stride + column;
      float sum = sum_around_gaps(p, gaps, tile, tile.row + row, column, a, b);
      if (p->has_bias) sum += LOAD(BIAS_T, bias, channel);
      if (p->has_residual) sum += LOAD(RESIDUAL_T, residual, offset + column);
      STORE(Y_T, y, offset + column, finish(p, sum, SLOPES ? LOAD(SLOPE_T, slopes, channel) : 0.0f));
    }
  }
}
