// Squeeze and excitation: y = x * second(first(mean of x over its pixels)), in two launches. A
// work-group has SLICE channels of one share of an image's pixels. The first layer is linear up to
// its activation, so `squeeze` applies it to each work-group's own sums, and `excite` adds those up.
//
// The host defines GROUP_SIZE, SLICE, MOST_HIDDEN, X_T, Y_T and the three activations.

#define LANES (SLICE / 4)
#define PIXEL_STEP (GROUP_SIZE / LANES)

// Mirrors Excitation on the host.
typedef struct {
  int pixels, pixels_per_share, channels, hidden;
  float first_alpha, first_beta, second_alpha, second_beta, last_alpha, last_beta;
} Excitation;

// A work-group's part of x. Work-groups are (slice, share, image).
typedef struct {
  int channel, width;  // of the slice
  int start;           // where this work-item's channels are in the image's first pixel
  int pixel, end;      // this work-item's first pixel, and the end of the share
} Part;

INLINE Part find_part(const Excitation* e) {
  const int lane = get_local_id(0) % LANES, first = get_group_id(1) * e->pixels_per_share;
  Part part;
  part.channel = get_group_id(0) * SLICE;
  part.width = min(SLICE, e->channels - part.channel);
  part.start = (int)get_group_id(2) * e->pixels * e->channels + part.channel + lane * 4;
  part.pixel = first + get_local_id(0) / LANES;
  part.end = lane * 4 < part.width ? min(first + e->pixels_per_share, e->pixels) : 0;
  return part;
}

// to[column] = the sum of a matrix's rows, each times its factor if there are any. Work-items that
// have no column of their own share the rows.
INLINE void add_rows(__global const float* matrix, int rows, int columns, int stride, bool weighted,
                     __local const float* factors, __local float* spare, __local float* to) {
  const int item = get_local_id(0), width = min(columns, GROUP_SIZE);
  const int members = min(GROUP_SIZE / width, 32), member = item / width;
  for (int first = 0; first < columns; first += width) {
    const int column = first + item % width;
    const int end = member < members && column < columns ? rows : 0;
    float sum = 0.0f;
#pragma unroll 8
    for (int row = member; row < end; row += members) {
      sum += matrix[row * stride + column] * (weighted ? factors[row] : 1.0f);
    }
    spare[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member == 0 && column < columns) {
      for (int other = 1; other < members; ++other) sum += spare[other * width + item];
      to[column] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}

// `layers` holds the first's weights [channel][hidden] and bias, then the second's [hidden][channel]
// and bias. `partials` is [image][share][slice][hidden].
#define EXCITATION_KERNEL(name)                                               \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void name( \
      HANDLE(x), HANDLE(layers), HANDLE(partials), HANDLE(y), Offsets offsets, Excitation e)

EXCITATION_KERNEL(squeeze) {
  __local float spare[GROUP_SIZE * 4], means[SLICE], hidden[MOST_HIDDEN];
  OPEN_BUNDLED(const X_T, x, x, 0);
  OPEN_BUNDLED(const float, layers, x, 1);
  OPEN_BUNDLED(float, partials, x, 2);
  const int item = get_local_id(0);
  const Part part = find_part(&e);
  float4 sums = 0.0f;
#pragma unroll 8
  for (int pixel = part.pixel; pixel < part.end; pixel += PIXEL_STEP) {
    sums += LOAD4(X_T, x, part.start + pixel * e.channels);
  }
  vstore4(sums, item, spare);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item < SLICE) {
    float sum = 0.0f;
    UNROLL for (int row = 0; row < PIXEL_STEP; ++row) sum += spare[row * SLICE + item];
    means[item] = sum / e.pixels;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  add_rows(layers + part.channel * e.hidden, part.width, e.hidden, e.hidden, true, means, spare, hidden);
  const int group = (get_group_id(2) * NUM_GROUPS(1) + get_group_id(1)) * NUM_GROUPS(0) + get_group_id(0);
  for (int i = item; i < e.hidden; i += GROUP_SIZE) partials[group * e.hidden + i] = hidden[i];
}

EXCITATION_KERNEL(excite) {
  __local float spare[GROUP_SIZE], gates[SLICE], hidden[MOST_HIDDEN];
  OPEN_BUNDLED(const X_T, x, x, 0);
  OPEN_BUNDLED(const float, layers, x, 1);
  OPEN_BUNDLED(const float, partials, x, 2);
  OPEN_BUNDLED(Y_T, y, x, 3);
  __global const float* first_bias = layers + e.channels * e.hidden;
  __global const float* second = first_bias + e.hidden;
  __global const float* second_bias = second + e.hidden * e.channels;
  const int item = get_local_id(0), groups = NUM_GROUPS(0) * NUM_GROUPS(1);
  const Part part = find_part(&e);
  const float gate_bias = item < part.width ? second_bias[part.channel + item] : 0.0f;

  add_rows(partials + (int)get_group_id(2) * groups * e.hidden, groups, e.hidden, e.hidden, false, gates, spare, hidden);
  for (int i = item; i < e.hidden; i += GROUP_SIZE) {
    hidden[i] = FIRST_ACTIVATION(hidden[i] + first_bias[i], e.first_alpha, e.first_beta);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  add_rows(second + part.channel, e.hidden, part.width, e.channels, true, hidden, spare, gates);
  if (item < SLICE) {
    gates[item] = item < part.width ? SECOND_ACTIVATION(gates[item] + gate_bias, e.second_alpha, e.second_beta) : 0.0f;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // x and y may share a buffer, so the compiler would not move a load ahead of a store by itself.
  const float4 gate = VLOAD4(float, item % LANES, gates);
  for (int pixel = part.pixel; pixel < part.end; pixel += 4 * PIXEL_STEP) {
    float4 values[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      values[i] = LOAD4(X_T, x, part.start + min(pixel + i * PIXEL_STEP, part.end - 1) * e.channels) * gate;
    }
    UNROLL for (int i = 0; i < 4; ++i) {
      if (pixel + i * PIXEL_STEP >= part.end) continue;
      STORE4(Y_T, y, part.start + (pixel + i * PIXEL_STEP) * e.channels, activate4(values[i], e.last_alpha, e.last_beta));
    }
  }
}
