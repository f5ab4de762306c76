// Brings one round's operands to local memory, in two steps with the multiplication between them:
// fetch() starts the reads, and deposit() stores those that had to pass through registers.

// A work-item gathers one chunk of the depth, for GATHERED_ROWS rows that lie ROW_STEP apart.
#define ROW_STEP (GROUP_SIZE / ROW_CHUNKS)
#define GATHERED_ROWS ((TILE_ROWS + ROW_STEP - 1) / ROW_STEP)
#define B_TURNS ((B_CHUNKS + GROUP_SIZE - 1) / GROUP_SIZE)

#if CHUNK == 8
#define READ_CHUNK READ_8
#else
#define READ_CHUNK READ_4
#endif

typedef struct {
  __global const A_T* a;
  __global const B_T* b;
  __global const float *depthwise_filter, *depthwise_bias;
  uint item, row, chunk;
  Window windows[GATHERED_ROWS];
  uint4 held_a[GATHERED_ROWS];
  uint4 held_b[B_TURNS];
} Gatherer;

INLINE bool gathers_row(const Gatherer* g, int i) {
  return TILE_ROWS % ROW_STEP == 0 || g->row + i * ROW_STEP < TILE_ROWS;
}
INLINE bool gathers_b(const Gatherer* g, int turn) {
  return B_CHUNKS % GROUP_SIZE == 0 || g->item + turn * GROUP_SIZE < B_CHUNKS;
}

INLINE void start_gathering(Gatherer* g, const Problem* p, Tile tile, uint item, __global const A_T* a,
                            __global const B_T* b) {
  g->a = a + dot2(tile.batch, p->a_batch_strides);
  g->b = b + dot2(tile.batch, p->b_batch_strides) + b_tile_offset(tile.column) +
         b_chunk_offset(item, p->packed_columns);
  g->item = item;
  // Single elements are closest together across neighbouring rows, and vectors along one.
  g->row = GATHER == GATHER_ELEMENTS ? item % ROW_STEP : item / ROW_CHUNKS;
  g->chunk = GATHER == GATHER_ELEMENTS ? item / ROW_STEP : item % ROW_CHUNKS;
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    // Rows past the end repeat the last; their sums are never stored.
    g->windows[i] = find_window(p, min(tile.row + (int)g->row + i * ROW_STEP, p->rows - 1));
  }
}

#if GATHER == GATHER_DEPTHWISE
// The filter is [tap][channel].
INLINE void fetch_a(Gatherer* g, const Problem* p, int round, __local uint4* stage) {
  const int k = round * TILE_DEPTH + g->chunk * CHUNK;
  const int channel = k < p->depth ? k : 0;
  float bias[CHUNK] = {0.0f}, sums[GATHERED_ROWS][CHUNK];
  if (p->has_depthwise_bias) READ_CHUNK(f32, g->depthwise_bias + channel, bias);
  UNROLL for (int i = 0; i < GATHERED_ROWS * CHUNK; ++i) sums[i / CHUNK][i % CHUNK] = bias[i % CHUNK];
#if TAPS_Y <= 3
#pragma unroll
#else
#pragma unroll 1
#endif
  for (int y = 0; y < TAPS_Y; ++y) {
    UNROLL for (int x = 0; x < TAPS_X; ++x) {
      const int2 shift = (int2)(x, y) * p->dilation;
      const Tap tap = {shift, dot2(shift, p->pixel_strides) + channel, true};
      float weights[CHUNK];
      READ_CHUNK(f32, g->depthwise_filter + ((y * TAPS_X + x) * p->depth + channel), weights);
      UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
        // An unconditional load lets the compiler start all of them at once.
        const bool valid = inside(p, g->windows[i], tap);
        float pixel[CHUNK];
        READ_CHUNK(A_T, g->a + (valid ? g->windows[i].offset + tap.offset : 0), pixel);
        UNROLL for (int e = 0; e < CHUNK; ++e) sums[i][e] =
            valid ? mad(pixel[e], weights[e], sums[i][e]) : sums[i][e];
      }
    }
  }
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    UNROLL for (int e = 0; e < CHUNK; ++e) {
      sums[i][e] = DEPTHWISE_ACTIVATION(sums[i][e], p->depthwise_alpha, p->depthwise_beta);
    }
    g->held_a[i] = k < p->depth ? to_chunk(sums[i]) : (uint4)(0);
  }
}
#else
INLINE void fetch_a(Gatherer* g, const Problem* p, int round, __local uint4* stage) {
  const uint k = round * TILE_DEPTH + g->chunk * CHUNK;
  Tap taps[CHUNK];
  UNROLL for (int e = 0; e < (GATHER == GATHER_ELEMENTS ? CHUNK : 1); ++e) taps[e] = find_tap(p, k + e);
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    if (!gathers_row(g, i)) continue;
#if GATHER == GATHER_COPIES
    start_copy(stage + a_place(g->row, g->chunk) + a_place(i * ROW_STEP, 0),
               g->a + (g->windows[i].offset + taps[0].offset), inside(p, g->windows[i], taps[0]));
#else
    float values[CHUNK] = {0.0f};
#if GATHER == GATHER_VECTORS
    if (inside(p, g->windows[i], taps[0]))
      READ_CHUNK(A_T, g->a + (g->windows[i].offset + taps[0].offset), values);
#else
    UNROLL for (int e = 0; e < CHUNK; ++e) { values[e] = gather_element(p, g->a, g->windows[i], taps[e]); }
#endif
    g->held_a[i] = to_chunk(values);
#endif
  }
}
#endif

// Packed `b` has whole rounds and a tile of slack at its end, so nothing here can be out of bounds.
INLINE void fetch_b(Gatherer* g, const Problem* p, int round, __local uint4* stage) {
  __global const B_T* b = g->b + round * TILE_DEPTH * p->packed_columns;
  UNROLL for (int turn = 0; turn < B_TURNS; ++turn) {
    if (!gathers_b(g, turn)) continue;
    const int offset = b_chunk_offset(turn * GROUP_SIZE, p->packed_columns);
#if ASYNC
    start_copy(stage + g->item + (A_CHUNKS + turn * GROUP_SIZE), b + offset, true);
#else
    g->held_b[turn] = as_uint4(LOAD4(B_T, b, offset));
#endif
  }
}

INLINE void fetch(Gatherer* g, const Problem* p, int round, __local uint4* stage) {
  fetch_b(g, p, round, stage);
  fetch_a(g, p, round, stage);
}

INLINE void deposit(const Gatherer* g, __local uint4* stage) {
#if GATHER != GATHER_COPIES
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    if (gathers_row(g, i)) stage[a_place(g->row, g->chunk) + a_place(i * ROW_STEP, 0)] = g->held_a[i];
  }
#endif
#if !ASYNC
  UNROLL for (int turn = 0; turn < B_TURNS; ++turn) {
    if (gathers_b(g, turn)) stage[A_CHUNKS + g->item + turn * GROUP_SIZE] = g->held_b[turn];
  }
#endif
}
