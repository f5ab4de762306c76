// Group normalisation of channels-last images, in three launches: the moments of each channel over slabs of pixels,
// the statistics of each group, and the results. A moment is a mean and the sum of the squared distances from it,
// since the difference of two large sums would cancel. Follows team.cl and activations.cl.

#define ADD(a, b) ((a) + (b))

// Mirrors its namesake on the host. In the passes over pixels, a team (team.cl) has one vector of channels of one slab.
typedef struct {
  Divisor vectors, slabs, members, groups;  // `vectors` is rounded up to whole work-groups
  int channels, pixels, slab_pixels, images;
} Image;

#define AT_ONCE 8

#define OPEN_SLAB()                                                                    \
  OPEN_IN(X_T, x);                                                                     \
  const Team team = join_team(shape);                                                  \
  uint number = team.row;                                                              \
  const int channel = peel(&number, image.vectors) * WIDTH;                            \
  const int slab = peel(&number, image.slabs);                                         \
  const int pixels = min(image.slab_pixels, image.pixels - slab * image.slab_pixels);  \
  const int turns = channel < image.channels ? turns_over(team, pixels) : 0;           \
  const int step = team.size * image.channels;                                         \
  const int start = (number * image.pixels + slab * image.slab_pixels + team.member) * image.channels + channel

// `moments` is [image][slab][mean or squares][channel].
__kernel void measure_slabs(TeamShape shape, Image image, IN(x), Scaling x_scaling, OUT(moments)) {
  __local Reals first_shared[MAX_GROUP_SIZE], second_shared[MAX_GROUP_SIZE];
  OPEN_OUT(float, moments);
  OPEN_SLAB();
  HAVE_READY(x);
  AWAIT_EARLIER_LAUNCHES();
  // A work-item has few pixels, so distances from its first one are small enough.
  Reals origin = 0.0f, sum = 0.0f, squares = 0.0f;
  for (int turn = 0; turn < turns; turn += AT_ONCE) {
    Reals v[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      v[i] = READ_IF(turn + i < turns, X_T, x, start + (turn + i) * step, x_scaling);
    if (turn == 0) origin = v[0];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      const Reals distance = turn + i < turns ? v[i] - origin : 0.0f;
      sum += distance, squares += distance * distance;
    }
  }
  const Reals shift = sum / (float)max(turns, 1), own = origin + shift;
  Reals mean = own * (float)turns;
  COMBINE_IN_TEAM(team, first_shared, mean, ADD)
  mean /= (float)pixels;
  squares += (own - mean) * (own - mean) * (float)turns - sum * shift;
  COMBINE_IN_TEAM(team, second_shared, squares, ADD)
  if (team.member != 0 || channel >= image.channels) return;
  moments += (number * image.slabs.x + slab) * 2 * image.channels + channel;
  WIDE(STORE)(f32, moments, 0, mean);
  WIDE(STORE)(f32, moments, image.channels, squares);
}

// A team for each group. `terms` is [image][mean, factor or bias][channel].
__kernel void join_slabs(TeamShape shape, Image image, IN(moments), IN(scale), IN(bias),
                         float epsilon, OUT(terms)) {
  __local float first_shared[MAX_GROUP_SIZE], second_shared[MAX_GROUP_SIZE];
  OPEN_IN(float, moments);
  OPEN_IN(SCALE_T, scale);
  OPEN_IN(BIAS_T, bias);
  OPEN_OUT(float, terms);
  const Team team = join_team(shape);
  uint number = team.row;
  const int first = peel(&number, image.groups) * image.members.x;
  const bool exists = number < image.images;
  const int turns = exists ? turns_over(team, image.slabs.x * image.members.x) : 0;
  moments += number * image.slabs.x * 2 * image.channels + first;
  HAVE_READY(moments);
  AWAIT_EARLIER_LAUNCHES();

#define FOR_MOMENTS(total, term)                                                                  \
  _Pragma("unroll 4") for (int turn = 0; turn < turns; ++turn) {                                  \
    uint slab = team.member + turn * team.size;                                                   \
    const int member = peel(&slab, image.members), at = slab * 2 * image.channels + member;       \
    const float pixels = min(image.slab_pixels, image.pixels - (int)slab * image.slab_pixels);    \
    const float own = moments[at];                                                                \
    total += term;                                                                                \
  }
  const float count = (float)image.pixels * image.members.x;
  float mean = 0.0f, squares = 0.0f, spread = 0.0f;
  FOR_MOMENTS(mean, (squares += moments[at + image.channels], own * pixels))
  COMBINE_FLOATS(team, first_shared, mean, ADD)
  mean /= count;
  FOR_MOMENTS(spread, (own - mean) * (own - mean) * pixels)
  squares += spread;
  COMBINE_FLOATS(team, second_shared, squares, ADD)
  const float factor = rsqrt((squares < 0.0f ? 0.0f : squares) / count + epsilon);

  terms += number * 3 * image.channels;
  for (int channel = first + team.member; exists && channel < first + image.members.x; channel += team.size) {
    terms[channel] = mean;
    terms[image.channels + channel] = HAS_SCALE ? factor * LOAD(SCALE_T, scale, channel) : factor;
    terms[2 * image.channels + channel] = HAS_BIAS ? LOAD(BIAS_T, bias, channel) : 0.0f;
  }
}

__kernel void normalize_slabs(TeamShape shape, Image image, IN(x), Scaling x_scaling, IN(terms), float alpha,
                              float beta, OUT(y), Scaling y_scaling) {
  OPEN_IN(float, terms);
  OPEN_OUT(Y_T, y);
  OPEN_SLAB();
  HAVE_READY(x);
  HAVE_READY(terms);
  AWAIT_EARLIER_LAUNCHES();
  if (turns == 0) return;
  terms += number * 3 * image.channels + channel;
  const Reals mean = WIDE(LOAD)(f32, terms, 0), factor = WIDE(LOAD)(f32, terms, image.channels);
  const Reals bias = WIDE(LOAD)(f32, terms, 2 * image.channels);
  for (int turn = 0; turn < turns; turn += AT_ONCE) {
    Reals v[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      v[i] = READ_IF(turn + i < turns, X_T, x, start + (turn + i) * step, x_scaling);
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      const Reals result = WIDE(activate)((v[i] - mean) * factor + bias, alpha, beta);
      if (turn + i < turns) WRITE(Y_T, y, start + (turn + i) * step, y_scaling, result);
    }
  }
}
