#include "kernels/cpu/narrow/narrow_matrix.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/quantized/multiplier.hpp"

namespace inlay::detail::cpu {
namespace {

// Columns are shared out in units.
constexpr size_t unit_columns = code_tile_stride;
// A smaller product gains too little from rounding its inputs.
constexpr size_t least_rounded_weights = 1 << 14;
// Up to this many rows go through the weights one by one, and more share the work of widening them.
constexpr size_t most_single_rows = 4;
// The sums of this many rows stay in the second-level cache.
constexpr size_t most_part_rows = 264;
// A single row reads floats in long runs, which memory serves best.
constexpr size_t widest_span = 2048;
constexpr size_t widest_shared_span = 256;
// Threads that shared out the columns of short lines would fetch each other's, so they share out the depth.
constexpr size_t longest_shared_line_bytes = 16 << 10;
constexpr size_t least_band_depth = 128;
constexpr size_t most_bands = 8;
// A slice of a panel: unpacked codes stay in the first-level cache, and floats in the second.
constexpr size_t unpacked_slice_bytes = 24 << 10;
constexpr size_t float_slice_depth = 512;
// Results go to short pieces of distant rows, which the processor does not fetch by itself.
constexpr size_t rows_ahead = 8;

size_t units_of(const NarrowProduct& product) { return ceil_div(product.matrix->columns(), unit_columns); }

}  // namespace

NarrowMatrix::NarrowMatrix(Isa isa, DataType type, size_t depth, size_t columns, bool transposed)
    : gemm_(&gemm_kernel(isa)),
      finish_(finish_row_kernel(isa)),
      lines_(&line_products(isa, type)),
      float_lines_(&line_products(isa, DataType::f32)),
      type_(type),
      transposed_(transposed) {
  layout_.depth = depth;
  layout_.columns = columns;
  layout_.bits = 8 * size_of(type);
}

NarrowMatrix::NarrowMatrix(Isa isa, const CodeSource& source, bool allows_bytes,
                           std::span<const float> levels)
    : layout_(source, gemm_kernel(isa).panel_columns),
      gemm_(&gemm_kernel(isa)),
      finish_(finish_row_kernel(isa)),
      expand_(expand_kernel(isa)),
      levels_(levels.begin(), levels.end()) {
  if (levels.empty() && (allows_bytes || source.depth * source.columns >= least_rounded_weights))
    codes_ = &code_kernels(isa, source.bits, allows_bytes, has_dot_products(isa));
}

NarrowMatrix NarrowMatrix::part(size_t count) const {
  NarrowMatrix narrower = *this;
  narrower.layout_.columns = count;
  return narrower;
}

std::string NarrowMatrix::description() const {
  if (lines_ != nullptr) return std::string(to_string(type_)) + " weights in place";
  const bool has_bytes = codes_ != nullptr && codes_->input_bytes == 1;
  return std::to_string(layout_.bits) + (has_bytes ? "-bit weights, 8-bit inputs" : "-bit weights");
}

bool NarrowMatrix::shares_inputs(const NarrowMatrix& other) const {
  return depth() == other.depth() && codes_ == other.codes_ && layout_.group == other.layout_.group;
}

// Some rows times some columns.
struct NarrowProducts::Task {
  const float* x;
  const NarrowProduct* products;
  const std::byte* shared;  // the rounded rows, or the sums of the bands
  const bool* stays_float;  // for each row; null if all do
  size_t row;
  size_t rows;
  size_t column;
  size_t columns;
  float* sums;  // in rows of `span_`
  std::byte* slice;
};

NarrowProducts::NarrowProducts(std::span<const NarrowProduct> products, bool gated, size_t rows,
                               ThreadPool& pool)
    : pool_(&pool), gated_(gated), rows_(rows), is_tiled_(rows > most_single_rows), span_(unit_columns) {
  const NarrowMatrix& matrix = *products[0].matrix;
  const size_t depth = matrix.depth();
  for (const NarrowProduct& product : products) units_ += units_of(product);
  const size_t weights = units_ * unit_columns * depth;
  if (gated) units_ /= 2;
  // Reading takes a cycle for about eight bytes.
  threads_ = pool.threads_for(weights / 64 * (matrix.layout_.bits + rows * 16 / matrix.gemm_->lanes));
  column_parts_ = threads_ == 1 ? 1 : units_;
  if (is_tiled_) {
    row_parts_ = ceil_div(rows, most_part_rows);
    const bool is_uneven = units_ * row_parts_ % threads_ != 0 && units_ * row_parts_ < 12 * threads_;
    if (is_uneven && rows >= 8 * code_tile_rows * threads_) row_parts_ = round_up(row_parts_, threads_);
  } else if (matrix.lines_ != nullptr) {
    span_ = std::min(rows == 1 ? widest_span : widest_shared_span, units_ * unit_columns);
    if (threads_ > 1)
      column_parts_ = std::min(units_, round_up(ceil_div(units_ * unit_columns, widest_span), threads_));
  }

  const auto has_short_lines = [](const NarrowProduct& product) {
    const NarrowMatrix& other = *product.matrix;
    return other.lines_ != nullptr && !other.transposed_ &&
           other.columns() * size_of(other.type_) <= longest_shared_line_bytes;
  };
  // On one thread too, so that the sums do not depend on how many there are.
  if (rows == 1 && depth >= 2 * least_band_depth && std::ranges::all_of(products, has_short_lines)) {
    bands_ = std::min(std::bit_floor(depth / least_band_depth), most_bands);
    band_floats_ = weights / depth;
    shared_bytes_ = bands_ * band_floats_ * sizeof(float);
    column_parts_ = 1;
  }
  if (matrix.codes_ != nullptr) {
    groups_ = matrix.layout_.groups;
    record_bytes_ = record_bytes(matrix.codes_->input_bytes);
    tile_rows_ = is_tiled_ ? code_tile_rows : 1;
    flags_at_ = round_up(rows, tile_rows_) * groups_ * record_bytes_;
    shared_bytes_ = round_up(flags_at_ + rows, cache_line_bytes);
  }
  const size_t part_rows =
      is_tiled_ ? ceil_div(ceil_div(rows, code_tile_rows), row_parts_) * code_tile_rows : rows;
  sums_bytes_ = part_rows * span_ * sizeof(float);
  // A transposed slice is widened before it is packed. Unpacked codes take less than floats.
  const size_t slice_depth = std::min(round_up(depth, CodeLayout::largest_group), float_slice_depth);
  worker_bytes_ = (gated ? 2 : 1) * sums_bytes_ + (matrix.lines_ != nullptr ? 2 : 1) * slice_depth *
                                                      matrix.gemm_->panel_columns * sizeof(float);
}

size_t NarrowProducts::scratch_bytes(std::span<const NarrowProduct> products, bool gated, size_t most_rows,
                                     ThreadPool& pool) {
  const NarrowProducts largest(products, gated, most_rows, pool);
  const size_t sums =
      std::max(std::min(round_up(most_rows, code_tile_rows), most_part_rows) * unit_columns, widest_span) *
      sizeof(float);
  return std::max(largest.shared_bytes_, NarrowProducts(products, gated, 1, pool).shared_bytes_) +
         largest.threads_ * (largest.worker_bytes_ + (gated ? 2 : 1) * (sums - largest.sums_bytes_));
}

size_t NarrowProducts::record_at(size_t row, size_t group) const {
  if (!is_tiled_) return (row * groups_ + group) * record_bytes_;
  return ((row / code_tile_rows * groups_ + group) * code_tile_rows + row % code_tile_rows) * record_bytes_;
}

void NarrowProducts::round_rows(const NarrowMatrix& matrix, const float* x, std::byte* scratch) const {
  if (is_tiled_) {
    const size_t last_tile = record_at(rows_ / code_tile_rows * code_tile_rows, 0);
    std::memset(scratch + last_tile, 0, flags_at_ - last_tile);
  }
  auto* stays_float = reinterpret_cast<bool*>(scratch + flags_at_);
  const size_t threads = pool_->threads_for(rows_ * matrix.depth());
  pool_->for_each(ceil_div(rows_, code_tile_rows), threads, [&](size_t tile, size_t /*worker*/) {
    for (size_t row = tile * code_tile_rows; row < std::min((tile + 1) * code_tile_rows, rows_); ++row) {
      stays_float[row] = !matrix.codes_->round_row(matrix.layout_, x + row * matrix.depth(),
                                                   scratch + record_at(row, 0), tile_rows_ * record_bytes_);
    }
  });
}

void NarrowProducts::multiply_bands(const float* x, std::span<const NarrowProduct> products,
                                    float* band_sums) const {
  pool_->for_each(bands_, threads_, [&](size_t band, size_t /*worker*/) {
    float* sums = band_sums + band * band_floats_;
    std::fill_n(sums, band_floats_, 0.F);
    for (const NarrowProduct& product : products) {
      const NarrowMatrix& matrix = *product.matrix;
      const size_t first = part_start(matrix.depth(), bands_, band);
      const size_t count = part_start(matrix.depth(), bands_, band + 1) - first;
      const std::byte* lines =
          static_cast<const std::byte*>(product.data) + first * matrix.columns() * size_of(matrix.type_);
      matrix.lines_->add_lines(x + first, {lines, count, matrix.columns(), to_signed(matrix.columns())},
                               sums);
      sums += units_of(product) * unit_columns;
    }
  });
}

void NarrowProducts::multiply_codes(const Task& task, const NarrowProduct& product) const {
  const CodeLayout& layout = product.matrix->layout_;
  const CodeKernels& kernels = *product.matrix->codes_;
  const std::byte* panel = static_cast<const std::byte*>(product.data) + layout.panel_at(task.column);
  const size_t tiled =
      is_tiled_ ? (task.rows + code_tile_rows - most_single_rows) / code_tile_rows * code_tile_rows : 0;
  if (tiled != 0) {
    for (size_t row = 0; row < tiled; ++row) std::fill_n(task.sums + row * span_, layout.panel_columns, 0.F);
    const size_t most = unpacked_slice_bytes / unpacked_group_bytes(layout, kernels.input_bytes);
    const size_t slice =
        ceil_div(groups_, ceil_div(groups_, std::min(most, float_slice_depth / layout.group)));
    for (size_t group = 0; group < groups_; group += slice) {
      const size_t count = std::min(slice, groups_ - group);
      kernels.unpack(layout, panel, group, count, task.slice);
      const std::byte* records = task.shared + record_at(task.row, group);
      for (size_t row = 0; row < tiled;
           row += code_tile_rows, records += code_tile_rows * groups_ * record_bytes_)
        kernels.multiply_tile(layout, records, task.slice, count, task.sums + row * span_);
    }
  }
  for (size_t row = tiled; row < task.rows; ++row) {
    kernels.multiply_row(layout, task.shared + record_at(task.row + row, 0), tile_rows_ * record_bytes_,
                         panel, task.sums + row * span_);
  }
}

void NarrowProducts::multiply_lines(const Task& task, const NarrowProduct& product) const {
  const NarrowMatrix& matrix = *product.matrix;
  const size_t depth = matrix.depth();
  const auto* data = static_cast<const std::byte*>(product.data);
  const size_t width = size_of(matrix.type_);
  for (size_t row = 0; row < task.rows; ++row) {
    const float* x = task.x + (task.row + row) * depth;
    float* sums = task.sums + row * span_;
    std::fill_n(sums, round_up(task.columns, matrix.gemm_->lanes), 0.F);
    if (bands_ != 0) {
      static constexpr float ones[most_bands] = {1, 1, 1, 1, 1, 1, 1, 1};
      const float* first = reinterpret_cast<const float*>(task.shared) + task.column;
      for (const NarrowProduct* earlier = task.products; earlier != &product; ++earlier)
        first += units_of(*earlier) * unit_columns;
      matrix.float_lines_->add_lines(ones, {first, bands_, task.columns, to_signed(band_floats_)}, sums);
    } else if (matrix.transposed_) {
      matrix.lines_->add_dots(x, {data + task.column * depth * width, task.columns, depth, to_signed(depth)},
                              sums);
    } else {
      matrix.lines_->add_lines(
          x, {data + task.column * width, depth, task.columns, to_signed(matrix.columns())}, sums);
    }
  }
}

// Writes `count` rows of a panel, from row `first` on, as the float kernel packs them.
void NarrowProducts::widen_slice(const Task& task, const NarrowProduct& product, size_t first, size_t count) {
  const NarrowMatrix& matrix = *product.matrix;
  const CodeLayout& layout = matrix.layout_;
  const GemmKernel& gemm = *matrix.gemm_;
  const auto* data = static_cast<const std::byte*>(product.data);
  const size_t width = size_of(matrix.type_);
  auto* slice = reinterpret_cast<float*>(task.slice);
  if (matrix.lines_ == nullptr) {
    matrix.expand_(layout, data + layout.panel_at(task.column), matrix.levels(), first / layout.group,
                   ceil_div(count, layout.group), ceil_div(task.columns, gemm.lanes), slice);
  } else if (!matrix.transposed_) {
    matrix.lines_->widen({data + (first * layout.columns + task.column) * width, count, task.columns,
                          to_signed(layout.columns)},
                         slice);
  } else {
    float* lines = slice + count * gemm.panel_columns;
    matrix.lines_->widen(
        {data + (task.column * layout.depth + first) * width, task.columns, count, to_signed(layout.depth)},
        lines);
    gemm.pack({lines, count, task.columns, 1, to_signed(round_up(count, gemm.lanes))}, slice, count, 0);
  }
}

// The rows that stay floats, times one panel.
void NarrowProducts::multiply_panel(const Task& task, const NarrowProduct& product) const {
  const size_t depth = product.matrix->depth();
  const size_t slice =
      round_up(ceil_div(depth, ceil_div(depth, float_slice_depth)), CodeLayout::largest_group);
  const size_t block_rows =
      round_up(ceil_div(task.rows, ceil_div(task.rows, RowBlock::capacity)), code_tile_rows);
  RowBlock block;
  for (size_t first = 0; first < depth; first += slice) {
    const size_t count = std::min(slice, depth - first);
    widen_slice(task, product, first, count);
    const GemmOperands operands{task.x + first,
                                Runs{count},
                                reinterpret_cast<const float*>(task.slice),
                                task.columns,
                                {task.sums, first == 0 ? nullptr : task.sums}};
    for (size_t row = 0; row < task.rows;) {
      for (block.count = 0; row < task.rows && block.count < block_rows; ++row) {
        if (task.stays_float != nullptr && !task.stays_float[task.row + row]) continue;
        block.in[block.count] = to_signed((task.row + row) * depth);
        block.out[block.count++] = to_signed(row * span_);
      }
      if (block.count != 0) product.matrix->gemm_->multiply(operands, block);
    }
  }
}

void NarrowProducts::multiply(const Task& task, const NarrowProduct& product) const {
  const NarrowMatrix& matrix = *product.matrix;
  if (matrix.lines_ != nullptr && !is_tiled_) return multiply_lines(task, product);
  const bool* flags = task.stays_float;
  const bool has_floats =
      flags == nullptr || std::any_of(flags + task.row, flags + task.row + task.rows, std::identity());
  const size_t width = matrix.gemm_->panel_columns;
  for (size_t done = 0; done < task.columns; done += width) {
    Task panel = task;
    panel.column += done;
    panel.columns = std::min(width, task.columns - done);
    panel.sums += done;
    if (flags != nullptr) multiply_codes(panel, product);
    if (has_floats) multiply_panel(panel, product);
  }
}

void NarrowProducts::run_columns(Task task, const NarrowProduct* gate, const NarrowProduct& product) const {
  const FinishRowKernel finish = product.matrix->finish_;
  const float* gates = nullptr;
  if (gate != nullptr) {
    multiply(task, *gate);
    const Epilogue epilogue = gate->epilogue.from_channel(task.column);
    for (float* sums = task.sums; sums != task.sums + task.rows * span_; sums += span_)
      finish(sums, task.columns, epilogue, nullptr, {sums});
    gates = task.sums;
    task.sums += sums_bytes_ / sizeof(float);
  }
  multiply(task, product);
  const Epilogue epilogue = product.epilogue.from_channel(task.column);
  const auto ahead = to_signed(rows_ahead * product.matrix->columns() * sizeof(float));
  for (size_t row = 0; row < task.rows; ++row) {
    const Output out = product.out + ((task.row + row) * product.matrix->columns() + task.column);
    for (size_t at = 0; row + rows_ahead < task.rows && at < task.columns; at += cache_line_floats) {
      prefetch(out.values + at, ahead);
      if (out.residual != nullptr) prefetch(out.residual + at, ahead);
    }
    finish(task.sums + row * span_, task.columns, epilogue, gates != nullptr ? gates + row * span_ : nullptr,
           out);
  }
}

void NarrowProducts::run(const float* x, std::span<const NarrowProduct> products, std::byte* scratch) const {
  if (rows_ == 0) return;
  const bool rounds = products[0].matrix->codes_ != nullptr;
  if (rounds) round_rows(*products[0].matrix, x, scratch);
  if (bands_ != 0) multiply_bands(x, products, reinterpret_cast<float*>(scratch));
  const auto run_part = [&](size_t row, size_t rows, size_t begin, size_t end, size_t worker) {
    std::byte* own = scratch + shared_bytes_ + worker * worker_bytes_;
    Task task{.x = x,
              .products = products.data(),
              .shared = scratch,
              .stays_float = rounds ? reinterpret_cast<const bool*>(scratch + flags_at_) : nullptr,
              .row = row,
              .rows = rows,
              .sums = reinterpret_cast<float*>(own),
              .slice = own + (gated_ ? 2 : 1) * sums_bytes_};
    // The part's columns are counted from the start of each product in turn.
    for (const NarrowProduct& product : products.subspan(gated_ ? 1 : 0)) {
      const size_t last = std::min(end, product.matrix->columns());
      for (task.column = begin; task.column < last; task.column += span_) {
        task.columns = std::min(span_, last - task.column);
        run_columns(task, gated_ ? products.data() : nullptr, product);
      }
      const size_t passed = units_of(product) * unit_columns;
      begin -= std::min(begin, passed);
      end -= std::min(end, passed);
    }
  };
  // A small product would notice the divisions.
  if (row_parts_ * column_parts_ == 1) return run_part(0, rows_, 0, units_ * unit_columns, 0);
  const size_t tiles = ceil_div(rows_, code_tile_rows);
  const auto row_at = [&](size_t part) {
    return std::min(part_start(tiles, row_parts_, part) * code_tile_rows, rows_);
  };
  const auto column_at = [&](size_t part) { return part_start(units_, column_parts_, part) * unit_columns; };
  pool_->for_each(row_parts_ * column_parts_, threads_, [&](size_t index, size_t worker) {
    const size_t down = index / column_parts_;
    const size_t across = index % column_parts_;
    run_part(row_at(down), row_at(down + 1) - row_at(down), column_at(across), column_at(across + 1), worker);
  });
}

}  // namespace inlay::detail::cpu
