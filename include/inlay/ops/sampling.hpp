#pragma once

#include <inlay/ops/image.hpp>

// Operators that read an image at positions which are themselves data.

namespace inlay::op {

/// What lies beyond an image's edge.
enum class Outside : std::uint8_t { zeros, border, reflection };

enum class GridUnits : std::uint8_t {
  corner_edges,    ///< -1 and 1 are the outer edges of the first and last cells.
  corner_centres,  ///< -1 and 1 are their centres.
  cells,           ///< 0 is the centre of the first cell, and 1 that of the second.
};

/// (x [N, spatial..., C], grid [N, points..., coordinates]) -> [N, points..., C], for one to three spatial
/// axes. The points have as many axes as the image, and coordinates run from its last spatial axis to its
/// first.
struct GridSample {
  static constexpr OpTraits traits{.name = "GridSample", .min_inputs = 2, .max_inputs = 2};
  Interpolation interpolation = Interpolation::linear;
  Outside outside = Outside::zeros;
  GridUnits units = GridUnits::corner_edges;

  void fields(FieldVisitor& visit) {
    visit("interpolation", interpolation);
    visit("outside", outside);
    visit("units", units);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

enum class RoiFunction : std::uint8_t {
  average_of_samples,
  max_of_samples,  ///< The largest of the weighted cells that the samples interpolate, as in ONNX's RoiAlign.
  max_of_cells,    ///< Over whole cells, as in ONNX's MaxRoiPool.
};

/// (x [N, H, W, C], regions [R, 4] as left, top, right, bottom, image numbers [R]) -> [R, height, width, C]
struct RoiPool {
  static constexpr OpTraits traits{.name = "RoiPool", .min_inputs = 3, .max_inputs = 3};
  RoiFunction function = RoiFunction::average_of_samples;
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t samples = 0;  ///< Along each axis of a bin; 0 for one per cell.
  float scale = 1;           ///< From the regions' units to cells.
  bool half_pixel = false;

  void fields(FieldVisitor& visit) {
    visit("function", function);
    visit("height", height);
    visit("width", width);
    visit("samples", samples);
    visit("scale", scale);
    visit("half_pixel", half_pixel);
  }
  std::string_view label() const { return function == RoiFunction::max_of_cells ? "MaxRoiPool" : "RoiAlign"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
