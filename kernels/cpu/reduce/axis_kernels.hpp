#pragma once

#include <cstdint>

#include <inlay/ops/functions.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// Kernels on floats that work along one axis of a dense tensor.

namespace inlay::detail::cpu {

// Some of the lines along an axis: `count` of them, each of `size` elements that lie `stride` apart. With a
// stride of 1 the lines follow one another; otherwise they lie side by side.
struct Lines {
  size_t count = 0;
  size_t size = 0;
  size_t stride = 1;
};

enum class Reduction : std::uint8_t { sum, max, min, product };

struct RowNormalization {
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool rms = false;
};

// activation((x - centre) * factor + bias), with lists that go by channel. The activation is one that
// GroupNormalize takes.
struct ChannelNormalization {
  const float* centres = nullptr;
  const float* factors = nullptr;
  const float* biases = nullptr;
  Activation activation;
};

struct ReduceKernels {
  // Writes one result for each line, divided by `divisor`.
  void (*reduce)(Reduction reduction, const float* in, const Lines& lines, float divisor, float* out);
  // The same for the squares of the distances from each line's centre, or from zero without `centres`.
  void (*sum_squares)(const float* in, const Lines& lines, const float* centres, float divisor, float* out);
  // The first position of each line's largest or smallest element. False if it met a NaN, which it cannot
  // rank.
  bool (*find_extreme)(const float* in, const Lines& lines, bool largest, std::int64_t* out);
};

// The result may lie over the input.
struct RescaleKernels {
  void (*softmax)(const float* in, const Lines& lines, bool log, float* out);
  // The stride is 1.
  void (*normalize)(const float* in, const Lines& lines, const RowNormalization& how, float* out);
  // Each line is a channel, and there are as many as the stride.
  void (*normalize_channels)(const float* in, const Lines& lines, const ChannelNormalization& how,
                             float* out);
};

const ReduceKernels& reduce_kernels(Isa isa);
const RescaleKernels& rescale_kernels(Isa isa);

}  // namespace inlay::detail::cpu
