// Resamples two axes of [outer, first, middle, second, inner] by tables, which hold every mode.

// An index below zero marks an output that takes the extrapolation value.
typedef struct {
  int index;
  float weight;
} Sample;

typedef struct {
  Divisor outputs;
  int inputs, taps, first_sample, unused;
} Resampling;

// A cell without weight counts for nothing, whatever it holds.
INLINE Reals weighted(float weight, Reals cell) {
  return WIDE(rounded_product)((Reals)(weight), weight == 0.0f ? (Reals)(0.0f) : cell);
}

__kernel void resize(int items, Divisor vectors, Resampling second, Divisor middles, Resampling first, IN(samples),
                     float extrapolation, IN(x), Scaling x_scaling, OUT(y), Scaling y_scaling) {
  if (get_global_id(0) >= items) return;
  OPEN_IN(Sample, samples);
  OPEN_IN(X_T, x);
  OPEN_OUT(Y_T, y);
  uint outer = get_global_id(0);
  const int column = peel(&outer, vectors) * WIDTH;
  __global const Sample* across = samples + second.first_sample + peel(&outer, second.outputs) * second.taps;
  const int middle = peel(&outer, middles);
  __global const Sample* down = samples + first.first_sample + peel(&outer, first.outputs) * first.taps;

  Reals result = extrapolation;
  if (across[0].index >= 0 && down[0].index >= 0) {
    result = 0.0f;
    for (int j = 0; j < first.taps; ++j) {
      const int line = ((outer * first.inputs + down[j].index) * middles.x + middle) * second.inputs;
      Reals sum = 0.0f;
      for (int i = 0; i < second.taps; ++i) {
        const Reals cell = READ(X_T, x, (line + across[i].index) * vectors.x * WIDTH + column, x_scaling);
        sum += weighted(across[i].weight, cell);
      }
      result += weighted(down[j].weight, sum);
    }
  }
  WRITE(Y_T, y, get_global_id(0) * WIDTH, y_scaling, result);
}
