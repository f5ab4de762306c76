#include "kernels/cpu/gemm/gemm.hpp"

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

// Whole tiles, whether they have four rows, six or eight.
constexpr size_t row_granule = 24;
constexpr size_t max_block_columns = 512;
constexpr size_t resident_weight_floats = 32 * 1024;
constexpr size_t blocks_per_thread = 4;
constexpr size_t min_block_cycles = 40'000;

// Weights that stay in the second-level cache are cheap to pass over often, and short blocks keep A and the
// results near. Others come from memory, so a block is as tall as that cache allows.
size_t max_block_rows(size_t depth, size_t columns) {
  if (depth * columns > resident_weight_floats) return 6 * row_granule;
  return depth + columns > 64 ? 2 * row_granule : 4 * row_granule;
}

}  // namespace

void RowMap::nest(size_t count, ptrdiff_t in_step, ptrdiff_t out_step) {
  rows_ *= count;
  if (count == 1) return;
  const Loop outer = loops_[innermost_];
  const auto span = to_signed(count);
  if (outer.count == 1 || (outer.in_step == span * in_step && outer.out_step == span * out_step)) {
    loops_[innermost_] = {outer.count * count, in_step, out_step};
  } else {
    loops_[++innermost_] = {count, in_step, out_step};
  }
}

RowMap::Place RowMap::at(size_t row) const {
  Place place;
  for (size_t level = innermost_ + 1; level-- > 0;) {
    const Loop& loop = loops_[level];
    const size_t outer = level == 0 ? 0 : row / loop.count;
    const auto index = to_signed(row - outer * loop.count);
    place.in += index * loop.in_step;
    place.out += index * loop.out_step;
    row = outer;
  }
  return place;
}

void RowMap::fill(RowBlock& block, size_t first, size_t count) const {
  const Loop inner = loops_[innermost_];
  block.count = count;
  size_t end = innermost_ == 0 ? count : inner.count - first % inner.count;
  for (size_t row = 0; row < count; end += inner.count) {
    const auto [in, out] = at(first + row);
    const size_t rows = std::min(end, count) - row;
    RowBlock::fill_evenly(block.in + row, rows, in, inner.in_step);
    RowBlock::fill_evenly(block.out + row, rows, out, inner.out_step);
    row += rows;
  }
}

GemmPlan::GemmPlan(const GemmKernel& kernel, const RowMap& rows, size_t depth, size_t columns, size_t threads)
    : kernel_(&kernel),
      rows_(rows),
      panels_(ceil_div(columns, kernel.panel_columns)),
      row_blocks_(ceil_div(rows.rows(), max_block_rows(depth, columns))),
      column_blocks_(ceil_div(columns, max_block_columns)),
      threads_(threads),
      // Each thread keeps to its own share of the larger operand.
      rows_outermost_(rows.rows() >= columns) {
  if (threads <= 1 || blocks() == 0) return;
  const size_t cycles = kernel.cycles(rows.rows(), depth, columns);
  const size_t wanted =
      threads * std::clamp<size_t>(cycles / threads / min_block_cycles, 1, blocks_per_thread);
  const size_t most_row_blocks = ceil_div(rows.rows(), row_granule);
  while (blocks() < wanted || (blocks() % threads != 0 && blocks() < 2 * blocks_per_thread * threads)) {
    const bool can_cut_rows = row_blocks_ < most_row_blocks;
    const bool can_cut_columns = column_blocks_ < panels_;
    if (!can_cut_rows && !can_cut_columns) break;
    const bool prefer_rows = rows.rows() / row_blocks_ > 2 * columns / column_blocks_ ||
                             (rows_outermost_ && row_blocks_ < threads);
    ++(can_cut_rows && (prefer_rows || !can_cut_columns) ? row_blocks_ : column_blocks_);
  }
}

void GemmPlan::run_block(const GemmOperands& product, size_t index) const {
  RowBlock block;
  if (blocks() == 1) {
    rows_.fill(block, 0, rows_.rows());
    kernel_->multiply(product, block);
    return;
  }
  const size_t row_block = rows_outermost_ ? index / column_blocks_ : index % row_blocks_;
  const size_t column_block = rows_outermost_ ? index % column_blocks_ : index / row_blocks_;
  const auto row_at = [&](size_t part) {
    const size_t tile_rows = kernel_->tile_rows();
    return std::min(rows_.rows(),
                    part_start(ceil_div(rows_.rows(), tile_rows), row_blocks_, part) * tile_rows);
  };
  const auto column_at = [&](size_t part) {
    return std::min(product.columns, part_start(panels_, column_blocks_, part) * kernel_->panel_columns);
  };
  const size_t first_row = row_at(row_block);
  const size_t first_column = column_at(column_block);
  rows_.fill(block, first_row, row_at(row_block + 1) - first_row);
  GemmOperands part =
      kernel_->column_range(product, first_column, column_at(column_block + 1) - first_column);
  if (column_block + 1 == column_blocks_ && row_block + 1 != row_blocks_) part.next_b = nullptr;
  kernel_->multiply(part, block);
}

void pack_in_parallel(const GemmKernel& kernel, const MatrixView& source, float* packed, ThreadPool& pool) {
  const size_t width = kernel.panel_columns;
  const size_t threads = pool.threads_for(source.rows * source.columns);
  pool.for_ranges(ceil_div(source.columns, width), threads, [&](size_t begin, size_t end, size_t /*worker*/) {
    const size_t first = begin * width;
    const MatrixView part = source.column_range(first, std::min(end * width, source.columns) - first);
    kernel.pack(part, packed + first * kernel.column_floats(source.rows), source.rows, 0);
  });
}

void pack_through_floats(const GemmKernel& floats, const MatrixView& source, float* packed, size_t depth,
                         size_t first_row, size_t column_floats, RoundPanel round) {
  constexpr size_t band_rows = 32;
  constexpr size_t widest_panel = 64;
  alignas(cache_line_bytes) float band[band_rows * widest_panel];
  const size_t bands = ceil_div(source.rows, band_rows);
  const size_t panels = ceil_div(source.columns, floats.panel_columns);
  // The source is read in its own order.
  const bool by_rows = source.column_stride == 1;
  for (size_t index = 0; index < bands * panels; ++index) {
    const size_t k = (by_rows ? index / panels : index % bands) * band_rows;
    const size_t column = (by_rows ? index % panels : index / bands) * floats.panel_columns;
    MatrixView part = source.column_range(column, std::min(floats.panel_columns, source.columns - column));
    part.data += to_signed(k) * source.row_stride;
    part.rows = std::min(band_rows, source.rows - k);
    floats.pack(part, band, part.rows, 0);
    round(band, round_up(part.columns, floats.lanes), first_row + k, first_row + k + part.rows, depth,
          packed + column * column_floats);
  }
}

void PackedMatrix::multiply(const float* a, size_t rows, size_t a_stride, Output out, size_t out_stride,
                            const Epilogue& epilogue) const {
  RowBlock block;
  for (size_t row = 0; row < rows; row += RowBlock::capacity) {
    block.fill(std::min(RowBlock::capacity, rows - row), to_signed(a_stride), to_signed(out_stride));
    kernel->multiply(product(a + row * a_stride, out + row * out_stride, epilogue), block);
  }
}

}  // namespace inlay::detail::cpu
