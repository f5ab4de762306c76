// Brings one round's operands to local memory, in two steps with the multiplication between them:
// fetch() starts the reads, and deposit() stores those that had to pass through registers.

// A work-item gathers one chunk of the depth, for GATHERED_ROWS rows that lie ROW_STEP apart.
#ifndef GATHERERS
#define GATHERERS GROUP_SIZE
#endif
#define ROW_STEP (GATHERERS / ROW_CHUNKS)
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
  __global const B_T* second_b;  // with GATED; with INTEGERS, a chunk of padding
  __global const float *depthwise_filter, *depthwise_bias;
  uint item, row, chunk;
  int column;  // the tile's first, which with GATED is not yet added to `b`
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
                            __global const B_T* b, __global const B_T* second_b) {
  g->a = a + dot2(tile.batch, p->a_batch_strides);
  g->b = b + dot2(tile.batch, p->b_batch_strides) +
         (GATED ? 0 : b_tile_offset(tile.column) + b_chunk_offset(item, p->packed_columns));
  g->second_b = second_b;
  g->column = tile.column;
  g->item = item;
  // Single elements are closest together across neighbouring rows, and vectors along one.
  g->row = GATHER == GATHER_ELEMENTS ? item % ROW_STEP : item / ROW_CHUNKS;
  g->chunk = GATHER == GATHER_ELEMENTS ? item / ROW_STEP : item % ROW_CHUNKS;
  UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
    // The sums of rows past the end are never stored. They repeat the last row, unless that is copied past the
    // nearest cache, where they would all queue for it.
    const int row = tile.row + (int)g->row + i * ROW_STEP;
    g->windows[i] = find_window(p, min(row, p->rows - 1));
    if (GATHER == GATHER_COPIES && row >= p->rows) g->windows[i] = nowhere();
  }
}

#if INTEGERS
// A chunk is read in aligned pieces of PIECE bytes. Past the depth it may hold anything, since the weights
// there are at their zero point. FLIP gives four bytes the signedness that the core takes.
INLINE void fetch_a(Gatherer* g, const Problem* p, int round, __local uint4* stage) {
  UNROLL for (int byte = 0; byte < CHUNK; byte += PIECE) {
    const Tap tap = find_tap(p, round * TILE_DEPTH + g->chunk * CHUNK + byte);
    UNROLL for (int i = 0; i < GATHERED_ROWS; ++i) {
      if (!gathers_row(g, i)) continue;
      __global const A_T* from = g->a + (g->windows[i].offset + tap.offset);
      const bool valid = inside(p, g->windows[i], tap);
#if ASYNC
      const uint to = LOCAL_ADDRESS(stage + a_place(g->row, g->chunk) + a_place(i * ROW_STEP, 0)) + byte;
      // All read the same padding, so it comes through the nearest cache.
      if (PIECE == 16) START_COPY_IF(valid, "cg", 16, to, from);
      if (PIECE == 16 && WINDOWED) START_COPY_IF(!valid & tap.exists, "ca", 16, to, g->second_b);
      if (PIECE < 16) START_COPY_IF(tap.exists, "ca", PIECE, to, valid ? from : (__global const A_T*)g->second_b);
#else
      if (!valid) from = (__global const A_T*)g->second_b;
      uint4 words = 0;
      if (PIECE == 16) words = *(__global const uint4*)from;
      if (PIECE == 8) words.lo = *(__global const uint2*)from;
      if (PIECE == 4) words.x = *(__global const uint*)from;
      words ^= FLIP;
      if (byte == 0) g->held_a[i] = words;
      if (byte == 4) g->held_a[i].y = words.x;
      if (byte == 8) g->held_a[i].hi = words.lo;
      if (byte == 12) g->held_a[i].w = words.x;
#endif
    }
  }
}
#elif GATHER == GATHER_DEPTHWISE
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
#if GATED
  enum { all = B_CHUNKS / 2, own = WARP_COLUMNS / 2 * ROW_CHUNKS, period = 32 * ROW_CHUNKS };
  UNROLL for (int first = 0; first < all; first += GROUP_SIZE) {
    const uint chunk = first + g->item, place = own == all ? chunk : chunk + chunk / own * own;
    if (first + GROUP_SIZE > all && chunk >= all) continue;
    const int offset = round * TILE_DEPTH * p->packed_columns + gated_offset(g->column, first % period + g->item);
    start_weight_copy(stage + A_CHUNKS, place, g->b + offset + first / period * period * CHUNK, true);
    start_weight_copy(stage + A_CHUNKS + own, place, g->second_b + offset + first / period * period * CHUNK, true);
  }
#else
  __global const B_T* b = g->b + round * TILE_DEPTH * p->packed_columns;
  UNROLL for (int turn = 0; turn < B_TURNS; ++turn) {
    if (!gathers_b(g, turn)) continue;
    const int offset = b_chunk_offset(turn * GROUP_SIZE, p->packed_columns);
#if ASYNC && defined(WARP_COLUMNS)  // The portable layout's `b` does not start on 128 bytes.
    start_weight_copy(stage + (A_CHUNKS + turn * GROUP_SIZE), g->item, b + offset, true);
#elif ASYNC
    start_copy(stage + g->item + (A_CHUNKS + turn * GROUP_SIZE), b + offset, true);
#elif INTEGERS
    g->held_b[turn] = *(__global const uint4*)(b + offset);
#else
    g->held_b[turn] = as_uint4(LOAD4(B_T, b, offset));
#endif
  }
#endif
}

#if IN_BACKGROUND
// Has the device's cache fetch the tile's later rounds of `b`, which would otherwise come from memory one by one.
// The first few tiles of a column share that.
INLINE void send_for_b(const Gatherer* g, const Problem* p, Tile tile, int first, int end) {
  const int ways = min((p->rows + TILE_ROWS - 1) / TILE_ROWS, 8), way = tile.row / TILE_ROWS;
  const int round = first + (int)g->item * ways + way;
  if (way >= ways || round >= end) return;
  const int offset = round * TILE_DEPTH * p->packed_columns +
                     (GATED ? b_tile_offset(g->column) : -b_chunk_offset(g->item, 0));
  PREFETCH_BULK(g->b + offset, B_CHUNKS * (GATED ? 8 : 16));
  if (GATED) PREFETCH_BULK(g->second_b + offset, B_CHUNKS * 8);
}
#endif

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
