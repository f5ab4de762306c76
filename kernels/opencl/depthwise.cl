// Depthwise convolution. A work-item computes WIDTH channels of a tile of outputs, and loads each
// input of the tile once. The host defines TAPS_X, TAPS_Y, STRIDE_X, STRIDE_Y, TILE_X, TILE_Y and
// MULTIPLIER (outputs per input channel). Only tiles of one output may be dilated.
//
// A tile that would overhang the image moves back inside and repeats some of its neighbour's outputs.
// That leaves no branches, which would make the compiler hold every input in a register.
//
// The filter is [tap][channel] floats. For 8-bit operands it holds whole numbers and x is read with
// a scale of one, so the sums are exact: the host keeps them below 2^24.

#define SPAN(outputs, stride, taps) (((outputs)-1) * (stride) + (taps))

#define PARAMETERS                                                                                       \
  int items, Divisor vectors, Divisor tiles_x, Divisor tiles_y, Window window, IN(x), Scaling x_scaling, \
      IN(filter), Epilogue epilogue, IN(channel_terms), IN(residual), OUT(y)

#define DEFINE_DEPTHWISE(name, ROWS, COLUMNS)                                                             \
  __kernel void name(PARAMETERS) {                                                                        \
    if (get_global_id(0) >= items) return;                                                                \
    OPEN_IN(X_T, x);                                                                                      \
    OPEN_IN(float, filter);                                                                               \
    OPEN_IN(float, channel_terms);                                                                        \
    OPEN_IN(RESIDUAL_T, residual);                                                                        \
    OPEN_OUT(Y_T, y);                                                                                     \
    Tile tile = {ROWS, COLUMNS, vectors.x * WIDTH};                                                       \
    uint image = get_global_id(0);                                                                        \
    tile.channel = peel(&image, vectors) * WIDTH;                                                         \
    tile.left = min(peel(&image, tiles_x) * COLUMNS, window.width.outputs.x - COLUMNS);                      \
    tile.top = min(peel(&image, tiles_y) * ROWS, window.height.outputs.x - ROWS);                      \
    tile.image = image;                                                                                   \
    Reals sums[TILE_Y][TILE_X];                                                                           \
    convolve(tile, &window, x, x_scaling, filter, sums);                                                  \
    write_tile(tile, &window, &epilogue, channel_terms, sums, residual, y);                               \
  }

typedef struct {
  int rows, columns;  // constants, once inlined
  int channels;
  int channel, left, top, image;
} Tile;

INLINE void add_line(Tile tile, const Window* window, __global const X_T* x, Scaling x_scaling,
                     __global const float* filter, int line, Reals sums[TILE_Y][TILE_X]) {
  if (line >= SPAN(tile.rows, STRIDE_Y, TAPS_Y)) return;
  const int x_channels = tile.channels / MULTIPLIER;
  const int source_y = source_of(&window->height, tile.top, line);
  Reals inputs[SPAN(TILE_X, STRIDE_X, TAPS_X)];
  UNROLL for (int i = 0; i < SPAN(TILE_X, STRIDE_X, TAPS_X); ++i) {
    if (i >= SPAN(tile.columns, STRIDE_X, TAPS_X)) continue;
    const int source_x = source_of(&window->width, tile.left, i);
    const bool inside = is_inside(&window->height, source_y) & is_inside(&window->width, source_x);
    const int at = (source_y * window->width.inputs + source_x) * x_channels;
    inputs[i] = READ_IF(inside, X_T, x, at, x_scaling);
  }
  UNROLL for (int row = 0; row < TILE_Y; ++row) {
    const int tap_y = line - row * STRIDE_Y;
    if (row >= tile.rows || tap_y < 0 || tap_y >= TAPS_Y) continue;
    UNROLL for (int tap_x = 0; tap_x < TAPS_X; ++tap_x) {
      const Reals weight = WIDE(LOAD)(f32, filter, (tap_y * TAPS_X + tap_x) * tile.channels);
      UNROLL for (int column = 0; column < TILE_X; ++column) {
        if (column < tile.columns) sums[row][column] += inputs[column * STRIDE_X + tap_x] * weight;
      }
    }
  }
}

INLINE void convolve(Tile tile, const Window* window, __global const X_T* x, Scaling x_scaling,
                     __global const float* filter, Reals sums[TILE_Y][TILE_X]) {
  const int x_channels = tile.channels / MULTIPLIER;
  x += tile.image * window->height.inputs * window->width.inputs * x_channels + tile.channel / MULTIPLIER;
  filter += tile.channel;
  UNROLL for (int i = 0; i < TILE_Y * TILE_X; ++i) sums[i / TILE_X][i % TILE_X] = 0.0f;

  // With the lines of a larger filter unrolled, a tile's loads would overflow the registers.
  if (TAPS_X * TAPS_Y <= (tile.rows * tile.columns == 1 ? 49 : 9)) {
    UNROLL for (int line = 0; line < SPAN(TILE_Y, STRIDE_Y, TAPS_Y); ++line) {
      add_line(tile, window, x, x_scaling, filter, line, sums);
    }
  } else {
    _Pragma("unroll 1") for (int line = 0; line < SPAN(TILE_Y, STRIDE_Y, TAPS_Y); ++line) {
      add_line(tile, window, x, x_scaling, filter, line, sums);
    }
  }
}

INLINE void write_tile(Tile tile, const Window* window, const Epilogue* epilogue, __global const float* channel_terms,
                       Reals sums[TILE_Y][TILE_X], __global const RESIDUAL_T* residual, __global Y_T* y) {
  const int height = window->height.outputs.x, width = window->width.outputs.x;
  const Terms terms = read_terms(epilogue, channel_terms, tile.channel);
  UNROLL for (int row = 0; row < TILE_Y; ++row) {
    UNROLL for (int column = 0; column < TILE_X; ++column) {
      if (row >= tile.rows || column >= tile.columns) continue;
      const int pixel = (tile.image * height + tile.top + row) * width + tile.left + column;
      finish(epilogue, &terms, sums[row][column], residual, y, pixel * tile.channels + tile.channel);
    }
  }
}

DEFINE_DEPTHWISE(depthwise_tiles, TILE_Y, TILE_X)
DEFINE_DEPTHWISE(depthwise_points, 1, 1)
