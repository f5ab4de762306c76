// The product kernel: a pipeline of rounds along the depth, a sum over splits of the depth, and
// the epilogue. See gemm_problem.cl.

// How many rounds the fetches run ahead. A single stage serves problems of a single round.
#define LEAD (STAGES > 1 ? STAGES - 1 - UNFINISHED_ROUNDS : 1)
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

// A tile's partial sums are [split][quad][work-item], in the order that the registers hold them.
INLINE __global float4* partials_of(const Problem* p, __global float4* partials, uint item, int split) {
  return partials + (((int)GROUP_INDEX(GROUP_SIZE) * p->splits + split) * QUADS * GROUP_SIZE + item);
}

INLINE void store_partial(__global float4* to, Sums sums) {
  UNROLL for (int four = 0; four < QUADS; ++four) {
    const SUM* v = sums[four * 4 / ITEM_COLUMNS] + four * 4 % ITEM_COLUMNS;
    to[four * GROUP_SIZE] = as_float4((PASTE(SUM, 4))(v[0], v[1], v[2], v[3]));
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
      const PASTE(SUM, 4) part = PASTE(as_, PASTE(SUM, 4))(load_coherent(from + four * GROUP_SIZE));
      SUM* v = sums[four * 4 / ITEM_COLUMNS] + four * 4 % ITEM_COLUMNS;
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

// Work-groups are (tile, split).
__kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void product(GEMM_ARGUMENTS) {
#ifndef DIRECT
  __local uint4 stages[STAGES * STAGE_CHUNKS] __attribute__((aligned(IN_BACKGROUND ? 1024 : 128)));
#endif
  OPEN_TILE(GROUP_INDEX(GROUP_SIZE));
  OPEN_BUNDLED(float4, partials, y, 6);
  const uint item = get_local_id(0);
  const int split = get_group_id(1);
  const int first = split * p->rounds_per_split;
  const int end = min(first + p->rounds_per_split, (max(p->depth, 1) + TILE_DEPTH - 1) / TILE_DEPTH);

#ifdef DIRECT
  Sums sums;
  START_SUMS(split == 0);
  multiply(p, tile, item, first, end, a, B_OPERAND, sums);
#else
  Gatherer gatherer;
#if GATHER == GATHER_DEPTHWISE
  OPEN_BUNDLED(const float, depthwise_filter, y, 8);
  OPEN_BUNDLED(const float, depthwise_bias, y, 9);
  gatherer.depthwise_filter = depthwise_filter;
  gatherer.depthwise_bias = depthwise_bias;
#endif
  start_gathering(&gatherer, p, tile, item, a, b, second_b);
#if INTEGERS && ASYNC
  __local uint4 terms[TERM_CHUNKS];
  for (int chunk = item; chunk < TERM_CHUNKS; chunk += GROUP_SIZE) start_copy(terms + chunk, terms_of(p, tile, bias) + chunk, true);
#elif INTEGERS
  const TileTerms terms = terms_of(p, tile, bias);
#endif
#if ASYNC
  // In a chain, constant weights arrive while the layer before is still at work.
  if (!p->has_constant_b) AWAIT_EARLIER_LAUNCHES();
#pragma unroll 1
  for (int stage = 0; stage < min(LEAD, end - first); ++stage) {
    fetch_b(&gatherer, p, first + stage, stages + stage * STAGE_CHUNKS);
  }
#if IN_BACKGROUND
  if (p->has_constant_b) send_for_b(&gatherer, p, tile, first + LEAD, end);
#endif
#if !INTEGERS
  if (p->has_bias & 1 && tile.row == 0 && item < TILE_COLUMNS / 8)
    PREFETCH(bias + min(tile.column + (int)item * 8, p->columns - 1));
#endif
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
  START_SUMS(split == 0);
  pin(sums);

  // At least one round runs, even with no depth: a path around the loop would serialise wgmma.
  int round = first, current = 0, next = LEAD % STAGES;
#if HAS_PTX  // Mesa 22 makes invalid SPIR-V of a hint on a `do` loop, and then ends the process.
#pragma unroll 1
#endif
  do {
    const bool more = STAGES > 1 && round + LEAD < end;
    AWAIT_COPY_GROUPS(LEAD - 1);
    if (GATHER != GATHER_COPIES) PUBLISH_STAGE();
    barrier(CLK_LOCAL_MEM_FENCE);
    if (IN_BACKGROUND) multiply(stages + current * STAGE_CHUNKS, item, sums);
    if (more) fetch(&gatherer, p, round + LEAD, stages + next * STAGE_CHUNKS);
    END_COPY_GROUP();
    if (!IN_BACKGROUND) multiply(stages + current * STAGE_CHUNKS, item, sums);
#if ROW_SUMS
    add_rows(stages + current * STAGE_CHUNKS, item, row_sums);
#endif
    if (more) deposit(&gatherer, stages + next * STAGE_CHUNKS);
    AWAIT_MULTIPLIES(UNFINISHED_ROUNDS);
    current = current == STAGES - 1 ? 0 : current + 1;
    next = next == STAGES - 1 ? 0 : next + 1;
  } while (++round < end);
  AWAIT_MULTIPLIES(0);
  pin(sums);
#endif
#if ROW_SUMS
  subtract_rows(&integers, row_sums, sums);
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
  STORE_SUMS();
#if GAPS
  if (holds_nan(sums)) mend_outputs(p, &gaps, tile, item, a, b, bias, residual, slopes, y);
#endif
}

#if !ASYNC && !INTEGERS
#if GAPS
#define AND_GAPS_WITH_OPERANDS , IN(a), IN(b), IN(bias), IN(residual), Gaps gaps
#else
#define AND_GAPS_WITH_OPERANDS
#endif

// OpenCL 1.2 promises nothing between the work-groups of one launch, so splits need a second.
__kernel MANY_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void join_splits(
    IN(slopes), OUT(y), OUT(partials), Problem problem AND_GAPS_WITH_OPERANDS) {
  OPEN_IN(SLOPE_T, slopes);
  OPEN_OUT(Y_T, y);
  OPEN_OUT(float4, partials);
  Sums sums;
  add_partials(&problem, partials, get_local_id(0), sums);
  const Tile tile = find_tile(&problem, GROUP_INDEX(GROUP_SIZE));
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
