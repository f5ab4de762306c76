// Winograd's F(4x4, 3x3): a 3x3 convolution as 36 matrix products, with a quarter of the multiplications.
// A patch is 4x4 outputs, or the 6x6 inputs under them. These kernels follow gemm_problem.cl.
//
// The transforms mix all of a patch's inputs, so each output gets the rounding error of the largest, and any
// NaN or infinity, whether its window holds that input or not. A patch is therefore convolved directly if its
// sums are not finite, or if its largest input is WIDEST_RANGE times all those of some window.
#define WIDEST_RANGE 128.0f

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

// Filters become [36][channel][column], and then their own nine taps.
// The strides are those of a column, a tap and a channel.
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
    matrices[(36 + tap) * count + index] = g[tap / 3 * 6 + tap % 3];
  }
  UNROLL for (int i = 0; i < 3; ++i) transform_filter(g + i * 6, 1);
  UNROLL for (int j = 0; j < 6; ++j) transform_filter(g + j, 6);
  UNROLL for (int point = 0; point < 36; ++point) matrices[point * count + index] = g[point];
}

// The largest magnitude in a patch, and the least that any of its outputs has as the largest in its window.
INLINE float2 range_of(const float* d, int2 outputs) {
  float across[24];
  UNROLL for (int i = 0; i < 24; ++i) {
    const float* three = d + i / 4 * 6 + i % 4;
    across[i] = fmax(fmax(fabs(three[0]), fabs(three[1])), fabs(three[2]));
  }
  float2 range = (float2)(0.0f, INFINITY);
  UNROLL for (int i = 0; i < 16; ++i) {
    const float window = fmax(fmax(across[i], across[i + 4]), across[i + 8]);
    range.x = fmax(range.x, window);
    range.y = fmin(range.y, (i % 4 < outputs.x) & (i / 4 < outputs.y) ? window : INFINITY);
  }
  return range;
}

// The input becomes [36][patch][channel]. The problem's rows are patches. Each has `teams` of work-items, a
// channel to each, and a team writes the largest of its ranges.
__kernel void winograd_input(IN(a), OUT(matrices), OUT(ranges), Problem problem, Divisor teams,
                             Divisor team_size) {
  OPEN_IN(A_T, a);
  OPEN_OUT(float, matrices);
  OPEN_OUT(float2, ranges);
  uint team = get_global_id(0);
  const int member = peel(&team, team_size);
  uint patch = team;
  const int channel = peel(&patch, teams) * team_size.x + member;
  const bool exists = (patch < (uint)problem.rows) & (channel < problem.depth);
  const Window window = find_window(&problem, patch);
  float d[36];
  UNROLL for (int point = 0; point < 36; ++point) {
    const int2 shift = (int2)(point % 6, point / 6);
    const Tap tap = {shift, dot2(shift, problem.pixel_strides) + channel * problem.a_channel_stride, exists};
    d[point] = gather_element(&problem, a, window, tap);
  }
  float2 range = range_of(d, problem.output_size - (window.corner + problem.padding));
  UNROLL for (int i = 0; i < 6; ++i) transform_input(d + i * 6, 1);
  UNROLL for (int j = 0; j < 6; ++j) transform_input(d + j, 6);
  if (exists) {
    const int index = patch * problem.depth + channel, count = problem.rows * problem.depth;
    UNROLL for (int point = 0; point < 36; ++point) matrices[point * count + index] = d[point];
  }

#if HAS_PTX  // A team is a warp.
  UNROLL for (int bit = 1; bit < 32; bit *= 2) {
    range = fmax(range, (float2)(from_lane_xor(range.x, bit), from_lane_xor(range.y, bit)));
  }
  if (exists & (member == 0)) ranges[team] = range;
#else
  __local float2 shared[MAX_GROUP_SIZE];
  shared[get_local_id(0)] = range;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (exists & (member == 0)) {
    for (uint other = 1; other < team_size.x; ++other) range = fmax(range, shared[get_local_id(0) + other]);
    ranges[team] = range;
  }
#endif
}

// One column of a patch's outputs, with what the epilogue takes for it.
typedef struct {
  int image, left, top, column;
  float bias, slope;
} Outputs;

INLINE void write_output(const Problem* p, const Outputs* to, int x, int y, float sum,
                         __global const RESIDUAL_T* residual, __global Y_T* outputs) {
  const int2 at = (int2)(to->left + x, to->top + y), size = p->output_size;
  if (at.x >= size.x || at.y >= size.y) return;
  const int place = ((to->image * size.y + at.y) * size.x + at.x) * p->y_row_stride + to->column;
  const float extra = p->has_residual ? LOAD(RESIDUAL_T, residual, place) : 0.0f;
  STORE(Y_T, outputs, place, finish(p, sum + to->bias + extra, to->slope));
}

// A line at a time, so as to need no more registers than the transform.
BRANCHING void convolve_directly(const Problem* p, const Outputs* to, uint patch, __global const A_T* a,
                                 __global const float* b, __global const RESIDUAL_T* residual, __global Y_T* y) {
  const Window window = find_window(p, patch);
  const int matrix = p->b_batch_strides.x;
  b += 36 * matrix + (to->column ^ 1);  // see gemm_core_portable.cl
#pragma unroll 1
  for (int line = 0; line < 4; ++line) {
    float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
#pragma unroll 1
    for (int tap_y = 0; tap_y < 3; ++tap_y) {
#pragma unroll 2
      for (int channel = 0; channel < p->depth; ++channel) {
        float inputs[6];
        UNROLL for (int x = 0; x < 6; ++x) {
          const int2 shift = (int2)(x, line + tap_y);
          const Tap tap = {shift, dot2(shift, p->pixel_strides) + channel * p->a_channel_stride, true};
          inputs[x] = gather_element(p, a, window, tap);
        }
        UNROLL for (int tap_x = 0; tap_x < 3; ++tap_x) {
          const float weight = b[(tap_y * 3 + tap_x) * matrix + channel * p->packed_columns];
          UNROLL for (int x = 0; x < 4; ++x) sums[x] += inputs[x + tap_x] * weight;
        }
      }
    }
    UNROLL for (int x = 0; x < 4; ++x) write_output(p, to, x, line, sums[x], residual, y);
  }
}

// Sums of [36][patch][column] become the output, through the epilogue.
__kernel void winograd_output(IN(sums), IN(ranges), IN(a), IN(b), IN(bias), IN(residual), IN(slopes), OUT(y),
                              Problem problem, Divisor columns, int teams) {
  OPEN_IN(float, sums);
  OPEN_IN(float2, ranges);
  OPEN_IN(A_T, a);
  OPEN_IN(float, b);
  OPEN_IN(BIAS_T, bias);
  OPEN_IN(RESIDUAL_T, residual);
  OPEN_IN(SLOPE_T, slopes);
  OPEN_OUT(Y_T, y);
  const int index = get_global_id(0), count = problem.rows * problem.columns;
  if (index >= count) return;
  float m[36];
  UNROLL for (int point = 0; point < 36; ++point) m[point] = sums[point * count + index];

  Outputs to;
  uint patch = index;
  to.column = peel(&patch, columns);
  uint image = patch;
  to.left = peel(&image, problem.positions_x) * 4;
  to.top = peel(&image, problem.positions_y) * 4;
  to.image = image;
  to.bias = problem.has_bias ? LOAD(BIAS_T, bias, to.column) : 0.0f;
  to.slope = SLOPES ? LOAD(SLOPE_T, slopes, to.column) : 0.0f;
  float2 range = 0.0f;
  for (int first = 0; first < teams; first += 4) {
    UNROLL for (int i = 0; i < 4; ++i) range = fmax(range, ranges[patch * teams + min(first + i, teams - 1)]);
  }

  UNROLL for (int i = 0; i < 6; ++i) transform_output(m + i * 6, 1);
  UNROLL for (int j = 0; j < 4; ++j) transform_output(m + j, 6);
  float total = 0.0f;
  UNROLL for (int pixel = 0; pixel < 16; ++pixel) total += m[pixel / 4 * 6 + pixel % 4];
  if (isfinite(total) & (range.x <= WIDEST_RANGE * range.y)) {
    UNROLL for (int pixel = 0; pixel < 16; ++pixel) {
      write_output(&problem, &to, pixel % 4, pixel / 4, m[pixel / 4 * 6 + pixel % 4], residual, y);
    }
  } else {
    convolve_directly(&problem, &to, patch, a, b, residual, y);
  }
}
