// Lays the right operand of a product out for one of the cores, padded with zeros.
// The host defines FROM_T, B_T, and ROUND: the elements in a tensor core's 128-byte row, or 0 for
// the portable core.

// Mirrors Packing on the host. Pairs are (x, y), and for batches (inner, outer).
typedef struct {
  Divisor packed_columns, packed_depth, inner_batches;
  Divisor channels, taps_x;               // as in Problem
  Divisor group_channels, group_columns;  // several narrow groups may share a matrix, along its diagonal
  Divisor phases_x, phases_y;             // a transposed convolution's stride
  Divisor spacing_x, spacing_y;           // its dilation
  int2 kernel_size, batch_strides;
  int2 repeats;  // of each pixel, where the filter stands for an enlargement and a convolution; else zero
  int columns, depth, batches;
  int group_stride, column_stride, tap_stride, channel_stride;
  int count;
} Packing;

// The filter's tap that a phase uses at its `step`th input, or -1.
INLINE int tap_of_phase(int phase, int step, Divisor phases, Divisor spacing, int taps) {
  uint tap = phase + step * phases.x;
  return peel(&tap, spacing) == 0 && tap < (uint)taps ? (int)tap : -1;
}

INLINE float element(const Packing* p, __global const FROM_T* from, uint batch, uint k, uint column) {
  if (batch >= (uint)p->batches || k >= (uint)p->depth || column >= (uint)p->columns) return 0.0f;
  const int inner = peel(&batch, p->inner_batches);
  const int phase_x = peel(&batch, p->phases_x);
  const int phase_y = peel(&batch, p->phases_y);
  uint group = peel(&k, p->channels);
  const int channel = peel(&group, p->group_channels);
  const int column_in_group = peel(&column, p->group_columns);
  const int x = tap_of_phase(phase_x, peel(&k, p->taps_x), p->phases_x, p->spacing_x, p->kernel_size.x);
  const int y = tap_of_phase(phase_y, k, p->phases_y, p->spacing_y, p->kernel_size.y);
  if (column != group || x < 0 || y < 0) return 0.0f;
  from += (int)batch * p->batch_strides.y + inner * p->batch_strides.x + (int)group * p->group_stride +
          column_in_group * p->column_stride + channel * p->channel_stride;
  if (p->repeats.x == 0) return LOAD(FROM_T, from, (y * p->kernel_size.x + x) * p->tap_stride);

  // The sum of the convolution's taps that fall on copies of one pixel.
  const int2 size = p->kernel_size - p->repeats + 1, first = size - 1 - (int2)(x, y);
  const int2 end = min(first + p->repeats, size);
  float sum = 0.0f;
  for (int j = max(first.y, 0); j < end.y; ++j) {
    for (int i = max(first.x, 0); i < end.x; ++i) sum += LOAD(FROM_T, from, (j * size.x + i) * p->tap_stride);
  }
  return sum;
}

__kernel void pack(IN(from), OUT(packed), Packing packing) {
  OPEN_IN(FROM_T, from);
  OPEN_OUT(B_T, packed);
  const int index = get_global_id(0);
  if (index >= packing.count) return;
#if ROUND
  // See gemm_tensor_layout.cl.
  uint batch = index / ROUND;
  const uint row = peel(&batch, packing.packed_columns);
  batch = batch * ROUND + (index % ROUND ^ row % 8 * (ROUND / 8));
  const uint column = (row & ~30) | (row & 6) << 2 | (row & 24) >> 2;
#else
  uint batch = index;
  const uint column = peel(&batch, packing.packed_columns) ^ 1;  // see gemm_core_portable.cl
#endif
  const uint k = peel(&batch, packing.packed_depth);
  STORE(B_T, packed, index, element(&packing, from, batch, k, column));
}
