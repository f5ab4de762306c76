#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"
#include "kernels/cpu/resample/resample.hpp"

// What a convolution on a matrix unit does with vectors. Its tensors may each be float32 or bfloat16.

namespace inlay::detail::cpu {

template <class Byte>
struct Numbers16Or32 {
  Byte* data = nullptr;
  size_t bytes = sizeof(float);  // of each

  Numbers16Or32 operator+(size_t count) const {
    return {data == nullptr ? data : data + count * bytes, bytes};
  }
};

struct Bf16Results {
  Numbers16Or32<std::byte> values;
  Numbers16Or32<const std::byte> residual;
  Epilogue epilogue;
};

// Adjacent windows of one line of an image, each a few pixels with all their channels. These count numbers.
struct LineWindows {
  const float* line;
  size_t line_length;
  ptrdiff_t first;  // outside the line, windows hold zeros
  size_t stride;
  size_t length;
};

struct Bf16RowKernels {
  // Channels come in multiples of this: one step of the depth, or the width of a tile.
  static constexpr size_t channels = 32;
  // The place of a row of sums that belongs to no output.
  static constexpr size_t dropped = SIZE_MAX;

  // Copies pixels that are `stride` numbers apart, and rounds them if they are not yet.
  void (*stage)(Numbers16Or32<const std::byte> from, size_t stride, size_t pixels, size_t channels,
                std::byte* to);
  // Rounds each of `count` windows into a pixel of its own, which zeros fill up.
  void (*stage_windows)(const LineWindows& windows, size_t count, std::byte* to);
  // Finishes some rows of a DenseTile's sums, as the channels from `channel` on of the pixels at `places`.
  using Finish = void (*)(const float* sums, std::span<const size_t> places, size_t channel,
                          const Bf16Results& results);
  Finish (*finish_for)(const Bf16Results& results);
  // One row of outputs, from bfloat16 to bfloat16.
  void (*max_pool)(const Pooling& pooling, const std::uint16_t* image, const PoolSpan& height,
                   std::uint16_t* out);
};

// Null without AVX-512.
const Bf16RowKernels* bf16_row_kernels(Isa isa);

}  // namespace inlay::detail::cpu
