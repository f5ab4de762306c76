// The product kernel: a pipeline of rounds along the depth, a sum over splits of the depth, and
// the epilogue. See gemm_problem.cl.

#define STAGE_CHUNKS (A_CHUNKS + B_CHUNKS)
// How many rounds the fetches run ahead. A single stage serves problems of a single round.
#define LEAD (STAGES > 1 ? STAGES - 1 - UNFINISHED_ROUNDS : 1)
#define RUNS (ITEM_COLUMNS / RUN)
#define QUADS (ITEM_ROWS * ITEM_COLUMNS / 4)

#if !ASYNC
#define END_COPY_GROUP()
#define AWAIT_COPY_GROUPS(left)
#endif
#if !IN_BACKGROUND
#define AWAIT_MULTIPLIES(left)
#define PUBLISH_STAGE()
#define pin(sums)
#endif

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

INLINE Tile find_tile(const Problem* p) {
  uint rest = GROUP_INDEX(GROUP_SIZE);
  Tile tile;
  tile.column = peel(&rest, p->column_tiles) * TILE_COLUMNS;
  tile.batch.x = peel(&rest, p->inner_batches);
  tile.batch.y = peel(&rest, p->outer_batches);
  tile.row = rest * TILE_ROWS;
  return tile;
}

INLINE void clear(Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) sums[i][j] = 0.0f;
  }
}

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
#if defined(FEWEST_LANES) && ITEM_ROWS == 8
  // Intel's compiler unrolls no loop this long, and would keep the sums in memory.
  STORE_ROW(0) STORE_ROW(1) STORE_ROW(2) STORE_ROW(3) STORE_ROW(4) STORE_ROW(5) STORE_ROW(6) STORE_ROW(7)
#else
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) STORE_ROW(i)
#endif
}

// A tile's partial sums are [split][quad][work-item], in the order that the registers hold them.
INLINE __global float4* partials_of(const Problem* p, __global float4* partials, uint item, int split) {
  return partials + (((int)GROUP_INDEX(GROUP_SIZE) * p->splits + split) * QUADS * GROUP_SIZE + item);
}

INLINE void store_partial(__global float4* to, Sums sums) {
  UNROLL for (int four = 0; four < QUADS; ++four) {
    const float* v = sums[four * 4 / ITEM_COLUMNS] + four * 4 % ITEM_COLUMNS;
    to[four * GROUP_SIZE] = (float4)(v[0], v[1], v[2], v[3]);
  }
}

#if !ASYNC
#define load_coherent(from) *(from)
#endif

// Always in the order of the splits, so the result does not depend on which finished last.
INLINE void add_partials(const Problem* p, __global float4* partials, uint item, Sums sums) {
  clear(sums);
#if HAS_PTX && QUADS <= 8
#pragma unroll 4
#else
#pragma unroll 1
#endif
  for (int split = 0; split < p->splits; ++split) {
    __global const float4* from = partials_of(p, partials, item, split);
    UNROLL for (int four = 0; four < QUADS; ++four) {
      const float4 part = load_coherent(from + four * GROUP_SIZE);
      float* v = sums[four * 4 / ITEM_COLUMNS] + four * 4 % ITEM_COLUMNS;
      v[0] += part.x, v[1] += part.y, v[2] += part.z, v[3] += part.w;
    }
  }
}

#if ASYNC
// Whether the tile's other splits have all stored their sums. The last one leaves the counter at zero.
INLINE bool arrives_last(const Problem* p, __global uint* counters, uint item, __local uint* verdict) {
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (item == 0) *verdict = count_up(counters + GROUP_INDEX(GROUP_SIZE), p->splits - 1) == p->splits - 1;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  return *verdict;
}
#endif

#if GAPS
#define AND_GAPS , Gaps gaps
#define AND_GAPS_WITH_OPERANDS , IN(a), IN(b), IN(bias), IN(residual), Gaps gaps
#else
#define AND_GAPS
#define AND_GAPS_WITH_OPERANDS
#endif

#ifndef DIRECT
#define AND_CORE_ARGUMENTS
#endif

// Work-groups are (tile, split).
__kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void product(
    HANDLE(y), HANDLE(a), HANDLE(b), HANDLE(bias), HANDLE(residual), HANDLE(slopes), HANDLE(partials),
    HANDLE(counters), HANDLE(depthwise_filter), HANDLE(depthwise_bias), Offsets offsets,
    Problem problem AND_GAPS AND_CORE_ARGUMENTS) {
  OPEN_BUNDLED(Y_T, y, y, 0);
  OPEN_BUNDLED(const A_T, a, y, 1);
  OPEN_BUNDLED(const B_T, b, y, 2);
  OPEN_BUNDLED(const BIAS_T, bias, y, 3);
  OPEN_BUNDLED(const RESIDUAL_T, residual, y, 4);
  OPEN_BUNDLED(const SLOPE_T, slopes, y, 5);
  OPEN_BUNDLED(float4, partials, y, 6);
#ifndef DIRECT
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(IN_BACKGROUND ? 1024 : 128)));
#endif
  const Problem* p = &problem;
  const uint item = get_local_id(0);
  const int split = get_group_id(1);
  const Tile tile = find_tile(p);
  const int first = split * p->rounds_per_split;
  const int end = min(first + p->rounds_per_split, (max(p->depth, 1) + TILE_DEPTH - 1) / TILE_DEPTH);

#ifdef DIRECT
  Sums sums;
  start_sums(p, tile, item, split == 0, bias, residual, sums);
  multiply(p, tile, item, first, end, a, B_OPERAND, sums);
#else
  Gatherer gatherer;
#if GATHER == GATHER_DEPTHWISE
  OPEN_BUNDLED(const float, depthwise_filter, y, 8);
  OPEN_BUNDLED(const float, depthwise_bias, y, 9);
  gatherer.depthwise_filter = depthwise_filter;
  gatherer.depthwise_bias = depthwise_bias;
#endif
  start_gathering(&gatherer, p, tile, item, a, b);
#if ASYNC
  // In a chain, constant weights arrive while the layer before is still at work.
  if (!p->has_constant_b) AWAIT_EARLIER_LAUNCHES();
#pragma unroll 1
  for (int stage = 0; stage < min(LEAD, end - first); ++stage) {
    fetch_b(&gatherer, p, first + stage, stages + stage * STAGE_CHUNKS);
  }
  if (p->has_constant_b) AWAIT_EARLIER_LAUNCHES();
#endif
#pragma unroll 1
  for (int stage = 0; stage < LEAD; ++stage) {
    if (first + stage < end) {
      if (!ASYNC) fetch_b(&gatherer, p, first + stage, stages + stage * STAGE_CHUNKS);
      fetch_a(&gatherer, p, first + stage, stages + stage * STAGE_CHUNKS);
      deposit(&gatherer, stages + stage * STAGE_CHUNKS);
    }
    END_COPY_GROUP();
  }
  Sums sums;
  start_sums(p, tile, item, split == 0, bias, residual, sums);
  pin(sums);

  // At least one round runs, even with no depth: a path around the loop would serialise wgmma.
  int round = first, current = 0, next = LEAD % STAGES;
#if HAS_PTX  // Mesa 22 makes invalid SPIR-V of a hint on a `do` loop, and then ends the process.
#pragma unroll 1
#endif
  do {
    const bool more = STAGES > 1 && round + LEAD < end;
    AWAIT_COPY_GROUPS(LEAD - 1);
    PUBLISH_STAGE();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (IN_BACKGROUND) multiply(stages + current * STAGE_CHUNKS, item, sums);
    if (more) fetch(&gatherer, p, round + LEAD, stages + next * STAGE_CHUNKS);
    END_COPY_GROUP();
    if (!IN_BACKGROUND) multiply(stages + current * STAGE_CHUNKS, item, sums);
    if (more) deposit(&gatherer, stages + next * STAGE_CHUNKS);
    AWAIT_MULTIPLIES(UNFINISHED_ROUNDS);
    current = current == STAGES - 1 ? 0 : current + 1;
    next = next == STAGES - 1 ? 0 : next + 1;
  } while (++round < end);
  AWAIT_MULTIPLIES(0);
  pin(sums);
#endif

  if (p->splits > 1) {
    store_partial(partials_of(p, partials, item, split), sums);
#if ASYNC
    OPEN_BUNDLED(uint, counters, y, 7);
    if (!arrives_last(p, counters, item, (__local uint*)stages)) return;
    add_partials(p, partials, item, sums);
#else
    return;
#endif
  }
  store_sums(p, tile, item, slopes, y, sums);
#if GAPS
  if (holds_nan(sums)) mend_outputs(p, &gaps, tile, item, a, b, bias, residual, slopes, y);
#endif
}

#if !ASYNC
// OpenCL 1.2 promises nothing between the work-groups of one launch, so splits need a second.
__kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void join_splits(
    IN(slopes), OUT(y), OUT(partials), Problem problem AND_GAPS_WITH_OPERANDS) {
  OPEN_IN(SLOPE_T, slopes);
  OPEN_OUT(Y_T, y);
  OPEN_OUT(float4, partials);
  Sums sums;
  add_partials(&problem, partials, get_local_id(0), sums);
  const Tile tile = find_tile(&problem);
  store_sums(&problem, tile, get_local_id(0), slopes, y, sums);
#if GAPS
  OPEN_IN(A_T, a);
  OPEN_IN(B_T, b);
  OPEN_IN(BIAS_T, bias);
  OPEN_IN(RESIDUAL_T, residual);
  if (holds_nan(sums)) mend_outputs(&problem, &gaps, tile, get_local_id(0), a, b, bias, residual, slopes, y);
#endif
}
#endif
