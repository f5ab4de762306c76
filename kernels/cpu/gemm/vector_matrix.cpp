#include "kernels/cpu/gemm/vector_matrix.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/vector_matrix.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t chunk_columns = 512;
constexpr size_t together = 4;

// Adds `Count` weighted rows, from row `k` on.
template <size_t Count>
HWY_INLINE void add_rows(const float* row, const MatrixView& matrix, size_t k, float* sums) {
  const float* from = matrix.data + to_signed(k) * matrix.row_stride;
  const ptrdiff_t stride = matrix.row_stride;
  const size_t columns = matrix.columns;
  Floats factors[Count];
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) factors[i] = splat(row[k + i]);
  for (size_t column = 0; column < columns; column += lanes) {
    Floats sum = load(sums + column);
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i) {
      const float* at = from + to_signed(i) * stride + column;
      sum = hn::MulAdd(factors[i], column + lanes <= columns ? load(at) : load_first(at, columns - column),
                       sum);
    }
    store(sum, sums + column);
  }
}

// Adds the dot products with `Count` columns, from `column` on.
template <size_t Count>
HWY_INLINE void add_dots(const float* row, const MatrixView& matrix, size_t column, float* sums) {
  const float* from = matrix.data + to_signed(column) * matrix.column_stride;
  Floats dots[Count];
  INLAY_UNROLL for (Floats& dot : dots) dot = hn::Zero(f32);
  size_t k = 0;
  for (; k + lanes <= matrix.rows; k += lanes) {
    const Floats factors = load(row + k);
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i) {
      dots[i] = hn::MulAdd(factors, load(from + to_signed(i) * matrix.column_stride + k), dots[i]);
    }
  }
  INLAY_UNROLL for (size_t i = 0; i < Count; ++i) {
    if (const size_t rest = matrix.rows - k; rest > 0) {
      dots[i] = hn::MulAdd(load_first(row + k, rest),
                           load_first(from + to_signed(i) * matrix.column_stride + k, rest), dots[i]);
    }
    sums[column + i] += sum_of_lanes(dots[i]);
  }
}

void multiply_vector(const float* row, const MatrixView& matrix, Output out, const Epilogue& epilogue) {
  for (size_t first = 0; first < matrix.columns; first += chunk_columns) {
    const MatrixView chunk = matrix.column_range(first, std::min(chunk_columns, matrix.columns - first));
    HWY_ALIGN float sums[chunk_columns];
    for (size_t column = 0; column < chunk.columns; column += lanes) {
      const size_t count = std::min(lanes, chunk.columns - column);
      store(load_bias(epilogue, first + column, count), sums + column);
    }
    size_t done = 0;
    if (chunk.row_stride == 1) {
      for (; done + together <= chunk.columns; done += together) add_dots<together>(row, chunk, done, sums);
      for (; done < chunk.columns; ++done) add_dots<1>(row, chunk, done, sums);
    } else {
      for (; done + together <= chunk.rows; done += together) add_rows<together>(row, chunk, done, sums);
      for (; done < chunk.rows; ++done) add_rows<1>(row, chunk, done, sums);
    }
    for (size_t column = 0; column < chunk.columns; column += lanes) {
      VectorEpilogue(epilogue, first + column, std::min(lanes, chunk.columns - column))
          .finish(load(sums + column), out, to_signed(first + column));
    }
  }
  if (epilogue.function) epilogue.apply_function(out.values, 1, matrix.columns);
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

VectorMatrixKernel vector_matrix_kernel(Isa isa) { return INLAY_FOR_ISA(isa, multiply_vector); }

}  // namespace inlay::detail::cpu
#endif
