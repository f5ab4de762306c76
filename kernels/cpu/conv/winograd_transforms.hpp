#pragma once

#include <span>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace inlay::detail::cpu {

// Where the outputs of one tile go, and how many of them lie inside the image.
struct OutputTile {
  ptrdiff_t offset;
  size_t rows;
  size_t columns;
};

struct OutputTiles {
  std::span<const OutputTile> tiles;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride;
  size_t channels;
  Output out;
  Epilogue epilogue;
};

// F(outputs, taps) along one axis or along two. It multiplies at `points` = outputs + taps - 1 points per
// axis. In the transformed arrays, points are `point_stride` floats apart, and channels are padded to whole
// vectors.
struct WinogradForm {
  static constexpr size_t max_tile_points = 36;
  static constexpr size_t max_outputs = 4;

  size_t points;
  size_t outputs;
  bool two_axes;

  // `count` floats for each tap, one tap after another.
  void (*transform_filter)(const float* taps, size_t count, float* to, size_t point_stride);
  // Its inverse, to within rounding. Taps that were zero are zero again.
  void (*recover_filter)(const float* from, size_t point_stride, size_t count, float* taps);
  // One tile, whose pixels are listed row by row. Returns about the sum of their squares.
  float (*transform_input)(const float* const* pixels, size_t channels, float* to, size_t point_stride);
  // Applies all of the epilogue but its function.
  void (*transform_outputs)(const float* from, size_t tile_stride, size_t point_stride,
                            const OutputTiles& to);

  size_t taps() const { return points - outputs + 1; }
  size_t tile_taps() const { return two_axes ? taps() * taps() : taps(); }
  size_t tile_points() const { return two_axes ? points * points : points; }
};

std::span<const WinogradForm> winograd_forms(Isa isa);

}  // namespace inlay::detail::cpu
