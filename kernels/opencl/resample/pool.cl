// Pooling, WIDTH channels to a work-item. The host defines TAPS_X, TAPS_Y and TAPS_Z, AVERAGE,
// and POSITIONS (with WIDTH 1) where a maximum's place is wanted too. With IN_STEPS, an average adds up
// integers of type SUM, and the scale of x is its ratio to that of y. With SAME_STEPS, a maximum needs no scale.

#if TAPS_X * TAPS_Y * TAPS_Z <= 25
#define FOR_TAPS(tap, count) UNROLL for (int tap = 0; tap < count; ++tap)
#else
#define FOR_TAPS(tap, count) for (int tap = 0; tap < count; ++tap)
#endif

// How many taps count in an average's divisor.
INLINE int counted_taps(const Axis* axis, int output, int taps, int count_padding) {
  const int low = count_padding ? -axis->before : 0;
  const int high = axis->inputs + (count_padding ? axis->after : 0);
  int count = 0;
  for (int tap = 0; tap < taps; ++tap) {
    count += source_of(axis, output, tap) >= low && source_of(axis, output, tap) < high;
  }
  return count;
}

__kernel void pool(int items, Divisor vectors, Window window, int count_padding, IN(x), Scaling x_scaling, OUT(y),
                   Scaling y_scaling, OUT(positions)) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  OPEN_OUT(long, positions);
  const int channels = vectors.x * WIDTH;
  uint rest = get_global_id(0);
  const int channel = peel(&rest, vectors) * WIDTH;
  const int4 at = output_position(&window, rest);
  x += at.w * window.depth.inputs * window.height.inputs * window.width.inputs * channels + channel;

  Reals result = AVERAGE ? 0.0f : -INFINITY;
  int best = -1;
  if (SAME_STEPS) x_scaling.x = 1.0f;
#if IN_STEPS
  WIDE(SUM) sum = 0;
  const float ratio = x_scaling.x;
  x_scaling.x = 1.0f;
#endif
  FOR_TAPS(k, TAPS_Z) FOR_TAPS(j, TAPS_Y) FOR_TAPS(i, TAPS_X) {
    const int3 source = (int3)(source_of(&window.width, at.x, i), source_of(&window.height, at.y, j),
                               source_of(&window.depth, at.z, k));
    const bool inside = is_inside(&window.width, source.x) && is_inside(&window.height, source.y) &&
                        is_inside(&window.depth, source.z);
    const int pixel = (source.z * window.height.inputs + source.y) * window.width.inputs + source.x;
    const Reals loaded = READ_IF(inside, X_T, x, pixel * channels, x_scaling);
    const Reals v = inside || AVERAGE ? loaded : (Reals)(-INFINITY);
#if POSITIONS
    if (inside && (best < 0 || v > result || (isnan(v) && !isnan(result)))) best = pixel;
#endif
#if IN_STEPS
    sum += PASTE(convert_, WIDE(SUM))(v);
#else
    result = AVERAGE ? result + v : LARGER(result, v);
#endif
  }
  const float divisor = max(1, counted_taps(&window.width, at.x, TAPS_X, count_padding) *
                                   counted_taps(&window.height, at.y, TAPS_Y, count_padding) *
                                   counted_taps(&window.depth, at.z, TAPS_Z, count_padding));
#if IN_STEPS
  WRITE_STEPS(Y_T, y, get_global_id(0) * WIDTH, y_scaling, WIDE(convert_float)(sum) * rounded_quotient(ratio, divisor));
#elif SAME_STEPS
  WRITE_STEPS(Y_T, y, get_global_id(0) * WIDTH, y_scaling, result);
#else
  WRITE(Y_T, y, get_global_id(0) * WIDTH, y_scaling, AVERAGE ? result / divisor : result);
#endif
  if (POSITIONS) positions[get_global_id(0)] = best;
}
