#pragma once

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/window.hpp>

namespace inlay::op {

enum class PoolFunction : std::uint8_t { max, average };

/// (x [N, spatial..., C]) -> (y, positions?). Padding never takes part in a maximum. A maximum's positions
/// are int64, row-major over the spatial axes alone. Global pooling is a Reduce.
struct Pool {
  static constexpr OpTraits traits{.name = "Pool", .max_outputs = 2};
  PoolFunction function = PoolFunction::max;
  std::vector<std::int64_t> kernel;
  Window window;
  bool ceil_mode =
      false;  ///< Rounds the output size up, but adds no window that starts in the trailing padding.
  bool count_padding = false;  ///< Declared padding counts in an average's divisor; cells past it never do.

  void fields(FieldVisitor& visit) {
    visit("function", function);
    visit("kernel", kernel);
    visit("window", window);
    visit("ceil_mode", ceil_mode);
    visit("count_padding", count_padding);
  }
  std::string_view label() const { return function == PoolFunction::max ? "MaxPool" : "AveragePool"; }
  WindowGeometry geometry(const Shape& x) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
enum class Coordinates : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};
enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil };
enum class AspectRatio : std::uint8_t { stretch, not_larger, not_smaller };
/// How the nearest cell is found.
enum class CellArithmetic : std::uint8_t {
  exact,
  float32,      ///< As TensorFlow: for `align_corners`, `asymmetric` and `tf_half_pixel_for_nn`.
  fixed_point,  ///< As LiteRT on bytes: for `asymmetric`, in steps of 16.16 bits that are rounded up.
};

/// How one axis is resampled: output o is the sum over t < taps of weights[o * taps + t] times the input at
/// indices[o * taps + t]. Indices are always in range.
struct AxisSamples {
  int axis = 0;
  int taps = 1;
  std::vector<std::int32_t> indices;
  std::vector<float> weights;
  /// Empty, or non-zero for each output that is `extrapolation` instead.
  std::vector<char> outside;
};

/// (x, scales?, sizes?, region?), as ONNX defines it, with exactly one of scales (float) and sizes (integer).
/// The lists have an entry per element of `axes`, or per axis if that is empty.
struct Resize {
  static constexpr OpTraits traits{.name = "Resize", .max_inputs = 4, .shape_inputs = 0b1110};
  Interpolation interpolation = Interpolation::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::prefer_floor;
  AspectRatio aspect_ratio = AspectRatio::stretch;
  std::vector<std::int64_t> axes;
  float cubic_coefficient = -0.75F;
  float extrapolation = 0;
  bool exclude_outside = false;
  bool antialias = false;
  CellArithmetic arithmetic = CellArithmetic::exact;

  void fields(FieldVisitor& visit) {
    visit("interpolation", interpolation);
    visit("coordinates", coordinates);
    visit("rounding", rounding);
    visit("aspect_ratio", aspect_ratio);
    visit("axes", axes);
    visit("cubic_coefficient", cubic_coefficient);
    visit("extrapolation", extrapolation);
    visit("exclude_outside", exclude_outside);
    visit("antialias", antialias);
    visit("arithmetic", arithmetic);
  }
  /// A table for each axis that changes, in order. Back ends apply these, so every mode is defined once.
  std::vector<AxisSamples> samples(OpInputs inputs, const Shape& output) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
