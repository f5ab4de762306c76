#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include <inlay/detail/tensor/shape.hpp>
#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/layout_name.hpp"
#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

// Float convolution of channels-last images with three spatial axes: depth, height and width.

namespace inlay::detail::cpu {

enum SpatialAxis : std::uint8_t { depth_axis, height_axis, width_axis, spatial_axes };

struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
};

inline Range part_of(size_t count, size_t parts, size_t index) {
  return {part_start(count, parts, index), part_start(count, parts, index + 1)};
}

struct FilterAxis {
  size_t taps = 1;
  size_t stride = 1;
  size_t dilation = 1;

  size_t span() const { return (taps - 1) * dilation + 1; }
};

// All that is known of a convolution before it meets an image.
struct FilterShape {
  std::array<FilterAxis, spatial_axes> axes;
  size_t groups = 1;
  size_t group_inputs = 1;
  size_t group_outputs = 1;
  bool transposed = false;

  size_t inputs() const { return groups * group_inputs; }
  size_t outputs() const { return groups * group_outputs; }
  size_t taps() const { return axes[depth_axis].taps * axes[height_axis].taps * axes[width_axis].taps; }

  // Only a transposed filter is packed by its strides and dilations.
  std::string layout() const {
    std::string name = layout_name("filter", groups, group_inputs, group_outputs, axes[depth_axis].taps,
                                   axes[height_axis].taps, axes[width_axis].taps);
    for (const FilterAxis& axis : axes)
      name += transposed ? layout_name("phases", axis.stride, axis.dilation) : "";
    return name;
  }
};

// Taps count row-major over the axes, and inputs within their group.
template <class Element>
struct FilterElements {
  const Element* data = nullptr;
  ptrdiff_t output_stride = 0;
  ptrdiff_t tap_stride = 0;
  ptrdiff_t input_stride = 0;

  const Element* at(size_t output, size_t tap) const {
    return data + to_signed(output) * output_stride + to_signed(tap) * tap_stride;
  }
};

using FilterWeights = FilterElements<float>;

struct ImageAxis {
  size_t input = 1;
  size_t output = 1;
  ptrdiff_t before = 0;  // padding; it crops where it is negative
};

struct ConvSizes {
  size_t batch = 1;
  std::array<ImageAxis, spatial_axes> axes;
  size_t output_gap = 0;  // floats to leave after each pixel, for methods that can
  // Of the batch, the axes and the channels, for methods that can read an input that is not dense.
  std::optional<Shape> input_strides;
  // Which tensors hold bfloat16, for the method that takes it. ConvBuffers calls them floats all the same.
  struct Narrow {
    bool input = false;
    bool residual = false;
    bool output = false;
  } narrow;

  size_t output_pixels() const {
    return batch * axes[depth_axis].output * axes[height_axis].output * axes[width_axis].output;
  }
};

struct ConvBuffers {
  const float* in = nullptr;
  const float* packed = nullptr;
  Output out;
  Epilogue epilogue;
  float* scratch = nullptr;
  const float* next_weights = nullptr;  // of a later step, to be fetched at the end
};

// A method planned for one size of image. It must not outlive the method.
class ConvPlan {
 public:
  virtual ~ConvPlan() = default;
  virtual size_t scratch_floats() const = 0;
  virtual void run(const ConvBuffers& buffers) const = 0;
};

// A way to compute one filter's convolution, for images of any size.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;
  virtual std::string name() const = 0;
  // Differs between any two methods that cannot read each other's packed weights.
  virtual std::string layout() const = 0;
  virtual size_t packed_floats() const = 0;
  virtual bool leaves_output_gaps() const { return false; }
  virtual bool takes_input_strides() const { return false; }
  virtual void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const = 0;
  virtual std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const = 0;
};

}  // namespace inlay::detail::cpu
