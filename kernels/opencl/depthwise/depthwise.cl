// Depthwise convolution. A work-item computes WIDTH channels of a tile of outputs, and loads each
// input of the tile once. The host defines TAPS_X, TAPS_Y, STRIDE_X, STRIDE_Y, TILE_X, TILE_Y and
// MULTIPLIER (outputs per input channel). Only tiles of one output may be dilated.
//
// A tile that would overhang the image moves back inside and repeats some of its neighbour's outputs.
// That leaves no branches, which would make the compiler hold every input in a register.
//
// The filter is [tap][channel] floats. For 8-bit operands it holds whole numbers and x is read with
// a scale of one, so the sums are exact: the host keeps them below 2^24. With BYTE_DOTS, depthwise_bytes.cl
// comes first, and the filter is as that describes.

#define SPAN(outputs, stride, taps) (((outputs)-1) * (stride) + (taps))

// With the lines of a larger filter unrolled, their loads would overflow the registers.
#if TAPS_X * TAPS_Y <= 9
#define UNROLL_LINES UNROLL
#else
#define UNROLL_LINES _Pragma("unroll 1")
#endif

#define PARAMETERS                                                                                       \
  int items, Divisor vectors, Divisor tiles_x, Divisor tiles_y, Window window, IN(x), Scaling x_scaling, \
      IN(filter), Epilogue epilogue, IN(channel_terms), IN(residual), OUT(y)

#define OPEN_TILE(item, ROWS, COLUMNS)                                                \
  OPEN_IN(X_T, x);                                                                    \
  OPEN_IN(float, filter);                                                             \
  OPEN_IN(float, channel_terms);                                                      \
  OPEN_IN(RESIDUAL_T, residual);                                                      \
  OPEN_OUT(Y_T, y);                                                                   \
  Tile tile = {ROWS, COLUMNS, vectors.x * WIDTH};                                     \
  uint image = item;                                                                  \
  tile.channel = peel(&image, vectors) * WIDTH;                                       \
  tile.left = min(peel(&image, tiles_x) * COLUMNS, window.width.outputs.x - COLUMNS); \
  tile.top = min(peel(&image, tiles_y) * ROWS, window.height.outputs.x - ROWS);       \
  tile.image = image;                                                                 \
  Sum sums[TILE_Y][TILE_X]

#define DEFINE_DEPTHWISE(name, ROWS, COLUMNS)                               \
  __kernel void name(PARAMETERS) {                                          \
    if (get_global_id(0) >= items) return;                                  \
    OPEN_TILE(get_global_id(0), ROWS, COLUMNS);                             \
    convolve(tile, &window, x, x_scaling, filter, -1, sums);                \
    write_tile(tile, &window, &epilogue, channel_terms, sums, residual, y); \
  }

typedef struct {
  int rows, columns;  // constants, once inlined
  int channels;
  int channel, left, top, image;
} Tile;

#if !BYTE_DOTS
typedef Reals Input, Sum;
#define READ_INPUT(inside, x, at, scaling) READ_IF(inside, X_T, x, at, scaling)

INLINE void add_taps(const Input* inputs, int columns, __global const float* filter, int tap_y, int channels, Sum* sums) {
  UNROLL for (int tap_x = 0; tap_x < TAPS_X; ++tap_x) {
    const Reals weight = WIDE(LOAD)(f32, filter, (tap_y * TAPS_X + tap_x) * channels);
    UNROLL for (int column = 0; column < TILE_X; ++column) {
      if (column < columns) sums[column] += inputs[column * STRIDE_X + tap_x] * weight;
    }
  }
}
#define first_sum(filter, channels) 0.0f
#define to_reals(sum) (sum)
#endif

INLINE void add_line(Tile tile, const Window* window, __global const X_T* x, Scaling x_scaling,
                     __global const float* filter, int line, Sum sums[TILE_Y][TILE_X]) {
  if (line >= SPAN(tile.rows, STRIDE_Y, TAPS_Y)) return;
  const int x_channels = tile.channels / MULTIPLIER;
  const int source_y = source_of(&window->height, tile.top, line);
  Input inputs[SPAN(TILE_X, STRIDE_X, TAPS_X)];
  UNROLL for (int i = 0; i < SPAN(TILE_X, STRIDE_X, TAPS_X); ++i) {
    if (i >= SPAN(tile.columns, STRIDE_X, TAPS_X)) continue;
    const int source_x = source_of(&window->width, tile.left, i);
    const bool inside = is_inside(&window->height, source_y) & is_inside(&window->width, source_x);
    const int at = (source_y * window->width.inputs + source_x) * x_channels;
    inputs[i] = READ_INPUT(inside, x, at, x_scaling);
  }
  UNROLL for (int row = 0; row < TILE_Y; ++row) {
    const int tap_y = line - row * STRIDE_Y;
    if (row >= tile.rows || tap_y < 0 || tap_y >= TAPS_Y) continue;
    add_taps(inputs, tile.columns, filter, tap_y, tile.channels, sums[row]);
  }
}

// Sums over every line of the inputs, unless `only_line` names one.
INLINE void convolve(Tile tile, const Window* window, __global const X_T* x, Scaling x_scaling,
                     __global const float* filter, int only_line, Sum sums[TILE_Y][TILE_X]) {
  const int x_channels = tile.channels / MULTIPLIER;
  x += tile.image * window->height.inputs * window->width.inputs * x_channels + tile.channel / MULTIPLIER;
  filter += tile.channel;
  const Sum first = only_line <= 0 ? (Sum)(first_sum(filter, tile.channels)) : (Sum)(0);
  UNROLL for (int i = 0; i < TILE_Y * TILE_X; ++i) sums[i / TILE_X][i % TILE_X] = first;

  if (only_line >= 0) {
    add_line(tile, window, x, x_scaling, filter, only_line, sums);
    return;
  }
  UNROLL_LINES for (int line = 0; line < SPAN(TILE_Y, STRIDE_Y, TAPS_Y); ++line) {
    add_line(tile, window, x, x_scaling, filter, line, sums);
  }
}

INLINE void write_tile(Tile tile, const Window* window, const Epilogue* epilogue, __global const float* channel_terms,
                       Sum sums[TILE_Y][TILE_X], __global const RESIDUAL_T* residual, __global Y_T* y) {
  const int height = window->height.outputs.x, width = window->width.outputs.x;
  const Terms terms = read_terms(epilogue, channel_terms, tile.channel);
  UNROLL for (int row = 0; row < TILE_Y; ++row) {
    UNROLL for (int column = 0; column < TILE_X; ++column) {
      if (row >= tile.rows || column >= tile.columns) continue;
      const int pixel = (tile.image * height + tile.top + row) * width + tile.left + column;
      finish(epilogue, &terms, to_reals(sums[row][column]), residual, y, pixel * tile.channels + tile.channel);
    }
  }
}

DEFINE_DEPTHWISE(depthwise_tiles, TILE_Y, TILE_X)
DEFINE_DEPTHWISE(depthwise_points, 1, 1)

#ifdef TEAMS
// For a tall filter on a small image, where one work-item would wait for each line in turn: a
// work-group computes TEAMS outputs, with a work-item for each line of each.
__kernel void depthwise_lines(PARAMETERS) {
  __local Sum lines[TAPS_Y][TEAMS];
  const int team = get_local_id(0) % TEAMS, line = get_local_id(0) / TEAMS;
  const int item = get_group_id(0) * TEAMS + team;
  OPEN_TILE(min(item, items - 1), 1, 1);
  convolve(tile, &window, x, x_scaling, filter, line, sums);
  lines[line][team] = sums[0][0];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (line != 0 || item >= items) return;
  UNROLL for (int other = 1; other < TAPS_Y; ++other) sums[0][0] += lines[other][team];
  write_tile(tile, &window, &epilogue, channel_terms, sums, residual, y);
}
#endif
