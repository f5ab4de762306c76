#pragma once

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/layout.hpp>

namespace inlay {

INLAY_INLINE Shape dense_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

INLAY_INLINE bool Layout::is_dense() const {
  if (shape.count() == 0) return true;
  std::int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

INLAY_INLINE std::optional<Layout> Layout::reshaped(const Shape& target) const {
  Layout result{target, dense_strides(target), offset};
  if (is_dense()) return result;
  // From the innermost axis, carve each target dimension out of a run of evenly spaced elements.
  int source = shape.rank();
  std::int64_t run = 1;
  std::int64_t step = 1;
  for (int axis = target.rank() - 1; axis >= 0; --axis) {
    while (run % target[axis] != 0) {
      if (--source < 0) return std::nullopt;
      if (shape[source] == 1) continue;
      if (run == 1) {
        step = strides[source];
      } else if (strides[source] != step * run) {
        return std::nullopt;
      }
      run *= shape[source];
    }
    result.strides[axis] = step;
    step *= target[axis];
    run /= target[axis];
  }
  return result;
}

}  // namespace inlay
