#pragma once

#include "kernels/cpu/gemm/gemm_block.hpp"

namespace inlay::detail::cpu {

// One row times a matrix that is read where it lies, for when packing would cost more than the product. The
// matrix has a stride of one along its rows or along its columns.
using VectorMatrixKernel = void (*)(const float* row, const MatrixView& matrix, Output out,
                                    const Epilogue& epilogue);

VectorMatrixKernel vector_matrix_kernel(Isa isa);

inline bool is_better_unpacked(size_t rows, const MatrixView& matrix) {
  return rows <= 2 && (matrix.row_stride == 1 || matrix.column_stride == 1);
}

}  // namespace inlay::detail::cpu
