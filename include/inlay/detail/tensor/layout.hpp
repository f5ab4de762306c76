#pragma once

#include <cstdint>
#include <optional>

#include <inlay/detail/tensor/shape.hpp>

namespace inlay {

/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);

/// Where the elements of a tensor lie, relative to some base. Strides may be zero or negative.
struct Layout {
  Shape shape;
  Shape strides;            ///< In elements.
  std::int64_t offset = 0;  ///< Of the first element, in elements.

  static Layout dense(const Shape& shape) { return {shape, dense_strides(shape), 0}; }
  /// Whether the elements follow each other in row-major order, from whatever offset.
  bool is_dense() const;
  /// The same elements under another shape, if strides can express that.
  std::optional<Layout> reshaped(const Shape& target) const;
};

}  // namespace inlay
