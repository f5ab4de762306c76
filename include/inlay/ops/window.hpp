#pragma once

#include <array>
#include <vector>

#include <inlay/detail/graph/op.hpp>

namespace inlay {

enum class Padding : std::uint8_t {
  given,
  same_upper,  ///< Output = ceil(input / stride); an odd cell goes at the end. TFLite's SAME.
  same_lower,
};

/// How a window slides over one to three spatial axes. Each list has an entry per axis, or is empty for its
/// default.
struct Window {
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  std::vector<std::int64_t> pads_before;
  std::vector<std::int64_t> pads_after;
  Padding padding = Padding::given;

  void fields(FieldVisitor& visit) {
    visit("strides", strides);
    visit("dilations", dilations);
    visit("pads_before", pads_before);
    visit("pads_after", pads_after);
    visit("padding", padding);
  }
};

/// Tap k of output o reads input o * stride - before + k * dilation.
/// In a transposed convolution, tap k of input i adds to output i * stride - before + k * dilation.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;  ///< The declared padding; with ceil mode, a window may reach past it.
};

/// A window worked out for one input shape. Axes that the operator lacks, from depth on, have size 1.
/// Where the input's size is not yet a number, `input` and `output` are not numbers either.
struct WindowGeometry {
  std::int64_t batch = 1;
  std::int64_t input_channels = 1;
  std::int64_t output_channels = 1;
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  std::int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }
};

}  // namespace inlay
