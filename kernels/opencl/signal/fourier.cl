// One pass of Stockham's fast Fourier transform, of any radix, with a work-item for each result. The first pass
// reads x and the last writes y; between them the signals are complex floats, as [outer, length, inner].
// The host defines X_T and Y_T.

// Mirrors fourier.cpp.
typedef struct {
  Divisor inner, results;  // results along the axis
  Divisor before, after;   // the length of the transforms that this pass joins, and of those that it makes
  int count, length, radix, spacing;  // spacing is length / radix
  int x_size, x_parts, given, mirrored;
  int y_parts, is_first, is_last;
  float gain;
} Pass;

// The missing half of a one-sided spectrum mirrors the other, conjugated.
BRANCHING float2 read_sample(const Pass* p, __global const X_T* x, int outer, int k, int inner) {
  const bool turns = p->mirrored && k > p->length - k;
  const int source = turns ? p->length - k : k;
  if (source >= p->given) return 0.0f;
  const int at = ((outer * p->x_size + source) * p->inner.x + inner) * p->x_parts;
  const float second_part = p->x_parts == 2 ? LOAD(X_T, x, at + 1) : 0.0f;
  return (float2)(LOAD(X_T, x, at), turns ? -second_part : second_part);
}

__kernel void fourier_pass(Pass p, IN(roots), IN(from), OUT(to)) {
  OPEN_IN(float2, roots);
  OPEN_IN(uchar, from);
  OPEN_OUT(uchar, to);
  const uint index = get_global_id(0);
  if (index >= (uint)p.count) return;
  uint outer = index;
  const int inner = peel(&outer, p.inner);
  const int result = peel(&outer, p.results);
  uint transform = result;
  const uint frequency = peel(&transform, p.after);
  const int first = transform * p.before.x + frequency - divide(frequency, p.before) * p.before.x;
  const uint turn = frequency * divide(p.length, p.after);

  float2 sum = 0.0f;
  uint power = 0;
  for (int term = 0; term < p.radix; ++term) {
    const int k = first + term * p.spacing;
    const float2 sample = p.is_first ? read_sample(&p, (__global const X_T*)from, outer, k, inner)
                                     : ((__global const float2*)from)[(outer * p.length + k) * p.inner.x + inner];
    const float2 root = roots[power];
    sum += (float2)(sample.x * root.x - sample.y * root.y, sample.x * root.y + sample.y * root.x);
    power += turn;
    power -= power >= (uint)p.length ? p.length : 0;
  }
  if (!p.is_last) {
    ((__global float2*)to)[index] = sum;
    return;
  }
  // The middle of a real signal's spectrum is exactly real; rounding noise would flip the sign of its phase.
  if (p.x_parts == 1 && result == p.length - result) sum.y = 0.0f;
  STORE(Y_T, (__global Y_T*)to, index * p.y_parts, sum.x * p.gain);
  if (p.y_parts == 2) STORE(Y_T, (__global Y_T*)to, index * 2 + 1, sum.y * p.gain);
}
