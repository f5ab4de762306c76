#pragma once

#include <numeric>
#include <vector>

#include "kernels/cpu/conv/conv.hpp"

// A transposed convolution is several ordinary ones, one for each position within its stride: each has some
// of the taps, and writes a lattice of the outputs.

namespace inlay::detail::cpu {

// Some of one axis's taps, in the order of the inputs that they read.
struct Taps {
  size_t count = 1;
  size_t first = 0;
  ptrdiff_t step = 1;
  size_t distance = 1;  // between the inputs of two of them
  size_t phase = 0;     // (output + padding) % stride

  size_t at(size_t index) const { return to_size(to_signed(first) + to_signed(index) * step); }
};

// Evenly spaced outputs along one axis, and the first input that each reads.
struct Lattice {
  size_t count;
  ptrdiff_t in_first;
  size_t in_step;
  size_t out_first;
  size_t out_step;
};

// An ordinary convolution has one phase. In a transposed one, tap t belongs to phase t * dilation % stride.
inline std::vector<Taps> taps_by_phase(const FilterAxis& axis, bool transposed) {
  if (!transposed) return {{.count = axis.taps, .distance = axis.dilation}};
  const size_t common = std::gcd(axis.stride, axis.dilation);
  std::vector<Taps> phases(axis.stride);
  for (size_t phase = 0; phase < axis.stride; ++phase) {
    phases[phase] = {0, 0, -to_signed(axis.stride / common), axis.dilation / common, phase};
  }
  for (size_t tap = 0; tap < axis.taps; ++tap) {
    Taps& taps = phases[tap * axis.dilation % axis.stride];
    taps.first = tap;
    ++taps.count;
  }
  return phases;
}

inline Lattice lattice_of_phase(const FilterAxis& filter, const ImageAxis& image, const Taps& taps,
                                bool transposed) {
  if (!transposed) return {image.output, -image.before, filter.stride, 0, 1};
  const ptrdiff_t stride = to_signed(filter.stride);
  const size_t first = to_size(((to_signed(taps.phase) - image.before) % stride + stride) % stride);
  const size_t count = first < image.output ? ceil_div(image.output - first, filter.stride) : 0;
  const ptrdiff_t in_first =
      (to_signed(first) + image.before - to_signed(taps.first * filter.dilation)) / stride;
  return {count, in_first, 1, first, filter.stride};
}

}  // namespace inlay::detail::cpu
