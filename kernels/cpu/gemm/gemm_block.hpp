#pragma once

#include <cstring>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/layout_name.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"
#include "kernels/cpu/matrix/matrix_unit.hpp"

// The one matrix kernel behind products, convolutions and attention: out = epilogue(A x B).
//
// B is packed into panels a few vectors wide, each holding all of its rows one after another. A is read
// where it lies: a row of it is some runs of adjacent floats, at the same offsets from each row's start.
// A plain matrix has one run; a convolution has one per row of the filter.

namespace inlay::detail::cpu {

struct MatrixView {
  const float* data = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  ptrdiff_t row_stride = 0;
  ptrdiff_t column_stride = 0;

  MatrixView column_range(size_t first, size_t count) const {
    return {data + to_signed(first) * column_stride, rows, count, row_stride, column_stride};
  }
};

struct Runs {
  static constexpr ptrdiff_t at_start = 0;

  size_t length = 0;
  size_t count = 1;
  const ptrdiff_t* offsets = &at_start;

  size_t depth() const { return length * count; }
};

// Where some rows start in A and in the output.
struct RowBlock {
  static constexpr size_t capacity = 240;

  size_t count = 0;
  ptrdiff_t in[capacity];
  ptrdiff_t out[capacity];

  void fill(size_t rows, ptrdiff_t in_stride, ptrdiff_t out_stride) {
    count = rows;
    fill_evenly(in, rows, 0, in_stride);
    fill_evenly(out, rows, 0, out_stride);
  }

  // A layer with few channels notices this, so it goes by pairs that any processor stores at once.
  static void fill_evenly(ptrdiff_t* to, size_t rows, ptrdiff_t first, ptrdiff_t step) {
    using Pair [[gnu::vector_size(2 * sizeof(ptrdiff_t))]] = ptrdiff_t;
    Pair front{first, first + step};
    Pair back = front + 2 * step;
    size_t row = 0;
    for (; row + 4 <= rows; row += 4, front += 4 * step, back += 4 * step) {
      std::memcpy(to + row, &front, sizeof front);
      std::memcpy(to + row + 2, &back, sizeof back);
    }
    for (; row < rows; ++row) to[row] = first + to_signed(row) * step;
  }
};

struct GemmOperands {
  const float* a = nullptr;
  Runs runs;
  const float* packed_b = nullptr;
  size_t columns = 0;
  Output out;
  Epilogue epilogue;
  const float* next_b = nullptr;  // what will be multiplied next, to be fetched meanwhile
  bool is_b_fetched = false;      // as the `next_b` of the product before

  // `first` is a multiple of the panel width, and so is `count` unless it reaches the end.
  GemmOperands column_range(size_t first, size_t count, size_t column_floats) const {
    const float* b = packed_b + first * column_floats;
    const float* next = first + count < columns ? b + count * column_floats : next_b;
    return {a, runs, b, count, out + first, epilogue.from_channel(first), next, first != 0};
  }

  // The last step of a kernel, if the epilogue has a function. Adjacent rows go together.
  void apply_function(const RowBlock& rows) const {
    for (size_t row = 0, end = 1; row < rows.count; row = end++) {
      while (end < rows.count && rows.out[end] == rows.out[end - 1] + to_signed(columns)) ++end;
      epilogue.apply_function(out.values + rows.out[row], end - row, columns);
    }
  }
};

// Weights that are used once per run come from memory, at six bytes per cycle and only partly in the shadow
// of the arithmetic.
constexpr size_t with_cold_weights(size_t arithmetic_cycles, size_t weight_floats) {
  const size_t memory = weight_floats * 2 / 3;
  return arithmetic_cycles > memory ? arithmetic_cycles + memory / 4 : memory + arithmetic_cycles / 4;
}

// What a packed B holds. The memory is counted in floats whatever this is.
enum class WeightType : std::uint8_t { f32, f16, bf16, balanced };

struct GemmKernel {
  static constexpr size_t paired_slice_depth = 256;

  size_t lanes;
  size_t panel_columns;
  void (*multiply)(const GemmOperands& product, const RowBlock& rows);
  // Writes `source` as the rows from `first_row` on of a packed matrix that has `depth` rows in all.
  void (*pack)(const MatrixView& source, float* packed, size_t depth, size_t first_row);
  WeightType weights = WeightType::f32;
  const MatrixUnit* unit = nullptr;  // for bfloat16

  std::string layout() const {
    constexpr const char* kinds[] = {"panels", "fp16 panels", "bf16 panels", "balanced panels"};
    return layout_name(kinds[to_size(weights)], lanes, panel_columns);
  }
  // What it adds to the name of an algorithm.
  const char* remark() const {
    if (unit != nullptr) return unit->remark;
    return weights == WeightType::f16 ? ", fp16 weights" : weights == WeightType::balanced ? ", paired" : "";
  }
  size_t column_floats(size_t depth) const {
    if (weights == WeightType::f32) return depth;
    if (weights == WeightType::balanced) return depth + 2 * ceil_div(depth, paired_slice_depth);
    if (weights == WeightType::bf16) return round_up(ceil_div(depth, 2), unit->panels.step_words);
    // Each row of a panel of halves has a byte for its scale.
    return ceil_div(depth, 2) + ceil_div(depth, sizeof(float) * lanes);
  }
  size_t packed_floats(size_t depth, size_t columns) const {
    return column_floats(depth) * round_up(columns, lanes);
  }
  size_t tile_rows() const { return weights == WeightType::balanced ? 4 : 6; }
  GemmOperands column_range(const GemmOperands& product, size_t first, size_t count) const {
    return product.column_range(first, count, column_floats(product.runs.depth()));
  }
  // A guess at the time of one core, for choosing between methods and thread counts.
  size_t cycles(size_t rows, size_t depth, size_t columns) const {
    constexpr size_t overhead_depth = 4;
    constexpr size_t overhead_rows = 2;
    const size_t steps = unit != nullptr ? depth / unit->speedup + overhead_depth : depth;
    return (rows + overhead_rows) * (steps + overhead_depth) * ceil_div(columns, lanes) / 2;
  }
  // A tile one vector wide waits on its loads.
  size_t cycles_with_cold_weights(size_t rows, size_t depth, size_t columns) const {
    const size_t arithmetic = cycles(rows, depth, columns) * (columns <= lanes ? 6 : 5) / 5;
    return with_cold_weights(arithmetic, column_floats(depth) * columns);
  }
};

const GemmKernel& gemm_kernel(Isa isa);
// Rounds A and B to bfloat16, and sums in float32. Null unless the processor is faster that way.
const GemmKernel* bf16_gemm_kernel(Isa isa);
// Holds B as halves, and computes in float32. Null if the processor cannot convert them.
const GemmKernel* half_gemm_kernel(Isa isa);
// Trades a quarter of the multiplications for additions, in float32. It takes whole panels, and runs of
// whole vectors. Null except for AVX2.
const GemmKernel* paired_gemm_kernel(Isa isa);

}  // namespace inlay::detail::cpu
