// Integer products on a matrix unit. A few rows at a time are gathered from the staged inputs, if they must
// be, and go through several panels. The weights are those of Multiplier::dot_products.

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_DENSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_DENSE_INL
#undef INLAY_DENSE_INL
#else
#define INLAY_DENSE_INL
#endif

#include <algorithm>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/quantized/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

inline constexpr size_t dense_sums_stride = DenseTile::most_vectors * lanes;

inline void gather_rows(const Tiles& job, size_t run_steps, size_t first, size_t count, std::uint8_t* rows) {
  const std::span<const size_t> steps = job.step_offsets;
  const size_t run_bytes = run_steps * step_depth;
  for (size_t row = 0; row < count; ++row) {
    const std::uint8_t* const inputs = job.staged + job.row_offsets[first + row];
    std::uint8_t* to = rows + row * DenseRows::stride(steps.size()) * word_bytes;
    for (size_t step = 0; step < steps.size(); step += run_steps, to += run_bytes) {
      const std::uint8_t* const run = inputs + steps[step];
      for (size_t i = 0; i < run_bytes; i += vector_bytes) hn::StoreU(load_bytes(run + i), u8, to + i);
    }
    hn::StoreU(hn::Zero(u8), u8, to);
  }
}

template <size_t Vectors>
HWY_NOINLINE void finish_dense(const Tiles& job, size_t column, const std::int32_t* products, size_t first,
                               size_t count) {
  constexpr size_t together = 4;
  const Panel<Vectors> panel(job, column);
  for (size_t row = 0; row < count; row += together) {
    size_t rows[together];
    Ints sums[together][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < together; ++r) {
      const size_t own = HWY_MIN(row + r, count - 1);  // The last ones repeat the last row.
      rows[r] = first + own;
      const Ints term = hn::Set(i32, job.row_terms == nullptr ? 0 : job.row_terms[first + own]);
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v)
        sums[r][v] += hn::Load(i32, products + own * dense_sums_stride + v * lanes) - term;
    }
    panel.finish(sums, rows);
  }
}

inline void multiply_dense(const Tiles& job, const DenseRows& dense) {
  // Panels go in groups, for each of which the rows come into the first-level cache. Meanwhile the next group
  // comes from memory.
  constexpr size_t group_words = 32 * 1024;
  const MatrixUnit& unit = *dense.unit;
  const size_t steps = job.step_offsets.size();
  const size_t rows = job.row_offsets.size();
  const size_t together = round_up(ceil_div(group_words, steps), dense_sums_stride);
  const bool keeps_rows = dense.is_shared || dense.is_gathered || job.columns > together;
  const size_t row_tiles = ceil_div(rows, unit.most_rows);
  const auto weights_at = [&](size_t column) {
    return reinterpret_cast<std::uintptr_t>(job.weights) + column * steps * step_depth;
  };
  HWY_ALIGN std::int32_t products[MatrixUnit::tallest * dense_sums_stride];
  DenseTile tile{.a_stride = dense.runs != nullptr ? dense.pixel_words : DenseRows::stride(steps),
                 .words = steps,
                 .sums = products,
                 .runs = dense.runs,
                 .run_words = dense.run_steps};
  const MatrixUnit::Use use(unit);
  for (size_t begin = 0; begin < job.columns; begin += together) {
    const size_t end = std::min(begin + together, job.columns);
    const bool is_first = begin == 0 && !dense.is_gathered;
    // The first rows of all fetch their own weights.
    const size_t fetching_tiles = row_tiles - (is_first ? 1 : 0);
    const bool has_next = end < job.columns || dense.is_shared;
    std::uintptr_t ahead = weights_at(end);
    for (size_t row = 0; row < rows; row += tile.rows) {
      tile.rows = std::min(unit.most_rows, rows - row);
      if (dense.runs != nullptr) {
        tile.a = job.staged + job.row_offsets[row];
      } else {
        std::uint8_t* const gathered = dense.rows + (keeps_rows ? row * tile.a_stride * word_bytes : 0);
        tile.a = gathered;
        if (is_first) gather_rows(job, dense.run_steps, row, tile.rows, gathered);
      }
      for (size_t column = begin; column < end; column += tile.vectors * lanes) {
        tile.vectors = end - column > 3 * lanes ? 4 : end - column > lanes ? 2 : 1;
        tile.b = job.weights + column * steps * step_depth;
        if ((is_first && row == 0) || row_tiles == 1) {
          tile.ahead = weights_at(column) + prefetch_bytes;
          tile.ahead_step = tile.vectors * vector_bytes;
        } else {
          tile.ahead = ahead;
          tile.ahead_step = has_next ? ceil_div(tile.vectors * vector_bytes, fetching_tiles) : 0;
          ahead += steps * tile.ahead_step;
        }
        unit.multiply(tile);
        const auto finish = tile.vectors == 4   ? finish_dense<4>
                            : tile.vectors == 2 ? finish_dense<2>
                                                : finish_dense<1>;
        finish(job, column, products, row, tile.rows);
      }
    }
  }
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
