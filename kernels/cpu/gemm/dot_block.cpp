#include "kernels/cpu/gemm/dot_block.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/dot_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t tile_rows = 8;

// One column of a tile. Its results go `lanes` floats apart.
HWY_INLINE void dot_column(const float* const (&a)[tile_rows], const Runs& runs, const float* b,
                           float* results) {
  Floats sums[tile_rows];
  INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
  const size_t rest = runs.length % lanes;
  for (size_t run = 0; run < runs.count; ++run, b += rest) {
    ptrdiff_t k = runs.offsets[run];
    for (const float* end = b + runs.length - rest; b != end; b += lanes, k += lanes) {
      const Floats weights = load(b);
      INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) sums[row] =
          hn::MulAdd(load(a[row] + k), weights, sums[row]);
    }
    if (rest == 0) continue;
    const Floats weights = load_first(b, rest);
    INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) sums[row] =
        hn::MulAdd(load_first(a[row] + k, rest), weights, sums[row]);
  }
  INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) results[row * lanes] = sum_of_lanes(sums[row]);
}

void multiply_dots(const GemmOperands& product, const RowBlock& rows) {
  float results[round_up(RowBlock::capacity, tile_rows) * lanes];
  for (size_t first = 0; first < rows.count; first += tile_rows) {
    const float* a[tile_rows];
    INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
      a[row] = product.a + rows.in[std::min(first + row, rows.count - 1)];
    }
    for (size_t column = 0; column < product.columns; ++column) {
      dot_column(a, product.runs, product.packed_b + column * product.runs.depth(),
                 results + first * lanes + column);
    }
  }
  const Epilogue epilogue = product.epilogue;
  for (size_t row = 0; row < rows.count; ++row)
    epilogue.finish(results + row * lanes, product.columns, product.out + rows.out[row]);
  if (product.epilogue.function) product.apply_function(rows);
}

void pack_columns(const MatrixView& source, float* packed, size_t depth, size_t first_row) {
  for (size_t column = 0; column < source.columns; ++column) {
    const float* from = source.column_range(column, 1).data;
    for (size_t k = 0; k < source.rows; ++k)
      packed[column * depth + first_row + k] = from[to_signed(k) * source.row_stride];
  }
}

constexpr GemmKernel dots{lanes, lanes, multiply_dots, pack_columns};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const GemmKernel& dot_kernel(Isa isa) { return *INLAY_FOR_ISA(isa, dots); }

}  // namespace inlay::detail::cpu
#endif
