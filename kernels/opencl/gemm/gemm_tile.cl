// The arguments of a product kernel, and how a work-group finds its tile among them. See gemm_problem.cl.

#define STAGE_CHUNKS (A_CHUNKS + B_CHUNKS)
#define RUNS (ITEM_COLUMNS / RUN)

INLINE void clear(Sums sums) {
  UNROLL for (int i = 0; i < ITEM_ROWS; ++i) {
    UNROLL for (int j = 0; j < ITEM_COLUMNS; ++j) sums[i][j] = 0;
  }
}

INLINE Tile find_tile(const Problem* p, uint rest) {
  Tile tile;
  tile.column = peel(&rest, p->column_tiles) * (GATED ? TILE_COLUMNS / 2 : TILE_COLUMNS);
  tile.batch.x = peel(&rest, p->inner_batches);
  tile.batch.y = peel(&rest, p->outer_batches);
  tile.row = rest * TILE_ROWS;
  return tile;
}

#if GAPS
#define AND_MORE , Gaps gaps
#elif INTEGERS
#define AND_MORE , Integers integers
#elif SIBLINGS
#define AND_MORE , Siblings siblings
#else
#define AND_MORE
#endif

#ifndef DIRECT
#define AND_CORE_ARGUMENTS
#endif

#if SIBLINGS
// Mirrors its namesake on the host. Each has its first column among all, its columns, its packed columns, and
// whether it has a bias.
typedef struct {
  int4 of[2];
} Siblings;

// They have no residual, slopes or depthwise filter, and take those places.
#define GEMM_HANDLES                                                                                            \
  HANDLE(y), HANDLE(a), HANDLE(b), HANDLE(bias), HANDLE(b0), HANDLE(bias0), HANDLE(partials), HANDLE(counters), \
      HANDLE(y0), HANDLE(b1), HANDLE(bias1), HANDLE(y1)
#define OPEN_EPILOGUE()                     \
  __global const RESIDUAL_T* residual = 0; \
  __global const SLOPE_T* slopes = 0
#else
#define GEMM_HANDLES                                                                                 \
  HANDLE(y), HANDLE(a), HANDLE(b), HANDLE(bias), HANDLE(residual), HANDLE(slopes), HANDLE(partials), \
      HANDLE(counters), HANDLE(depthwise_filter), HANDLE(depthwise_bias)
#define OPEN_EPILOGUE()                           \
  OPEN_BUNDLED(const RESIDUAL_T, residual, y, 4); \
  OPEN_BUNDLED(const SLOPE_T, slopes, y, 5)
#endif
#define GEMM_ARGUMENTS GEMM_HANDLES, Offsets offsets, Problem problem AND_MORE AND_CORE_ARGUMENTS

#if GATED
#define CHOOSE_SIBLING()                                                               \
  __global const B_T* second_b = (__global const B_T*)BUNDLED_START(b0, y, 4);         \
  __global const BIAS_T* second_bias = (__global const BIAS_T*)BUNDLED_START(bias0, y, 5); \
  const Problem* p = &problem
#elif SIBLINGS
#define TAKE_SIBLING(number, b_place, y_place)                                       \
  {                                                                                  \
    const int4 sibling = siblings.of[number];                                        \
    tile.column -= sibling.x;                                                        \
    own.columns = own.y_row_stride = sibling.y;                                      \
    own.packed_columns = sibling.z, own.has_bias = sibling.w;                        \
    b = (__global const B_T*)BUNDLED_START(b##number, y, b_place);                   \
    bias = (__global const BIAS_T*)BUNDLED_START(bias##number, y, b_place + 1);      \
    y = (__global Y_T*)BUNDLED_START(y##number, y, y_place);                         \
  }
#define CHOOSE_SIBLING()                                        \
  __global const B_T* second_b = 0;                             \
  Problem own = problem;                                        \
  own.has_residual = 0;                                         \
  if (tile.column >= siblings.of[1].x) TAKE_SIBLING(1, 9, 11)   \
  else if (tile.column >= siblings.of[0].x) TAKE_SIBLING(0, 4, 8) \
  const Problem* p = &own
#else
#define CHOOSE_SIBLING()                                     \
  __global const B_T* second_b = (__global const B_T*)bias; \
  const Problem* p = &problem
#endif

// Declares `tile`, `p` and the operands.
#define OPEN_TILE(index)                   \
  OPEN_BUNDLED(Y_T, y, y, 0);              \
  OPEN_BUNDLED(const A_T, a, y, 1);        \
  OPEN_BUNDLED(const B_T, b, y, 2);        \
  OPEN_BUNDLED(const BIAS_T, bias, y, 3);  \
  OPEN_EPILOGUE();                         \
  Tile tile = find_tile(&problem, index);  \
  CHOOSE_SIBLING()
