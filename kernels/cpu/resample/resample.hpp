#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// Pooling and interpolation of floats, with channels last.

namespace inlay::detail::cpu {

// Along one axis, the cells of a pooling window that lie inside the input.
struct PoolSpan {
  size_t first = 0;  // in floats
  size_t cells = 0;
  float divisor = 1;  // this axis's factor of an average's
};

struct PoolAxis {
  std::vector<PoolSpan> spans;  // one per output
  size_t step = 0;              // between the cells of a window, in floats
};

struct Pooling {
  bool average = false;
  size_t channels = 0;
  PoolAxis depth;
  PoolAxis height;
  PoolAxis width;
};

// Output o is the sum over t < taps of weights[o * taps + t] times the slice indices[o * taps + t].
// A slice of weight zero is not read, so its NaNs and infinities stay out.
struct Interpolation {
  size_t taps = 1;
  size_t slice = 1;  // floats
  const std::int32_t* indices = nullptr;
  const float* weights = nullptr;
};

// An interpolation of single floats, for where each vector of outputs reads within one vector of inputs.
struct LaneTable {
  size_t taps = 0;
  size_t outputs = 0;
  std::vector<std::int32_t> starts;  // of each vector's inputs
  std::vector<std::int32_t> picks;   // [vector, tap, lane], counted from the start
  std::vector<float> weights;        // likewise; empty if elements are only moved

  // Without starts if some outputs read too far apart. `how` may lack weights.
  static LaneTable of(const Interpolation& how, size_t inputs, size_t outputs, size_t lanes);
};

struct ResampleKernels {
  size_t lanes;
  // One row of outputs.
  void (*pool)(const Pooling& pooling, const float* image, const PoolSpan& depth, const PoolSpan& height,
               float* out);
  // Outputs [begin, end) of those that start at `out`.
  void (*interpolate)(const Interpolation& how, const float* in, size_t begin, size_t end, float* out);
  void (*interpolate_lanes)(const LaneTable& table, const float* in, float* out);
};

const ResampleKernels& resample_kernels(Isa isa);

}  // namespace inlay::detail::cpu
