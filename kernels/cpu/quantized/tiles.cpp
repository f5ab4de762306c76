#include "kernels/cpu/quantized/tiles.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/quantized/dense-inl.hpp"
#include "kernels/cpu/quantized/staging-inl.hpp"
#include "kernels/cpu/quantized/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t tile_rows = HWY_TARGET == HWY_AVX3 ? 6 : 4;
constexpr size_t depthwise_rows = 4;
constexpr size_t panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

// Rows [row, end), which make whole tiles, of the panel that starts at `column`.
template <class Method, size_t Rows, size_t Vectors>
HWY_NOINLINE void multiply_tiles(const Tiles& job, size_t column, const std::int8_t* weights, size_t row,
                                 size_t end) {
  const Panel<Vectors> panel(job, column);
  for (; row < end; row += Rows) {
    size_t rows[Rows];
    const std::uint8_t* inputs[Rows];
    Ints sums[Rows][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      rows[r] = row + r;
      inputs[r] = job.staged + job.row_offsets[row + r];
      asm("" : "+r"(inputs[r]));  // Or the compiler adds the base again at every step.
    }
    if (job.row_terms != nullptr) {
      INLAY_UNROLL
      for (size_t i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] -= hn::Set(i32, job.row_terms[row + i / Vectors]);
      }
    }
    add_steps(Method(), job, column, inputs, weights, sums);
    panel.finish(sums, rows);
  }
}

HWY_MAYBE_UNUSED void widen_panel(const std::int8_t* from, size_t vectors, std::int8_t* to) {
  auto* words = reinterpret_cast<std::int16_t*>(to);
  for (size_t i = 0; i < vectors; ++i, words += vector_bytes) {
    const PairedShorts quads = load_signed_quads(from + i * vector_bytes);
    hn::Store(quads.first, i16, words);
    hn::Store(quads.second, i16, words + 2 * lanes);
  }
}

// Whole tiles go by `Tiled`, and the rows that are left by `Single`.
template <class Tiled, class Single, size_t Vectors = panel_vectors>
void multiply_panels(const Tiles& job, size_t column = 0) {
  const size_t steps = job.panel_steps();
  const size_t rows = job.row_offsets.size();
  const size_t tiled = rows - rows % tile_rows;
  for (; column + (Vectors - 1) * lanes < job.columns; column += Vectors * lanes) {
    const std::int8_t* weights = job.weights + column * steps * step_depth;
    if (tiled > 0) {
      constexpr bool widens = Tiled::weight_bytes > vector_bytes;
      if constexpr (widens) widen_panel(weights, steps * Vectors, job.widened);
      multiply_tiles<Tiled, tile_rows, Vectors>(job, column, widens ? job.widened : weights, 0, tiled);
    }
    if (tiled < rows) multiply_tiles<Single, 1, Vectors>(job, column, weights, tiled, rows);
  }
  if constexpr (Vectors > 1) multiply_panels<Tiled, Single, Vectors / 2>(job, column);
}

void multiply(const Tiles& job, [[maybe_unused]] Multiplier multiplier) {
#if HWY_TARGET == HWY_AVX3
  if (job.is_tiled) return multiply_panels<TiledDotProducts, TiledDotProducts, amx_panels.vectors>(job);
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
  if (multiplier == Multiplier::dot_products) return multiply_panels<DotProducts, DotProducts>(job);
#endif
#if HWY_TARGET == HWY_AVX2
  if (multiplier == Multiplier::clipped_bytes) return multiply_panels<ClippedBytes, ClippedBytes>(job);
  if (multiplier == Multiplier::paired_words)
    return multiply_panels<Words<true, true>, Words<true, false>>(job);
  multiply_panels<Words<false, true>, Words<false, false>>(job);
#else
  multiply_panels<WidenedBytes, WidenedBytes>(job);
#endif
}

template <class Method, size_t Vectors = panel_vectors>
void multiply_depthwise_panel(const Tiles& job) {
  if constexpr (Vectors > 1) {
    if (job.columns <= Vectors / 2 * lanes) return multiply_depthwise_panel<Method, Vectors / 2>(job);
  }
  const Panel<Vectors> panel(job, 0);
  const size_t count = job.row_offsets.size();
  for (size_t row = 0; row < count; row += depthwise_rows) {
    size_t rows[depthwise_rows];
    const std::uint8_t* inputs[depthwise_rows];
    Ints sums[depthwise_rows][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < depthwise_rows; ++r) {
      rows[r] = HWY_MIN(row + r, count - 1);  // The last tile repeats its last row.
      inputs[r] = job.staged + job.row_offsets[rows[r]];
      asm("" : "+r"(inputs[r]));
    }
    const std::int8_t* weights = job.weights;
    for (const size_t offset : job.step_offsets) {
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        const Shorts b = load_shorts(weights + v * vector_bytes);
        INLAY_UNROLL
        for (size_t r = 0; r < depthwise_rows; ++r) {
          sums[r][v] = Method::add(sums[r][v], load_shorts(inputs[r] + offset + v * vector_bytes), b);
        }
      }
      weights += Vectors * vector_bytes;
    }
    panel.finish(sums, rows);
  }
}

void multiply_depthwise(const Tiles& job, [[maybe_unused]] bool has_dot_products) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (has_dot_products) return multiply_depthwise_panel<DotProducts>(job);
#endif
  multiply_depthwise_panel<PairProducts>(job);
}

// Only words have Winograd's method.
#if HWY_TARGET == HWY_AVX2
void multiply_transformed(const Tiles& job, const WinogradBlock& block, const std::int32_t* zero_points) {
  multiply_winograd<panel_vectors>(job, block, zero_points, 0);
}
constexpr WinogradKernels winograd_table{transform_inputs, multiply_transformed};
#else
constexpr WinogradKernels winograd_table{};
#endif

constexpr TileKernels tile_table{
    .lanes = lanes,
    .panel_columns = panel_vectors * lanes,
    .tile_rows = tile_rows,
    .stage_line = stage_line,
    .row_terms = row_terms,
    .multiply = multiply,
    .multiply_dense = panel_vectors == DenseTile::most_vectors ? multiply_dense : nullptr,
    .stage_pair = stage_pair<panel_vectors>,
    .multiply_depthwise = multiply_depthwise,
    .winograd = winograd_table};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const TileKernels& tile_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, tile_table); }

}  // namespace inlay::detail::cpu
#endif
