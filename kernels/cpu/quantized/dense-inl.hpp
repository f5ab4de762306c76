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
  const hn::Half<ByteTag> half;
  const std::span<const size_t> steps = job.step_offsets;
  const size_t run_bytes = run_steps * step_depth;
  const size_t stride = DenseRows::stride(steps.size()) * word_bytes;
  const std::uint8_t* const staged = job.staged;
  for (const size_t offset : job.row_offsets.subspan(first, count)) {
    std::uint8_t* to = rows;
    for (size_t step = 0; step < steps.size(); step += run_steps, to += run_bytes) {
      const std::uint8_t* const run = staged + offset + steps[step];
      // Half a vector straddles cache lines half as often.
      if (run_bytes <= vector_bytes / 2) {
        hn::StoreU(hn::LoadU(half, run), half, to);
        continue;
      }
      for (size_t i = 0; i < run_bytes; i += vector_bytes) hn::StoreU(load_bytes(run + i), u8, to + i);
    }
    rows += stride;
  }
}

// Most often, the products need no terms for zero points.
template <size_t Vectors, bool HasTerms>
HWY_NOINLINE void finish_dense(const Tiles& job, size_t column, const std::int32_t* products, size_t first,
                               size_t count) {
  constexpr size_t together = 4 / Vectors;
  const Panel<Vectors> panel(job, column);
  const std::int32_t* const row_terms = job.row_terms;
  for (size_t row = 0; row < count; row += together) {
    size_t rows[together];
    Ints sums[together][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < together; ++r) {
      const size_t own = r == 0 ? row : HWY_MIN(row + r, count - 1);  // The last ones repeat the last row.
      rows[r] = first + own;
      const Ints term = row_terms == nullptr ? hn::Zero(i32) : hn::Set(i32, row_terms[first + own]);
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        const Ints product = hn::Load(i32, products + own * dense_sums_stride + v * lanes);
        sums[r][v] = HasTerms ? sums[r][v] + product - term : product;
      }
    }
    panel.finish(sums, rows);
  }
}

// Adds the terms for zero points in place, and hands the sums on.
inline void finish_as_sums(const Tiles& job, size_t column, std::int32_t* products, size_t first,
                           size_t count) {
  const size_t columns = std::min(job.columns - column, amx_panels.vectors * lanes);
  for (size_t i = 0; i < columns; i += lanes) {
    const Ints start = hn::Set(i32, -job.input_zero) * hn::LoadU(i32, job.weight_sums + column + i);
    for (size_t row = 0; row < count; ++row) {
      std::int32_t* const at = products + row * dense_sums_stride + i;
      const Ints sum = hn::Load(i32, at) + start;
      hn::Store(job.row_terms == nullptr ? sum : sum - hn::Set(i32, job.row_terms[first + row]), i32, at);
    }
  }
  const SumsOutput& to = *job.out.results;
  to.finish({products,
             nullptr,
             columns,
             to.first_channel + column,
             to.origin + column,
             {job.out.output_offsets + first, count}},
            to.how, to.residual, to.output);
}

class DenseBacklog final : public Backlog {
 public:
  HWY_INLINE explicit DenseBacklog(const Tiles& job) : job_(job) {}

  HWY_INLINE std::int32_t* products() { return products_; }

  // The tile starts at `row` of the job, and its first `skipped` rows are done already.
  HWY_INLINE void take(const DenseTile& tile, size_t row, size_t skipped, size_t column) {
    const bool has_terms = job_.input_zero != 0 || job_.row_terms != nullptr;
    constexpr size_t usual = HWY_TARGET == HWY_AVX3 ? amx_panels.vectors : DenseTile::most_vectors;
    finish_ = tile.vectors == usual ? (has_terms ? finish_dense<usual, true> : finish_dense<usual, false>)
              : tile.vectors == 2   ? finish_dense<2, true>
                                    : finish_dense<1, true>;
    row_ = row;
    column_ = column;
    await(skipped, tile.rows);
  }

 private:
  void finish_rows(size_t first, size_t end) override {
    std::int32_t* const products = products_ + first * dense_sums_stride;
    if (dense_sums_stride == raw_columns && job_.out.results != nullptr)
      return finish_as_sums(job_, column_, products, row_ + first, end - first);
    finish_(job_, column_, products, row_ + first, end - first);
  }

  HWY_ALIGN std::int32_t products_[MatrixUnit::tallest * dense_sums_stride];
  const Tiles& job_;
  decltype(&finish_dense<1, true>) finish_ = nullptr;
  size_t row_ = 0;
  size_t column_ = 0;
};

inline void multiply_dense(const Tiles& job, const DenseRows& dense) {
  // Panels go in groups, for each of which the rows come into the first-level cache. Meanwhile the next group
  // comes from memory.
  constexpr size_t group_words = 32 * 1024;
  const MatrixUnit& unit = *dense.unit;
  const size_t steps = job.step_offsets.size();
  const size_t column_bytes = job.panel_steps() * step_depth;
  const size_t rows = job.row_offsets.size();
  const size_t together = round_up(ceil_div(group_words, steps), dense_sums_stride);
  const bool keeps_rows = dense.is_shared || dense.is_gathered || job.columns > together;
  const size_t row_tiles = ceil_div(rows, unit.most_rows);
  const auto weights_at = [&](size_t column) {
    return reinterpret_cast<std::uintptr_t>(job.weights) + column * column_bytes;
  };
  DenseBacklog backlog(job);
  DenseTile tile{.a_stride = dense.runs != nullptr ? dense.row_words : DenseRows::stride(steps),
                 .words = steps,
                 .sums = backlog.products(),
                 .runs = dense.runs,
                 .run_words = dense.run_steps,
                 .backlog = &backlog};
  const MatrixUnit::Use use(unit);
  for (size_t begin = 0; begin < job.columns; begin += together) {
    const size_t end = std::min(begin + together, job.columns);
    const bool is_first = begin == 0 && !dense.is_gathered;
    // The first rows of all fetch their own weights.
    const size_t fetching_tiles = row_tiles - (is_first ? 1 : 0);
    std::uintptr_t ahead = end < job.columns || dense.is_shared
                               ? weights_at(end)
                               : reinterpret_cast<std::uintptr_t>(dense.next_weights);
    const bool has_next = ahead != 0;
    for (size_t row = 0; row < rows; row += unit.most_rows) {
      const size_t count = std::min(unit.most_rows, rows - row);
      const size_t skipped = dense.ends_at_last_row ? round_up(count, unit.most_rows / 2) - count : 0;
      tile.rows = skipped + count;
      if (dense.runs != nullptr) {
        tile.a = job.staged + job.row_offsets[row - skipped];
      } else {
        std::uint8_t* const gathered = dense.rows + (keeps_rows ? row * tile.a_stride * word_bytes : 0);
        tile.a = gathered;
        if (is_first) gather_rows(job, dense.run_steps, row, tile.rows, gathered);
      }
      for (size_t column = begin; column < end; column += tile.vectors * lanes) {
        tile.vectors = std::min<size_t>(unit.panels.vectors, end - column > 3 * lanes ? 4
                                                             : end - column > lanes   ? 2
                                                                                      : 1);
        tile.b = job.weights + column * column_bytes;
        if ((is_first && row == 0) || row_tiles == 1) {
          tile.ahead = weights_at(column) + prefetch_bytes;
          tile.ahead_step = tile.vectors * vector_bytes;
        } else {
          tile.ahead = ahead;
          tile.ahead_step = has_next ? ceil_div(tile.vectors * vector_bytes, fetching_tiles) : 0;
          ahead += steps * tile.ahead_step;
        }
        unit.multiply(tile);
        backlog.take(tile, row - skipped, skipped, column);
        unit.finish_or_defer(tile);
      }
    }
  }
  backlog.finish();
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
