// The matrix kernel for a B of halves, which takes half the memory and half the time to fetch. For a few
// rows they are widened in registers. For more, a slice of a panel is widened into the first-level cache, and
// the float32 kernel multiplies that.
//
// Each row of a panel is scaled by a power of two that takes its largest weight near the top of half's range,
// so no weight overflows and small ones keep their 11 bits. The rows' exponents follow the panel's halves.

#include <algorithm>
#include <bit>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/half_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/halves-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr Isa own_isa = HWY_TARGET <= HWY_AVX3   ? Isa::avx512
                        : HWY_TARGET == HWY_AVX2 ? Isa::avx2
                                                 : Isa::baseline;
constexpr size_t slice_floats = 8192;

void multiply(const GemmOperands& product, const RowBlock& rows);
void pack(const MatrixView& source, float* packed, size_t depth, size_t first_row);
constexpr GemmKernel kernel{lanes, panel_columns, multiply, pack, WeightType::f16};

// From the exponent field of a float.
float power_of_two(std::uint32_t exponent) { return std::bit_cast<float>(exponent << 23); }

struct Panel {
  Panel(const float* packed, size_t depth, size_t columns)
      : width(round_up(columns, lanes)),
        halves(reinterpret_cast<const Half*>(packed)),
        exponents(reinterpret_cast<const std::uint8_t*>(halves + depth * width)) {}

  HWY_INLINE void prefetch_after(size_t k) const {
    INLAY_UNROLL for (size_t at = 0; at < panel_columns * sizeof(Half); at += cache_line_bytes)
        prefetch(halves + k * width, prefetch_bytes + at);
  }

  size_t width;
  const Half* halves;
  const std::uint8_t* exponents;
};

// Up to `Rows` rows from `first` on, times a whole panel that is widened in registers.
template <size_t Rows>
HWY_NOINLINE void multiply_few(const GemmOperands& product, const RowBlock& rows, size_t first) {
  const Panel panel(product.packed_b, product.runs.depth(), panel_columns);
  const size_t count = std::min(Rows, rows.count - first);
  Floats sums[Rows * panel_vectors];
  INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
  for (size_t run = 0, k = 0; run < product.runs.count; ++run) {
    const float* a[Rows];
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      a[row] = product.a + rows.in[first + std::min(row, count - 1)] + product.runs.offsets[run];
    }
    for (size_t at = 0; at < product.runs.length; ++at, ++k) {
      panel.prefetch_after(k);
      const Floats scale = splat(power_of_two(panel.exponents[k]));
      INLAY_UNROLL for (size_t i = 0; i < panel_vectors; ++i) {
        // The scale goes to whichever side has fewer vectors.
        const Floats widened = load_widened(panel.halves + k * panel_columns + i * lanes);
        const Floats weights = Rows == 1 ? widened : widened * scale;
        INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
          const Floats value = Rows == 1 ? splat(a[row][at]) * scale : splat(a[row][at]);
          sums[i * Rows + row] = accumulate(sums[i * Rows + row], value, weights);
        }
      }
    }
  }
  HWY_ALIGN float spilled[Rows * panel_columns];
  INLAY_UNROLL for (size_t i = 0; i < Rows * panel_vectors; ++i) store(sums[i], spilled + i * lanes);
  for (size_t column = 0; column < panel_columns; column += lanes) {
    const VectorEpilogue epilogue(product.epilogue, column, lanes);
    const Floats bias = load_bias(product.epilogue, column, lanes);
    for (size_t row = 0; row < count; ++row)
      epilogue.finish(load(spilled + column * Rows + row * lanes) + bias, product.out + column,
                      rows.out[first + row]);
  }
}

// One panel. A slice is some whole runs, or a part of one.
HWY_NOINLINE void multiply_by_slices(const GemmOperands& product, const RowBlock& rows) {
  constexpr size_t most = slice_floats / panel_columns;
  HWY_ALIGN float widened[slice_floats];
  const Runs& runs = product.runs;
  const Panel panel(product.packed_b, runs.depth(), product.columns);
  GemmOperands slice{.packed_b = widened, .columns = product.columns, .out = product.out};
  for (size_t k = 0; k < runs.depth();) {
    const size_t run = k / runs.length;
    const size_t at = k % runs.length;
    slice.a = product.a + at;
    slice.runs = {std::min(most, runs.length - at),
                  std::clamp<size_t>(most / runs.length, 1, runs.count - run), runs.offsets + run};
    float* to = widened;
    for (const size_t end = k + slice.runs.depth(); k < end; ++k) {
      panel.prefetch_after(k);
      const Floats scale = splat(power_of_two(panel.exponents[k]));
      for (size_t column = 0; column < panel.width; column += lanes, to += lanes)
        store(load_widened(panel.halves + k * panel.width + column) * scale, to);
    }
    slice.next_b = reinterpret_cast<const float*>(panel.halves + k * panel.width);
    if (k == runs.depth()) slice.epilogue = product.epilogue;
    gemm_kernel(own_isa).multiply(slice, rows);
    slice.out.residual = slice.out.values;
  }
}

void multiply(const GemmOperands& product, const RowBlock& rows) {
  constexpr size_t few_rows = 4;
  if (product.runs.depth() == 0) return gemm_kernel(own_isa).multiply(product, rows);
  for (size_t column = 0; column < product.columns; column += panel_columns) {
    const GemmOperands part =
        kernel.column_range(product, column, std::min(panel_columns, product.columns - column));
    if (part.columns != panel_columns || rows.count > 2 * few_rows) {
      multiply_by_slices(part, rows);
      continue;
    }
    for (size_t row = 0; row < rows.count; row += few_rows)
      (row + 1 == rows.count ? multiply_few<1> : multiply_few<few_rows>)(part, rows, row);
    if (part.epilogue.function) part.apply_function(rows);
  }
}

void round_panel(const float* floats, size_t width, size_t first_row, size_t end_row, size_t depth,
                 float* panel) {
  constexpr std::uint32_t top_exponent = 14;
  auto* const halves = reinterpret_cast<Half*>(panel);
  auto* const exponents = reinterpret_cast<std::uint8_t*>(halves + depth * width);
  // The same weights must give the same bytes.
  if (end_row == depth)
    std::fill(exponents + depth, reinterpret_cast<std::uint8_t*>(panel + kernel.packed_floats(depth, width)),
              0);
  for (size_t k = first_row; k < end_row; ++k, floats += width) {
    Floats largest = hn::Zero(f32);
    for (size_t column = 0; column < width; column += lanes) {
      const Floats weights = load(floats + column);
      largest = hn::Max(largest, hn::IfThenElseZero(hn::IsFinite(weights), hn::Abs(weights)));
    }
    const std::uint32_t exponent =
        std::max(std::bit_cast<std::uint32_t>(max_of_lanes(largest)) >> 23, top_exponent + 1) - top_exponent;
    exponents[k] = static_cast<std::uint8_t>(exponent);
    const Floats inverse = splat(power_of_two(2 * 127 - exponent));
    for (size_t column = 0; column < width; column += lanes)
      store_rounded(load(floats + column) * inverse, halves + k * width + column);
  }
}

void pack(const MatrixView& source, float* packed, size_t depth, size_t first_row) {
  pack_through_floats(gemm_kernel(own_isa), source, packed, depth, first_row, kernel.column_floats(depth),
                      round_panel);
}

const GemmKernel* find_kernel() {
  if constexpr (converts_halves) return &kernel;
  return nullptr;
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const GemmKernel* half_gemm_kernel(Isa isa) { return INLAY_FOR_ISA(isa, find_kernel)(); }

}  // namespace inlay::detail::cpu
#endif
