// How a work-item's float sums start, and how they become results. See gemm_problem.cl.

// Reads a run of columns into `to`. Only the first `count` exist.
#if ALIGNED_OUTPUT && RUN == 8
#define READ_RUN(T, from, count, to) READ_8(T, from, to)
#elif ALIGNED_OUTPUT
#define READ_RUN(T, from, count, to) READ_4(T, from, to)
#else
#define READ_RUN(T, from, count, to) \
  UNROLL for (int e = 0; e < RUN; ++e) to[e] = e < (count) ? LOAD(T, from, e) : 0.0f
#endif

INLINE void write_run(__global Y_T* to, int count, const float* v) {
#if ALIGNED_OUTPUT && RUN == 8
  STORE8(Y_T, to, 0, (float8)(v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]));
#elif ALIGNED_OUTPUT
  STORE4(Y_T, to, 0, (float4)(v[0], v[1], v[2], v[3]));
#else
  UNROLL for (int e = 0; e < RUN; ++e) {
    if (e < count) STORE(Y_T, to, e, v[e]);
  }
#endif
}

#if CLAMPS_HALVES
// Rounding keeps the order of numbers, so a clamp can follow it, and take two at a time.
INLINE uint4 finish_halves(const Problem* p, const float* sums) {
  const uint low = pack_halves(p->alpha, p->alpha), high = pack_halves(p->beta, p->beta);
  uint pairs[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    pairs[i] = pack_halves(sums[2 * i], sums[2 * i + 1]);
    asm("max.NaN.f16x2 %0, %0, %1; min.NaN.f16x2 %0, %0, %2;" : "+&r"(pairs[i]) : "r"(low), "r"(high));
  }
  return (uint4)(pairs[0], pairs[1], pairs[2], pairs[3]);
}
#endif

// The sums start from the bias and the residual, whose reads so overlap the first fetches.
INLINE void start_sums(const Problem* p, Tile tile, uint item, bool first_split, __global const BIAS_T* bias,
                       __global const RESIDUAL_T* residual, Sums sums) {
  clear(sums);
  if (!first_split) return;
  // Places outside y read some other element instead, which spares a branch for each.
  int columns[RUNS];
  UNROLL for (int run = 0; run < RUNS; ++run) {
    columns[run] = tile.column + column_in_tile(item, run);
    if (columns[run] >= p->columns) columns[run] = 0;
  }
  if (p->has_residual) {
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
      const int offset = max(output_offset(p, tile, row_in_tile(item, i)), 0);
      UNROLL for (int run = 0; run < RUNS; ++run) {
        READ_RUN(RESIDUAL_T, residual + (offset + columns[run]), p->columns - columns[run],
                 (sums[i] + run * RUN));
      }
    }
  }
  if (p->has_bias) {
    UNROLL for (int run = 0; run < RUNS; ++run) {
      float values[RUN];
      READ_RUN(BIAS_T, bias + tile.batch.x * p->channel_batch_stride + columns[run],
               p->columns - columns[run], values);
      UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
        UNROLL for (int e = 0; e < RUN; ++e) sums[i][run * RUN + e] += values[e];
      }
    }
  }
}

#if SLOPES
#define READ_SLOPES(column, to)                                                                         \
  if (column >= p->columns) continue;                                                                   \
  READ_RUN(SLOPE_T, slopes + tile.batch.x * p->channel_batch_stride + column, p->columns - column, to);
#else
#define READ_SLOPES(column, to)
#endif

#define STORE_ROW(i)                                                                                     \
  {                                                                                                      \
    const int offset = output_offset(p, tile, row_in_tile(item, i));                                     \
    UNROLL for (int run = 0; run < RUNS; ++run) {                                                        \
      const int column = tile.column + column_in_tile(item, run);                                        \
      float values[RUN] = {0.0f};                                                                        \
      READ_SLOPES(column, values)                                                                        \
      UNROLL for (int e = 0; e < RUN; ++e) { values[e] = finish(p, sums[i][run * RUN + e], values[e]); } \
      if ((offset >= 0) & (column < p->columns))                                                         \
        write_run(y + (offset + column), p->columns - column, values);                                   \
    }                                                                                                    \
  }

INLINE void store_sums(const Problem* p, Tile tile, uint item, __global const SLOPE_T* slopes,
                       __global Y_T* y, Sums sums) {
#if CLAMPS_HALVES
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    const int offset = output_offset(p, tile, row_in_tile(item, i));
    UNROLL for (int run = 0; run < RUNS; ++run) {
      const int column = tile.column + column_in_tile(item, run);
      const uint4 halves = finish_halves(p, sums[i] + run * RUN);
      if ((offset >= 0) & (column < p->columns)) *(__global uint4*)(y + (offset + column)) = halves;
    }
  }
#elif defined(FEWEST_LANES) && ITEM_ROWS == 8
  // Intel's compiler unrolls no loop this long, and would keep the sums in memory.
  STORE_ROW(0) STORE_ROW(1) STORE_ROW(2) STORE_ROW(3) STORE_ROW(4) STORE_ROW(5) STORE_ROW(6) STORE_ROW(7)
#else
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) STORE_ROW(i)
#endif
}

#if GATED
#define SECOND (ITEM_COLUMNS / 2)  // the first sum of the second matrix
#if GATED_RUN == 8
#define READ_GATED_RUN READ_8
#else
#define READ_GATED_RUN READ_4
#endif

INLINE int output_column(Tile tile, uint item, int sum) {
  return tile.column + warp_column(item) / 2 + sum * 4 + item % 4 * GATED_RUN;
}

INLINE void start_gated_sums(const Problem* p, Tile tile, uint item, int biased, __global const BIAS_T* bias,
                             __global const BIAS_T* second_bias, Sums sums) {
  clear(sums);
  if (biased == 0) return;
  UNROLL for (int j = 0; j < ITEM_COLUMNS; j += GATED_RUN) {
    const int column = output_column(tile, item, j % SECOND);
    if ((biased >> j / SECOND & 1) == 0 || column >= p->columns) continue;
    UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
      READ_GATED_RUN(BIAS_T, (j < SECOND ? bias : second_bias) + column, (sums[i] + j));
    }
  }
}

INLINE void store_gated_sums(const Problem* p, Tile tile, uint item, __global Y_T* y, Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    const int offset = output_offset(p, tile, row_in_tile(item, i));
    UNROLL for (int j = 0; j < SECOND; j += GATED_RUN) {
      const int column = output_column(tile, item, j);
      float v[RUN];
      UNROLL for (int e = 0; e < GATED_RUN; ++e) v[e] = finish(p, sums[i][j + e], 0.0f) * sums[i][SECOND + j + e];
      if ((offset < 0) | (column >= p->columns)) continue;
      if (GATED_RUN == 8) write_run(y + (offset + column), RUN, v);
      if (GATED_RUN == 4) STORE4(Y_T, y, offset + column, (float4)(v[0], v[1], v[2], v[3]));
    }
  }
}

#define START_SUMS(first_split) start_gated_sums(p, tile, item, first_split ? p->has_bias : 0, bias, second_bias, sums)
#define STORE_SUMS() store_gated_sums(p, tile, item, y, sums)
#else
#define START_SUMS(first_split) start_sums(p, tile, item, first_split, bias, residual, sums)
#define STORE_SUMS() store_sums(p, tile, item, slopes, y, sums)
#endif
