// Kernels that write out rows of a matrix (matrix.cl) as Y_T, eight weights for each work-item.

INLINE void spread_eight(float8 v, float* to) {
  to[0] = v.s0, to[1] = v.s1, to[2] = v.s2, to[3] = v.s3, to[4] = v.s4, to[5] = v.s5, to[6] = v.s6, to[7] = v.s7;
}

#ifdef ROUND

// Packs `columns` rows from `first` on as a GEMM's right operand; see gemm_pack.cl, also for ROUND.
__kernel void expand(IN(weights), OUT(y), MatrixSizes sizes, int rows, int first, int columns,
                     Divisor packed_columns, int items) {
  if (get_global_id(0) >= items) return;
  OPEN_OUT(Y_T, y);
  const Matrix matrix = open_matrix(&sizes, weights_base + weights_offset, rows);
  uint rest = get_global_id(0);
#if ROUND
  const uint eighth = rest % (ROUND / 8);
  rest /= ROUND / 8;
  const uint place = peel(&rest, packed_columns);
  const uint column = (place & ~30) | (place & 6) << 2 | (place & 24) >> 2, k = rest * ROUND + eighth * 8;
#else
  const uint place = peel(&rest, packed_columns);
  const uint column = place ^ 1, k = rest * 8;
#endif
  float8 eight = 0.0f;
  if (column < columns && k < sizes.depth) eight = read_eight(&sizes, matrix, first + column, k);
  eight = select((float8)(0.0f), eight, (int)k + (int8)(0, 1, 2, 3, 4, 5, 6, 7) < sizes.depth);
#if ROUND == 64
  STORE8(Y_T, y, (rest * packed_columns.x + place) * ROUND + (eighth ^ place % 8) * 8, eight);
#elif ROUND
  y += (rest * packed_columns.x + place) * ROUND;
  STORE4(Y_T, y, (2 * eighth ^ place % 8) * 4, eight.lo);
  STORE4(Y_T, y, ((2 * eighth + 1) ^ place % 8) * 4, eight.hi);
#else
  float values[8];
  spread_eight(eight, values);
  UNROLL for (int i = 0; i < 8; ++i) STORE(Y_T, y, (k + i) * packed_columns.x + place, values[i]);
#endif
}

#else

// `steps` are those of y, for an index and along a row.
__kernel void gather_rows(IN(weights), IN(indices), OUT(y), FAULT, MatrixSizes sizes, int rows, int wide,
                          int2 steps, Divisor eighths, int items) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(int, indices);
  OPEN_OUT(Y_T, y);
  uint number = get_global_id(0);
  const int k = peel(&number, eighths) * 8;
  const long index = wide ? ((__global const long*)indices)[number] : indices[number];
  if (index < -rows || index >= rows) {
    RAISE_FAULT();
    return;
  }
  const Matrix matrix = open_matrix(&sizes, weights_base + weights_offset, rows);
  float values[8];
  spread_eight(read_eight(&sizes, matrix, index < 0 ? index + rows : index, k), values);
  UNROLL for (int i = 0; i < 8; ++i) {
    if (k + i < sizes.depth) STORE(Y_T, y, number * steps.x + (k + i) * steps.y, values[i]);
  }
}

#endif
