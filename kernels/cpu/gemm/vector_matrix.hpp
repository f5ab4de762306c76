#pragma once

#include <inlay/detail/tensor/data_type.hpp>

#include "kernels/cpu/gemm/gemm_block.hpp"

// Products with a matrix that is read where it lies, for when packing would cost more time than the product,
// or a second copy of the matrix. It has a stride of one along its rows or along its columns.

namespace inlay::detail::cpu {

using VectorMatrixKernel = void (*)(const float* row, const MatrixView& matrix, Output out,
                                    const Epilogue& epilogue);

VectorMatrixKernel vector_matrix_kernel(Isa isa);

inline bool is_better_unpacked(size_t rows, const MatrixView& matrix) {
  return rows <= 2 && (matrix.row_stride == 1 || matrix.column_stride == 1);
}

// Lines of adjacent floats, of any width.
struct FloatLines {
  const void* data = nullptr;
  size_t count = 0;
  size_t length = 0;
  ptrdiff_t stride = 0;  // in elements
};

// For one type of float.
struct LineProducts {
  // Adds factors[i] times line i to `sums`, which has whole vectors.
  void (*add_lines)(const float* factors, const FloatLines& lines, float* sums);
  // Adds the dot product of `row` and line i to sums[i].
  void (*add_dots)(const float* row, const FloatLines& lines, float* sums);
  // Converts the lines, and pads each with zeros to whole vectors.
  void (*widen)(const FloatLines& lines, float* to);
};

// `type` is f32, f16 or bf16.
const LineProducts& line_products(Isa isa, DataType type);

}  // namespace inlay::detail::cpu
