#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "src/backends/opencl/exec/launch.hpp"

// The host's side of walk.cl and team.cl.

namespace inlay::detail::opencl {

using PerAxis = std::array<cl_int, max_rank>;

PerAxis per_axis(const Shape& values);

/// The positions of a shape, with the strides of each tensor that is read or written at them.
/// Axis 0 is the innermost, and there is always one.
struct Walk {
  struct Argument {
    std::array<cl_uint4, max_rank> sizes{};
    cl_int rank = 0;
    cl_int run = 1;
    cl_int inner = 0;
    cl_int items = 0;
  };

  /// Takes axes outermost first. Drops those of size 1 and joins neighbours where every tensor allows.
  static Walk merged(const Shape& shape, const std::vector<Shape>& strides);

  /// For a kernel whose work-items each take `run` elements of axis 0.
  Argument argument(int run = 1) const;
  PerAxis strides_of(std::size_t tensor) const { return per_axis(strides[tensor]); }

  Shape sizes;
  std::vector<Shape> strides;
};

/// The strides of `operand` once it is broadcast to `rank` axes.
Shape broadcast_strides(const Shape& operand, const Shape& strides, int rank);

/// Whether reading `layout` in row-major order is cheaper than making it dense first.
bool is_cheap_to_walk(std::size_t input, const Layout& layout);

/// Counts a negative axis from the end.
inline int axis_of(std::int64_t axis, const Shape& shape) {
  return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

/// The rows that run along some adjacent axes of a dense tensor.
struct Rows {
  Rows(const Shape& shape, int first_axis, int last_axis);
  bool contiguous() const { return inner.s[0] == 1; }

  cl_uint4 inner;
  cl_int count;
  cl_int length;
  std::array<cl_int, 2> unused{};
};

/// How many work-items share each row, and the grid that this makes.
struct Teams {
  Teams(const DeviceProfile& device, std::int64_t group_size, std::int64_t rows, std::int64_t length,
        bool contiguous);

  static constexpr std::int64_t largest_group = largest_open_group;

  cl_int2 shape{};
  std::int64_t members = 1;
  std::int64_t items = 0;
};

/// About as many work-items as the device can hold at once.
inline std::int64_t resident_items(const DeviceProfile& device) {
  return std::int64_t{device.compute_units} * 2048;
}

}  // namespace inlay::detail::opencl
