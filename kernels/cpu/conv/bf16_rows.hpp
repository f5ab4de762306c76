#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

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

// Adjacent rows of a tile's sums that are adjacent pixels of the output.
struct TileRows {
  size_t first;
  size_t count;
  size_t out;
};

struct Bf16RowKernels {
  // Channels come in multiples of this: one step of the depth, or the width of a tile.
  static constexpr size_t channels = 32;

  // Copies pixels that are `stride` numbers apart, and rounds them if they are not yet.
  void (*stage)(Numbers16Or32<const std::byte> from, size_t stride, size_t pixels, size_t channels,
                std::byte* to);
  // Finishes the columns of a DenseTile's sums from `channel` on.
  void (*finish)(const float* sums, std::span<const TileRows> rows, size_t stride, size_t channel,
                 const Bf16Results& results);
};

// Null without AVX-512.
const Bf16RowKernels* bf16_row_kernels(Isa isa);

}  // namespace inlay::detail::cpu
