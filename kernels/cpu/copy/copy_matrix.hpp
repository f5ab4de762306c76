#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/common/sizes.hpp"

// Moving elements of 1, 2, 4 or 8 bytes. Nothing here touches a byte that it does not copy.

namespace inlay::detail::cpu {

// The copy of a matrix between two strided places that do not overlap.
class MatrixCopy {
 public:
  // In elements.
  struct Strides {
    ptrdiff_t row = 0;
    ptrdiff_t column = 0;
  };

  MatrixCopy() = default;
  // The sizes only choose the method: a call may copy a smaller matrix.
  MatrixCopy(size_t width, size_t rows, size_t columns, Strides from, Strides to);

  void operator()(const std::byte* from, std::byte* to, size_t rows, size_t columns) const {
    kernel_(*this, from, to, rows, columns);
  }

  // In bytes.
  Strides source;
  Strides target;

 private:
  void (*kernel_)(const MatrixCopy&, const std::byte*, std::byte*, size_t, size_t) = nullptr;
};

// Copies the slices of `bytes` that start at `offsets` in `from`, one after another, to `to`.
void gather_slices(const std::byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, std::byte* to);
// The reverse, in order.
void scatter_slices(const std::byte* from, std::span<const ptrdiff_t> offsets, size_t bytes, std::byte* to);

}  // namespace inlay::detail::cpu
