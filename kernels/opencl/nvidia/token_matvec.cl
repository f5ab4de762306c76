// The kernel of token_share.cl: it finds its share, has the core multiply it, and finishes the results.

INLINE int output_row(const Share* share, int output) {
  const int place = share->first_row + output;
  return TENSOR_LAYOUT ? (place & ~30) | (place & 6) << 2 | (place & 24) >> 2 : place;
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
  __local Room room __attribute__((aligned(128)));
  OPEN_BUNDLED(const X_T, x, y0, 9);
  OPEN_BUNDLED(const GAIN_T, gains, y0, 10);
  OPEN_BUNDLED(const RESIDUAL_T, residual, y0, 11);
  const Problem* p = &problem;
  const int group = get_group_id(0);
  OPEN_PART()
  __global const BIAS_T* second_bias = (__global const BIAS_T*)BUNDLED_START(bias1, y0, 7);

  const int rows = part.y, padding = TENSOR_LAYOUT ? 31 : 7;
  Share share = {open_matrix(&p->sizes, weights, rows), open_matrix(&p->sizes, BUNDLED_START(weights1, y0, 4), rows)};
  share.first_row = (group - part.x) * p->share * 8;
  share.rows = min(p->share * 8, ((rows + padding) & ~padding) - share.first_row);
  const uint item = get_local_id(0), lane = item % 32, warp = same_in_warp(item / 32);

  if (NORMED && group == 0 && item * 32 < p->sizes.depth) PREFETCH(gains + item * 32);
  if (part.z && item < share.rows) PREFETCH(bias + min(output_row(&share, item), rows - 1));
  start_streaming(p, &share, warp, lane, &room);
  HAVE_READY(x);
  HAVE_READY(gains);
  HAVE_READY(residual);
  HAVE_READY(y);
  AWAIT_AND_PREFETCH();

  float2 addends;
  READ_ADDENDS(item)
  multiply_share(p, &share, warp, lane, x, gains, &room);
  barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll 1
  for (int output = item; output < share.rows; output += 32 * WARPS) {
    if (output != item) READ_ADDENDS(output)
    float value = row_sum(p, &room, output / 8 * MATRICES, output % 8) + addends.x;
    value = activate(GATED ? value : value + addends.y, p->alpha, p->beta);
    if (GATED) value *= row_sum(p, &room, output / 8 * 2 + 1, output % 8) + addends.y;
    if (output_row(&share, output) < rows) STORE(Y_T, y, output_row(&share, output), value);
  }
}
