// Winograd's F(4x4, 3x3): a 3x3 convolution as 36 matrix products, with a quarter of the multiplications.
// A patch is 4x4 outputs, or the 6x6 inputs under them. These kernels follow product_problem.cl.

// The interpolation points are 0, +-NEAR, +-FAR and infinity. These round far less than 1 and 2 do.
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

// Each transform works in place on numbers that lie `step` apart.
INLINE void transform_filter(float* g, int step) {
  const float a = g[0], b = g[step], c = g[2 * step];
  const float near_scale = 1.0f / (2.0f * NEAR2 * (NEAR2 - FAR2)),
              far_scale = 1.0f / (2.0f * FAR2 * (FAR2 - NEAR2));
  g[0] = a * (1.0f / (NEAR2 * FAR2));
  g[step] = (a + NEAR * b + NEAR2 * c) * near_scale;
  g[2 * step] = (a - NEAR * b + NEAR2 * c) * near_scale;
  g[3 * step] = (a + FAR * b + FAR2 * c) * far_scale;
  g[4 * step] = (a - FAR * b + FAR2 * c) * far_scale;
  g[5 * step] = c;
}

INLINE void transform_input(float* d, int step) {
  const float d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
  const float near_even = d4 - FAR2 * d2, near_odd = NEAR * (d3 - FAR2 * d1);
  const float far_even = d4 - NEAR2 * d2, far_odd = FAR * (d3 - NEAR2 * d1);
  d[0] = NEAR2 * FAR2 * d0 - (NEAR2 + FAR2) * d2 + d4;
  d[step] = near_even + near_odd;
  d[2 * step] = near_even - near_odd;
  d[3 * step] = far_even + far_odd;
  d[4 * step] = far_even - far_odd;
  d[5 * step] = NEAR2 * FAR2 * d1 - (NEAR2 + FAR2) * d3 + d5;
}

INLINE void transform_output(float* m, int step) {
  const float near_even = m[step] + m[2 * step], near_odd = NEAR * (m[step] - m[2 * step]);
  const float far_even = m[3 * step] + m[4 * step], far_odd = FAR * (m[3 * step] - m[4 * step]);
  m[0] += near_even + far_even;
  m[step] = near_odd + far_odd;
  m[2 * step] = NEAR2 * near_even + FAR2 * far_even;
  m[3 * step] = NEAR2 * near_odd + FAR2 * far_odd + m[5 * step];
}

// Filters become [36][channel][column]. The strides are those of a column, a tap and a channel.
__kernel void winograd_filter(IN(filter), OUT(matrices), Divisor columns, int count, int4 strides) {
  OPEN_IN(A_T, filter);
  OPEN_OUT(float, matrices);
  const int index = get_global_id(0);
  if (index >= count) return;
  uint channel = index;
  const int column = peel(&channel, columns);
  float g[36];
  UNROLL for (int tap = 0; tap < 9; ++tap) {
    g[tap / 3 * 6 + tap % 3] = LOAD(A_T, filter, column * strides.x + tap * strides.y + channel * strides.z);
  }
  UNROLL for (int i = 0; i < 3; ++i) transform_filter(g + i * 6, 1);
  UNROLL for (int j = 0; j < 6; ++j) transform_filter(g + j, 6);
  UNROLL for (int point = 0; point < 36; ++point) matrices[point * count + index] = g[point];
}

// The input becomes [36][patch][channel]. The problem's rows are patches.
__kernel void winograd_input(IN(a), OUT(matrices), Problem problem) {
  OPEN_IN(A_T, a);
  OPEN_OUT(float, matrices);
  const int index = get_global_id(0), count = problem.rows * problem.depth;
  if (index >= count) return;
  uint patch = index;
  const int channel = peel(&patch, problem.channels);
  const Window window = find_window(&problem, patch);
  float d[36];
  UNROLL for (int point = 0; point < 36; ++point) {
    const int2 shift = (int2)(point % 6, point / 6);
    const Tap tap = {dot2(shift, problem.pixel_strides) + channel * problem.a_channel_stride, shift, true};
    d[point] = gather_element(&problem, a, window, tap);
  }
  UNROLL for (int i = 0; i < 6; ++i) transform_input(d + i * 6, 1);
  UNROLL for (int j = 0; j < 6; ++j) transform_input(d + j, 6);
  UNROLL for (int point = 0; point < 36; ++point) matrices[point * count + index] = d[point];
}

// Sums of [36][patch][column] become the output, through the epilogue.
__kernel void winograd_output(IN(sums), IN(bias), IN(residual), IN(slopes), OUT(y), Problem problem,
                              Divisor columns) {
  OPEN_IN(float, sums);
  OPEN_IN(BIAS_T, bias);
  OPEN_IN(RESIDUAL_T, residual);
  OPEN_IN(SLOPE_T, slopes);
  OPEN_OUT(Y_T, y);
  const int index = get_global_id(0), count = problem.rows * problem.columns;
  if (index >= count) return;
  float m[36];
  UNROLL for (int point = 0; point < 36; ++point) m[point] = sums[point * count + index];
  UNROLL for (int i = 0; i < 6; ++i) transform_output(m + i * 6, 1);
  UNROLL for (int j = 0; j < 4; ++j) transform_output(m + j, 6);

  uint image = index;
  const int column = peel(&image, columns);
  const int left = peel(&image, problem.positions_x) * 4;
  const int top = peel(&image, problem.positions_y) * 4;
  const int2 size = problem.output_size;
  const float base = problem.has_bias ? LOAD(BIAS_T, bias, column) : 0.0f;
  const float slope = SLOPES ? LOAD(SLOPE_T, slopes, column) : 0.0f;
  UNROLL for (int pixel = 0; pixel < 16; ++pixel) {
    const int2 at = (int2)(left + pixel % 4, top + pixel / 4);
    if (at.x >= size.x || at.y >= size.y) continue;
    const int place = ((image * size.y + at.y) * size.x + at.x) * problem.y_row_stride + column;
    const float extra = problem.has_residual ? LOAD(RESIDUAL_T, residual, place) : 0.0f;
    STORE(Y_T, y, place, finish(&problem, m[pixel / 4 * 6 + pixel % 4] + base + extra, slope));
  }
}
