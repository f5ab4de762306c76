// The matrix kernel in bfloat16. Tensors stay float32: some rows of A at a time are gathered and rounded into
// a buffer in the first-level cache, and go through several panels of B from there.

#include <algorithm>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/bf16_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/bf16-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if (HWY_TARGET == HWY_AVX3 && HWY_ARCH_X86_64) || HWY_ARCH_ARM_A64

static_assert(panel_columns == DenseTile::most_vectors * lanes);

constexpr size_t max_slice_words = 384;
constexpr size_t rounded_words = 8192;
constexpr size_t max_band_rows = 48;
// As many panels of a slice go together as stay in the second-level cache.
constexpr size_t resident_words = 128 * 1024;

constexpr hn::Repartition<std::uint16_t, FloatTag> shorts;

// A range of the depth and of the columns.
struct Slice {
  size_t first_k;
  size_t end_k;
  size_t first_column;
  size_t end_column;

  size_t words() const { return ceil_div(end_k - first_k, 2); }
};

// Writes up to a vector past the end of each row.
HWY_NOINLINE void round_rows(const GemmOperands& product, const ptrdiff_t* in, size_t rows,
                             const Slice& slice, float* rounded, size_t stride) {
  const Runs& runs = product.runs;
  auto* const first = reinterpret_cast<std::uint16_t*>(rounded);
  size_t run = slice.first_k == 0 ? 0 : slice.first_k / runs.length;
  for (size_t k = slice.first_k; k < slice.end_k; ++run) {
    const size_t count = std::min((run + 1) * runs.length, slice.end_k) - k;
    const float* const a = product.a + runs.offsets[run] + (k - run * runs.length);
    const size_t whole = count / (2 * lanes) * (2 * lanes);
    std::uint16_t* const start = first + (k - slice.first_k);
    k += count;
    for (size_t row = 0; whole != 0 && row < rows; ++row) {
      const float* const from = a + in[row];
      std::uint16_t* const to = start + 2 * row * stride;
      for (size_t at = 0; at != whole; at += 2 * lanes)
        hn::StoreU(round_to_bf16(load(from + at), load(from + at + lanes)), shorts, to + at);
    }
    // The zeros after the last elements complete a word.
    if (count == whole && (k != slice.end_k || k % 2 == 0)) continue;
    const size_t low = std::min(count - whole, lanes);
    const size_t high = count - whole - low;
    std::uint16_t* to = start + whole;
    for (size_t row = 0; row < rows; ++row, to += 2 * stride) {
      const float* const from = a + whole + in[row];
      hn::StoreU(round_to_bf16(load_first(from, low), load_first(from + low, high)), shorts, to);
    }
  }
}

// The epilogue of a tile, as far as it applies to one slice of the depth.
class Finisher final : public Backlog {
 public:
  HWY_INLINE Finisher(const GemmOperands& product, const Slice& slice, const float* sums)
      : out_(slice.first_k == 0 ? product.out : Output{product.out.values, product.out.values}), sums_(sums) {
    if (slice.end_k == product.runs.depth()) epilogue_ = product.epilogue;
  }

  HWY_INLINE void prefetch(const ptrdiff_t* out_rows, size_t rows, size_t column) const {
    prefetch_rows(out_.values + column, out_rows, rows);
    if (out_.residual != nullptr && out_.residual != out_.values)
      prefetch_rows(out_.residual + column, out_rows, rows);
  }

  HWY_INLINE void take(const ptrdiff_t* out_rows, size_t rows, size_t column, size_t end_column) {
    out_rows_ = out_rows;
    column_ = column;
    end_column_ = end_column;
    await(0, rows);
  }

 private:
  void finish_rows(size_t first, size_t end) override {
    const float* sums = sums_ + first * panel_columns;
    const ptrdiff_t* const out_rows = out_rows_ + first;
    size_t column = column_;
    if (epilogue_.register_slopes() == nullptr) {
      if (end_column_ - column == panel_columns)
        return finish_vectors<panel_vectors>(sums, out_rows, end - first, column);
      if (end_column_ - column >= 2 * lanes) {
        finish_vectors<2>(sums, out_rows, end - first, column);
        column += 2 * lanes;
        sums += 2 * lanes;
      }
    }
    if (column != end_column_) finish_rest(sums, out_rows, end - first, column);
  }

  HWY_INLINE void prefetch_rows(const float* values, const ptrdiff_t* out_rows, size_t rows) const {
    for (size_t row = 0; row < rows; ++row) {
      INLAY_UNROLL for (size_t column = 0; column < panel_columns; column += cache_line_floats)
          __builtin_prefetch(values + out_rows[row] + column);
    }
  }

  template <size_t Vectors>
  HWY_INLINE void finish_vectors(const float* sums, const ptrdiff_t* out_rows, size_t rows,
                                 size_t column) const {
    Floats bias[Vectors];
    INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) {
      bias[i] = epilogue_.bias == nullptr ? hn::Zero(f32) : load(epilogue_.bias + column + i * lanes);
    }
    const Output out = out_ + column;
    const Floats low = splat(epilogue_.low);
    const Floats high = splat(epilogue_.high);
    for (size_t row = 0; row < rows; ++row, sums += panel_columns) {
      const ptrdiff_t at = out_rows[row];
      Floats values[Vectors];
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) values[i] = load(sums + i * lanes) + bias[i];
      if (out.residual != nullptr) {
        INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) values[i] += load(out.residual + at + i * lanes);
      }
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i)
          store(math::clamp(values[i], low, high), out.values + at + i * lanes);
    }
  }

  HWY_NOINLINE void finish_rest(const float* sums, const ptrdiff_t* out_rows, size_t rows,
                                size_t column) const {
    const Floats low = splat(epilogue_.low);
    const Floats high = splat(epilogue_.high);
    const float* const slopes = epilogue_.register_slopes();
    for (; column < end_column_; column += lanes, sums += lanes) {
      const size_t count = std::min(lanes, end_column_ - column);
      const Floats bias = load_bias(epilogue_, column, count);
      const Floats slope = slopes == nullptr ? splat(1) : load_first(slopes + column, count);
      const Output out = out_ + column;
      for (size_t row = 0; row < rows; ++row) {
        Floats value = load(sums + row * panel_columns) + bias;
        if (out.residual != nullptr) value += load_first(out.residual + out_rows[row], count);
        store_first(math::leaky_relu(math::clamp(value, low, high), slope), out.values + out_rows[row],
                    count);
      }
    }
  }

  Output out_;
  const float* sums_;
  Epilogue epilogue_;
  const ptrdiff_t* out_rows_ = nullptr;
  size_t column_ = 0;
  size_t end_column_ = 0;
};

class SliceProduct {
 public:
  SliceProduct(const GemmOperands& product, const RowBlock& rows, const Slice& slice,
               const GemmKernel& kernel)
      : product_(product),
        rows_(rows),
        slice_(slice),
        unit_(*kernel.unit),
        width_(kernel.panel_columns),
        column_words_(kernel.column_floats(product.runs.depth())) {}

  HWY_NOINLINE void run() {
    const size_t band_rows =
        std::min(rounded_words / tile_.a_stride, max_band_rows) / unit_.most_rows * unit_.most_rows;
    for (size_t first = 0, end = 0; first < rows_.count; first = end) {
      end = band_end(first, band_rows);
      round_rows(product_, rows_.in + first, end - first, slice_, rounded_, tile_.a_stride);
      for (size_t row = 0; unit_.reads_vectors && tile_.words % lanes != 0 && row < end - first; ++row)
        store(hn::Zero(f32), rounded_ + row * tile_.a_stride + tile_.words);
      if (first != 0) fetch_rows(first, end, band_end(end, band_rows));
      for (size_t column = slice_.first_column; column < slice_.end_column; column += width_) {
        tile_.b = panel_at(column, slice_.first_k);
        // The first band brings B from memory, a panel ahead, and the last one starts on the next slice.
        const bool is_last = column + width_ >= slice_.end_column;
        const float* const next = panel_at(is_last ? slice_.first_column : column + width_, slice_.first_k);
        if (unit_.outruns_memory && rows_.count > band_rows && (first != 0 || was_fetched())) {
          fetch_share(column, first, end, was_fetched() ? 0 : band_rows);
        } else if (is_last ? end == rows_.count : first == 0) {
          fetch_panel(is_last ? next_slice() : next, end - first);
        }
        multiply_panel(first, end, column);
      }
    }
    finisher_.finish();
  }

 private:
  // Full tiles, but for the last two if the last would be too short.
  size_t next_tile_rows(size_t left) const {
    return left <= unit_.most_rows                     ? left
           : left < unit_.most_rows + unit_.least_rows ? ceil_div(left, 2)
                                                       : unit_.most_rows;
  }

  // Rows that are rounded together. No band is left too short for a tile, unless the block has no more.
  size_t band_end(size_t first, size_t most) const {
    const size_t end = std::min(first + most, rows_.count);
    return end < rows_.count && rows_.count - end < unit_.least_rows ? end - unit_.most_rows : end;
  }

  const float* panel_at(size_t column, size_t k) const {
    return product_.packed_b + column * column_words_ +
           k / 2 * round_up(std::min(width_, product_.columns - column), lanes);
  }

  const float* next_slice() const {
    if (slice_.end_k < product_.runs.depth()) return panel_at(slice_.first_column, slice_.end_k);
    if (slice_.end_column < product_.columns) return panel_at(slice_.end_column, 0);
    return product_.next_b != nullptr ? product_.next_b : product_.packed_b;
  }

  // Spreads the fetch of a slice of a panel over the tiles of a band. A lone tile waits on memory anyway, and
  // does best to ask for its own weights.
  void fetch_panel(const float* panel, size_t rows) {
    const size_t tiles = ceil_div(rows, unit_.most_rows);
    tile_.ahead = tiles == 1 ? reinterpret_cast<std::uintptr_t>(tile_.b) + prefetch_bytes
                             : reinterpret_cast<std::uintptr_t>(panel);
    tile_.ahead_step = ceil_div(width_ * sizeof(float), tiles);
  }

  bool was_fetched() const {
    return slice_.first_k != 0 || slice_.first_column != 0 || product_.is_b_fetched;
  }

  // Spreads the fetch of the next slice evenly over the rows of this one from `idle_rows` on.
  void fetch_share(size_t column, size_t first, size_t end, size_t idle_rows) {
    const bool goes_deeper = slice_.end_k < product_.runs.depth();
    if (!goes_deeper && slice_.end_column == product_.columns && product_.next_b == nullptr) return;
    const size_t rows = rows_.count - idle_rows;
    const size_t row_bytes = width_ * sizeof(float);
    tile_.ahead = reinterpret_cast<std::uintptr_t>(next_slice()) +
                  (column - slice_.first_column) * column_words_ * sizeof(float) +
                  tile_.words * row_bytes * (first - idle_rows) / rows;
    tile_.ahead_step = ceil_div(row_bytes * (end - first), rows * ceil_div(end - first, unit_.most_rows));
  }

  // Spreads the fetch of rows [end, next_end) of A over the band before them, if they lie close together.
  void fetch_rows(size_t first, size_t end, size_t next_end) {
    tile_.ahead_step = 0;
    if (end == next_end || product_.runs.count != 1) return;
    const size_t steps = ceil_div(end - first, unit_.most_rows) * std::max<size_t>(tile_.words, 1) *
                         ceil_div(slice_.end_column - slice_.first_column, width_);
    const size_t floats = to_size(rows_.in[next_end - 1] - rows_.in[end]) + slice_.end_k - slice_.first_k;
    const size_t step = ceil_div(floats * sizeof(float), steps);
    if (step > 2 * cache_line_bytes) return;
    tile_.ahead = reinterpret_cast<std::uintptr_t>(product_.a + rows_.in[end] + *product_.runs.offsets +
                                                   slice_.first_k);
    tile_.ahead_step = step;
  }

  HWY_INLINE void multiply_panel(size_t first, size_t end, size_t column) {
    // A shallow or fast tile is over before a fetch could arrive.
    constexpr size_t least_fetching_words = 24;
    const size_t columns = std::min(width_, slice_.end_column - column);
    tile_.vectors = ceil_div(columns, lanes);
    for (size_t row = first, count = 0; row < end; row += count) {
      count = next_tile_rows(end - row);
      if (!unit_.outruns_memory && tile_.words >= least_fetching_words)
        finisher_.prefetch(rows_.out + row, count, column);
      tile_.a = rounded_ + (row - first) * tile_.a_stride;
      tile_.rows = count;
      unit_.multiply(tile_);
      tile_.ahead += tile_.words * tile_.ahead_step;
      finisher_.take(rows_.out + row, count, column, column + columns);
      unit_.finish_or_defer(tile_);
    }
  }

  HWY_ALIGN float rounded_[rounded_words];
  HWY_ALIGN float sums_[MatrixUnit::tallest * panel_columns];
  const GemmOperands& product_;
  const RowBlock& rows_;
  Slice slice_;
  const MatrixUnit& unit_;
  size_t width_;
  size_t column_words_;
  Finisher finisher_{product_, slice_, sums_};
  DenseTile tile_{.a_stride = spread_stride(slice_.words() + lanes),
                  .words = slice_.words(),
                  .sums = sums_,
                  .backlog = &finisher_};
};

void multiply_on(const GemmKernel& kernel, const GemmOperands& product, const RowBlock& rows) {
  const MatrixUnit& unit = *kernel.unit;
  const MatrixUnit::Use use(unit);
  // A stride is up to two cache lines longer than its slice.
  const size_t most_words = std::min(max_slice_words, rounded_words / unit.most_rows - 2 * cache_line_floats);
  const size_t depth = product.runs.depth();
  const size_t words = std::max<size_t>(ceil_div(depth, 2), 1);
  const size_t slice_words = round_up(ceil_div(words, ceil_div(words, most_words)), lanes);
  const size_t together = resident_words / slice_words / panel_columns * panel_columns;
  for (size_t column = 0; column < product.columns; column += together) {
    for (size_t k = 0; k < 2 * words; k += 2 * slice_words) {
      const Slice slice{k, std::min(k + 2 * slice_words, depth), column,
                        std::min(column + together, product.columns)};
      SliceProduct(product, rows, slice, kernel).run();
    }
  }
  if (product.epilogue.function) product.apply_function(rows);
}

// Rounds rows [first_row, end_row) of `width` columns, which `floats` holds. Each shares its words with a
// neighbour.
template <PanelShape Panels>
void round_panels(const float* floats, size_t width, size_t first_row, size_t end_row, size_t depth,
                  float* panels) {
  const hn::RebindToUnsigned<FloatTag> words;
  const hn::Half<decltype(shorts)> half;
  const size_t column_words = round_up(ceil_div(depth, 2), Panels.step_words);
  const size_t stop = end_row == depth ? 2 * column_words : end_row;  // The last rows bring the padding.
  for (size_t first = 0; first < width; first += Panels.vectors * lanes) {
    const size_t columns = std::min(Panels.vectors * lanes, width - first);
    for (size_t k = first_row / 2 * 2; k < stop; k += 2) {
      const bool has_low = k >= first_row && k < end_row;
      const bool has_high = k + 1 < end_row;
      const std::uint32_t halves = (k >= first_row ? 0xffffU : 0) | (k + 1 < stop ? 0xffff0000U : 0);
      const auto written = hn::BitCast(shorts, hn::Set(words, halves)) != hn::Zero(shorts);
      for (size_t column = 0; column < columns; column += lanes) {
        const auto row = [&](size_t index)
                             HWY_ATTR { return load(floats + (index - first_row) * width + first + column); };
        const Bf16Bits both =
            round_to_bf16(has_low ? row(k) : hn::Zero(f32), has_high ? row(k + 1) : hn::Zero(f32));
        const auto pairs = hn::PromoteTo(words, hn::LowerHalf(half, both)) |
                           hn::ShiftLeft<16>(hn::PromoteTo(words, hn::UpperHalf(half, both)));
        hn::BlendedStore(
            hn::BitCast(shorts, pairs), written, shorts,
            reinterpret_cast<std::uint16_t*>(panels + first * column_words +
                                             Panels.place(k / 2, column / lanes, columns / lanes) * lanes));
      }
    }
  }
}

template <const MatrixUnit& Unit, PanelShape Panels = PanelShape{}>
struct KernelOn {
  static void multiply(const GemmOperands& product, const RowBlock& rows) {
    multiply_on(kernel, product, rows);
  }
  static void pack(const MatrixView& source, float* packed, size_t depth, size_t first_row) {
    pack_through_floats(gemm_kernel(best_isa()), source, packed, depth, first_row,
                        kernel.column_floats(depth), round_panels<Panels>);
  }

  static constexpr GemmKernel kernel{lanes, Panels.vectors* lanes, multiply, pack, WeightType::bf16, &Unit};
};

const GemmKernel* find_kernel(Isa isa) {
  const MatrixUnit* const unit = bf16_unit(isa);
  if (unit == nullptr) return nullptr;
#if HWY_ARCH_ARM_A64
  return &KernelOn<arm_bf16>::kernel;
#else
  return unit == &amx_bf16 ? &KernelOn<amx_bf16, amx_panels>::kernel : &KernelOn<avx512_bf16>::kernel;
#endif
}

#else

const GemmKernel* find_kernel(Isa /*isa*/) { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const GemmKernel* bf16_gemm_kernel(Isa isa) { return INLAY_FOR_ISA(isa, find_kernel)(isa); }

}  // namespace inlay::detail::cpu
#endif
