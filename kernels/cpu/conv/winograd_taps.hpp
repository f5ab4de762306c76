#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// The products of F(4x4,3x3) for a filter that is transformed in registers as it is used. With few tiles that
// takes less time than reading four times as many weights from memory.

namespace inlay::detail::cpu {

struct TapProducts {
  static constexpr size_t slice_depth = 32;
  static constexpr size_t tiles_together = 4;

  const float* taps;  // [slice, vector of columns, tap, input in the slice, lane]
  size_t depth;       // whole slices
  size_t width;       // whole vectors
  size_t tiles;
  const float* inputs;  // transformed: [point, tile, input]
  size_t input_point_stride;
  float* products;  // [point, tile, column], with room for whole groups of tiles
  size_t product_point_stride;
};

using MultiplyTaps = void (*)(const TapProducts& job);

// Null without AVX-512, whose registers it needs.
MultiplyTaps tap_products_kernel(Isa isa);

}  // namespace inlay::detail::cpu
