// Passes before and after a product that does not gather or finish for itself. They follow
// gemm_problem.cl.

// Writes `a` out as rows of B_T, eight elements for each work-item, padded with zeros.
__kernel void unfold(IN(a), OUT(rows), Problem problem, Divisor runs_per_row) {
  OPEN_IN(A_T, a);
  OPEN_OUT(B_T, rows);
  uint row = get_global_id(0);
  const uint k = peel(&row, runs_per_row) * 8;
  if (row >= (uint)problem.rows) return;
  const Window window = find_window(&problem, row);
  float v[8];
#if GATHER != GATHER_ELEMENTS && !WINDOWED
  READ_8(A_T, a + (window.offset + k), v);
#else
  UNROLL for (int e = 0; e < 8; ++e) v[e] = gather_element(&problem, a, window, find_tap(&problem, k + e));
#endif
  STORE8(B_T, rows, get_global_id(0) * 8, (float8)(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]));
}

// The epilogue for sums that a library made from the portable core's packing, so with columns swapped in
// pairs.
__kernel void finish_sums(IN(sums), IN(bias), IN(residual), IN(slopes), OUT(y), Problem problem,
                          Divisor columns, int sum_columns) {
  OPEN_IN(float, sums);
  OPEN_IN(BIAS_T, bias);
  OPEN_IN(RESIDUAL_T, residual);
  OPEN_IN(SLOPE_T, slopes);
  OPEN_OUT(Y_T, y);
  const uint index = get_global_id(0);
  uint row = index;
  const uint column = peel(&row, columns);
  if (row >= (uint)problem.rows) return;
  float sum = sums[row * sum_columns + (column ^ 1)];
  if (problem.has_bias) sum += LOAD(BIAS_T, bias, column);
  if (problem.has_residual) sum += LOAD(RESIDUAL_T, residual, index);
  STORE(Y_T, y, row * problem.y_row_stride + column, finish(&problem, sum, SLOPES ? LOAD(SLOPE_T, slopes, column) : 0.0f));
}
