#include "kernels/cpu/gemm/gemm_block.hpp"

#include <algorithm>
#include <cstdint>

#include "src/platform/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/gemm_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// Without FMA, a step is long enough that more would only add size.
constexpr size_t unroll = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2 ? 2 : 4;
// A slice of a panel this deep stays in the first-level cache while the rows of A pass by.
constexpr size_t max_slice_depth = 512;

// One slice of one panel, times a block of rows.
struct Strip {
  const RowBlock* rows;
  const float* a;
  Runs runs;
  const ptrdiff_t* runs_end;
  const float* b;
  size_t columns;
  const float* bias;  // whole vectors
  Output out;         // after the first slice, the residual is the sum so far
  const Epilogue* epilogue;
  bool has_low;
  bool has_high;
  const float* slopes;
  bool prefetches_out;
  std::uintptr_t prefetch;  // walks over the next slice; it may leave the matrix, so it is no pointer
  size_t prefetch_step;
};

HWY_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

HWY_NOINLINE void prefetch_tile(const Output& out, const ptrdiff_t* out_rows, size_t rows, size_t width) {
  for (size_t column = 0; column < width; column += cache_line_floats) {
    for (size_t row = 0; row < rows; ++row) __builtin_prefetch(out.values + out_rows[row] + column);
    if (out.residual == nullptr || out.residual == out.values) continue;
    for (size_t row = 0; row < rows; ++row) __builtin_prefetch(out.residual + out_rows[row] + column);
  }
  asm volatile("");  // or GCC drops the call as having no effect
}

HWY_NOINLINE HWY_MAYBE_UNUSED void finish_ragged(const Strip& strip, const ptrdiff_t* out_rows, size_t rows,
                                                 const float* sums) {
  for (size_t column = 0; column < strip.columns; column += lanes) {
    const VectorEpilogue epilogue(*strip.epilogue, column, std::min(lanes, strip.columns - column));
    const Output out = strip.out + column;
    for (size_t row = 0; row < rows; ++row, sums += lanes) epilogue.finish(load(sums), out, out_rows[row]);
  }
}

// Whether a value of A is broadcast by the one multiplication that uses it.
template <size_t Vectors>
constexpr bool broadcasts_in_place = HWY_TARGET <= HWY_AVX3 && Vectors == 1;

template <size_t Rows, size_t Vectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(const float* bias) {
    each([&](Floats& sum, size_t, size_t vector) HWY_ATTR { sum = load(bias + vector * lanes); });
  }

#if HWY_ARCH_ARM_A64
  // NEON multiplies by a lane, so one load brings several steps of a row. The rest of the registers hold two
  // vectors of B, one of them on its way.
  template <size_t Steps>
  HWY_INLINE void add_steps(Tile& odd, const float* const (&a)[Rows], ptrdiff_t k, const float* b) {
    Floats next = load(b);
    Floats values[Rows];
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      values[row] = Steps == lanes ? load(a[row] + k) : splat(a[row][k]);
    }
    add_lanes<0, Steps * Vectors>(odd, values, next, b);
  }

  template <size_t Index, size_t Count>
  HWY_INLINE void add_lanes(Tile& odd, const Floats (&values)[Rows], Floats weights, const float* b) {
    constexpr size_t step = Index / Vectors;
    const Floats next = Index + 1 < Count ? load(b + (Index + 1) * lanes) : weights;
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      Floats& sum = (step % 2 == 0 ? *this : odd).sums_[row][Index % Vectors];
      auto raw = sum.raw;
      // Volatile keeps this order. GCC would start every load early, and spill the sums to make room.
      asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                   : "+w"(raw)
                   : "w"(weights.raw), "w"(values[row].raw), "n"(step));
      sum = Floats{raw};
    }
    if constexpr (Index + 1 < Count) add_lanes<Index + 1, Count>(odd, values, next, b);
  }
#else
  // Odd steps go to `odd`, which may be this tile.
  template <size_t Steps>
  HWY_INLINE void add_steps(Tile& odd, const float* const (&a)[Rows], ptrdiff_t k, const float* b) {
    add_step(a, k, b);
    if constexpr (Steps > 1) odd.template add_steps<Steps - 1>(*this, a, k + 1, b + Vectors * lanes);
  }

  HWY_INLINE void add_step(const float* const (&a)[Rows], ptrdiff_t k, const float* b) {
    Floats weights[Vectors];
    INLAY_UNROLL for (size_t vector = 0; vector < Vectors; ++vector) {
      weights[vector] = load(b + vector * lanes);
    }
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
#if HWY_TARGET <= HWY_AVX3
      if constexpr (broadcasts_in_place<Vectors>) {
        auto raw = sums_[row][0].raw;
        asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(weights[0].raw), "m"(a[row][k]));
        sums_[row][0] = Floats{raw};
        continue;
      }
#endif
      const Floats value = splat(a[row][k]);
      INLAY_UNROLL for (size_t vector = 0; vector < Vectors; ++vector) {
        sums_[row][vector] = accumulate(sums_[row][vector], value, weights[vector]);
      }
    }
  }
#endif

  HWY_INLINE void add(const Tile& other) {
    each([&](Floats& sum, size_t row, size_t vector) HWY_ATTR { sum += other.sums_[row][vector]; });
  }

  HWY_INLINE void finish(const Strip& strip, const ptrdiff_t* out_rows) {
    const size_t last = strip.columns - (Vectors - 1) * lanes;
    const auto count = [&](size_t vector) { return vector + 1 < Vectors ? lanes : last; };
    if (!has_masks && HWY_UNLIKELY(strip.columns != Vectors * lanes)) {
      HWY_ALIGN float spilled[Vectors * Rows * lanes];
      each([&](Floats& sum, size_t row, size_t vector)
               HWY_ATTR { store(sum, spilled + (vector * Rows + row) * lanes); });
      finish_ragged(strip, out_rows, Rows, spilled);
      return;
    }
    if (const float* residual = strip.out.residual; HWY_UNLIKELY(residual != nullptr)) {
      each([&](Floats& sum, size_t row, size_t vector)
               HWY_ATTR { sum += load_part(residual + out_rows[row] + vector * lanes, count(vector)); });
    }
    if (strip.has_low) {
      const Floats low = splat(strip.epilogue->low);
      each([&](Floats& sum, size_t, size_t) HWY_ATTR { sum = math::at_least(sum, low); });
    }
    if (HWY_UNLIKELY(strip.has_high)) {
      const Floats high = splat(strip.epilogue->high);
      each([&](Floats& sum, size_t, size_t) HWY_ATTR { sum = math::at_most(sum, high); });
    }
    if (const float* slopes = strip.slopes; HWY_UNLIKELY(slopes != nullptr)) {
      each([&](Floats& sum, size_t, size_t vector)
               HWY_ATTR { sum = math::leaky_relu(sum, load_part(slopes + vector * lanes, count(vector))); });
    }
    float* const out = strip.out.values;
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      float* const to = out + out_rows[row];
      INLAY_UNROLL for (size_t vector = 0; vector < Vectors; ++vector)
          store_part(sums_[row][vector], to + vector * lanes, count(vector));
    }
  }

 private:
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      INLAY_UNROLL for (size_t vector = 0; vector < Vectors; ++vector) visit(sums_[row][vector], row, vector);
    }
  }

  Floats sums_[Rows][Vectors];
};

HWY_ALIGN constexpr float zeros[panel_columns] = {};

// The rows of a full tile. AVX-512 has too few general registers to follow eight.
template <size_t Vectors>
constexpr size_t full_rows = Vectors * 2 <= panel_vectors && HWY_TARGET > HWY_AVX3 ? 8 : 6;
// Zen 3 pauses after a tile that fills its registers, and keeps its multipliers busy with eight sums.
template <size_t Vectors>
constexpr size_t short_rows = HWY_TARGET == HWY_AVX2 && Vectors == panel_vectors ? 4 : full_rows<Vectors>;

template <size_t Rows, size_t Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_tiles(Strip& strip, size_t first_row, size_t end_row) {
  constexpr size_t width = Vectors * lanes;
  // Few sums would wait on each other, so alternate steps go to a second set.
  constexpr bool two_chains = Rows * Vectors <= (broadcasts_in_place<Vectors> ? 6 : 4);
  constexpr bool doubles =
      HWY_TARGET <= HWY_AVX2 && (Rows == full_rows<Vectors> || Rows == short_rows<Vectors>);
  constexpr size_t steps = doubles ? 2 * unroll : unroll;
  std::uintptr_t ahead = strip.prefetch;
  const size_t whole_floats = strip.runs.length / steps * steps * width;
  const size_t rest = strip.runs.length % steps;
  const ptrdiff_t* in_rows = strip.rows->in + first_row;
  const ptrdiff_t* const end = strip.rows->in + end_row;
  const ptrdiff_t* out_rows = strip.rows->out + first_row;
  do {
    if (HWY_UNLIKELY(strip.prefetches_out)) prefetch_tile(strip.out, out_rows, Rows, width);
    Tile<Rows, Vectors> tile(strip.bias);
    Tile<Rows, Vectors> second(zeros);
    Tile<Rows, Vectors>& odd = two_chains ? second : tile;
    const float* a[Rows];
    INLAY_UNROLL for (size_t r = 0; r < Rows; ++r) a[r] = strip.a + in_rows[r];
    // On x86 the rows move along, since loads through an index cost more. On Arm they cost less.
    ptrdiff_t index = 0;
    const auto advance = [&](ptrdiff_t floats) {
      if (!HWY_ARCH_X86) index += floats;
      INLAY_UNROLL for (size_t r = 0; r < (HWY_ARCH_X86 ? Rows : 0); ++r) a[r] += floats;
    };
    const float* b = strip.b;
    const ptrdiff_t* run = strip.runs.offsets;
    const auto add_steps = [&]<size_t Steps>() HWY_ATTR {
      INLAY_UNROLL for (size_t k = 0; k < Steps; k += unroll) {
        prefetch(ahead);
        if (width > 2 * cache_line_floats) prefetch(ahead + cache_line_bytes);
        ahead += strip.prefetch_step;
        tile.template add_steps<unroll>(odd, a, index + to_signed(k), b + k * width);
      }
      advance(Steps);
      return Steps * width;
    };
    while (true) {
      for (const float* last = b + whole_floats; b != last;) b += add_steps.template operator()<steps>();
      if (HWY_UNLIKELY(rest != 0)) {
        if (doubles && rest >= unroll) b += add_steps.template operator()<unroll>();
        for (size_t k = 0; k != rest % unroll; ++k, b += width)
          tile.template add_steps<1>(odd, a, index + to_signed(k), b);
      }
      if (HWY_LIKELY(++run == strip.runs_end)) break;
      advance(run[0] - run[-1] - to_signed(strip.runs.length - rest % unroll));
    }
    if (two_chains) tile.add(second);
    tile.finish(strip, out_rows);
    in_rows += Rows;
    out_rows += Rows;
  } while (in_rows != end);
  strip.prefetch = ahead;
}

// Full tiles, then what is left in at most two, neither of them too small to keep the multipliers busy.
template <size_t Vectors>
void multiply_strip(Strip& strip) {
  static const bool is_short = platform::processor().spare_adders;
  constexpr size_t efficient = 4;
  static constexpr void (*by_rows[])(Strip&, size_t, size_t) = {
      multiply_tiles<1, Vectors>, multiply_tiles<2, Vectors>, multiply_tiles<3, Vectors>,
      multiply_tiles<4, Vectors>, multiply_tiles<5, Vectors>, multiply_tiles<6, Vectors>};

  const size_t rows = strip.rows->count;
  const size_t full = is_short ? short_rows<Vectors> : full_rows<Vectors>;
  size_t left = is_short ? rows % short_rows<Vectors> : rows % full_rows<Vectors>;
  if (left != 0 && left < efficient && rows > full) left += full;
  const auto multiply =
      is_short ? multiply_tiles<short_rows<Vectors>, Vectors> : multiply_tiles<full_rows<Vectors>, Vectors>;
  if (left != rows) multiply(strip, 0, rows - left);
  while (left != 0) {
    const size_t next = left > std::size(by_rows) ? ceil_div(left, 2) : left;
    by_rows[next - 1](strip, rows - left, rows - left + next);
    left -= next;
  }
}

template <size_t Vectors = panel_vectors>
HWY_INLINE void multiply_strip_of_any_width(Strip& strip) {
  if constexpr (Vectors > 1) {
    if (strip.columns <= (Vectors - 1) * lanes) return multiply_strip_of_any_width<Vectors - 1>(strip);
  }
  multiply_strip<Vectors>(strip);
}

// The step that spreads the fetch of a slice evenly over the tiles of the one before it.
size_t prefetch_step(size_t rows) {
  constexpr size_t most = panel_columns > 2 * cache_line_floats ? 2 * cache_line_bytes : cache_line_bytes;
  const size_t tiles = std::max<size_t>(rows / 6, 1);
  return std::min(ceil_div(unroll * panel_columns * sizeof(float), tiles), most);
}

// Adds the part of the product that `runs` covers, which starts at row `first_k` of B.
void multiply_slice(const GemmOperands& product, const RowBlock& rows, const float* a, const Runs& runs,
                    size_t first_k) {
  static constexpr Epilogue unfinished;
  const size_t depth = product.runs.depth();
  const size_t end_k = first_k + runs.depth();
  const auto slice_of_panel = [&](size_t column, size_t k) {
    return product.packed_b + column * depth +
           k * round_up(std::min(panel_columns, product.columns - column), lanes);
  };
  const Output out = first_k == 0 ? product.out : Output{product.out.values, product.out.values};
  const size_t step = prefetch_step(rows.count);
  const bool last = end_k == depth;
  // A shallow tile is over before a fetch could arrive, and the processor follows short rows by itself.
  const bool prefetches_out = runs.depth() >= 48 && product.columns >= 128;

  for (size_t column = 0; column < product.columns; column += panel_columns) {
    const size_t columns = std::min(panel_columns, product.columns - column);
    const Epilogue epilogue = product.epilogue.from_channel(column);
    const float* bias = first_k == 0 && epilogue.bias != nullptr ? epilogue.bias : zeros;
    HWY_ALIGN float padded_bias[panel_columns];
    if (columns % lanes != 0) {
      for (size_t c = 0; c < columns; c += lanes)
        store(load_first(bias + c, std::min(lanes, columns - c)), padded_bias + c);
      bias = padded_bias;
    }
    const float* b = slice_of_panel(column, first_k);
    const float* next = product.next_b != nullptr ? product.next_b : b;
    if (column + columns < product.columns) {
      next = slice_of_panel(column + columns, first_k);
    } else if (end_k < depth) {
      next = slice_of_panel(0, end_k);
    }
    Strip strip{&rows,
                runs.count == 0 ? a : a + runs.offsets[0],
                runs.count == 0 ? Runs() : runs,
                runs.count == 0 ? &Runs::at_start + 1 : runs.offsets + runs.count,
                b,
                columns,
                bias,
                out + column,
                last ? &epilogue : &unfinished,
                last && epilogue.has_low(),
                last && epilogue.has_high(),
                last ? epilogue.register_slopes() : nullptr,
                prefetches_out,
                reinterpret_cast<std::uintptr_t>(next),
                step};
    multiply_strip_of_any_width(strip);
  }
}

// A single row uses each weight once and so waits on memory, which serves several streams faster than one.
// Returns how many columns it has done.
size_t multiply_single_row(const GemmOperands& product, const RowBlock& rows) {
  constexpr size_t streams = 4;
  constexpr size_t vectors = streams * panel_vectors;
  const size_t panel_floats = product.runs.depth() * panel_columns;
  size_t column = 0;
  for (; column + vectors * lanes <= product.columns; column += vectors * lanes) {
    Floats sums[vectors];
    INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) sums[i] =
        load_bias(product.epilogue, column + i * lanes, lanes);
    const float* b = product.packed_b + column * product.runs.depth();
    for (size_t run = 0; run < product.runs.count; ++run) {
      const float* a = product.a + rows.in[0] + product.runs.offsets[run];
      for (size_t k = 0; k < product.runs.length; ++k, b += panel_columns) {
        INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) {
          const float* weights = b + i / panel_vectors * panel_floats + i % panel_vectors * lanes;
          sums[i] = hn::MulAdd(splat(a[k]), load(weights), sums[i]);
        }
      }
    }
    HWY_ALIGN float spilled[vectors * lanes];
    INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) store(sums[i], spilled + i * lanes);
    for (size_t i = 0; i < vectors * lanes; i += lanes) {
      VectorEpilogue(product.epilogue, column + i, lanes)
          .finish(load(spilled + i), product.out, rows.out[0] + to_signed(column + i));
    }
  }
  return column;
}

void multiply(const GemmOperands& product, const RowBlock& rows) {
  const Runs& runs = product.runs;
  if (rows.count == 1) {
    const size_t done = multiply_single_row(product, rows);
    multiply_slice(product.column_range(done, product.columns - done, runs.depth()), rows, product.a, runs,
                   0);
  } else if (runs.depth() <= max_slice_depth || rows.count <= 6) {  // one tile uses nothing of B twice
    multiply_slice(product, rows, product.a, runs, 0);
  } else if (runs.length <= max_slice_depth) {
    const size_t per_slice = ceil_div(runs.count, ceil_div(runs.count, max_slice_depth / runs.length));
    for (size_t run = 0; run < runs.count; run += per_slice) {
      const Runs slice{runs.length, std::min(per_slice, runs.count - run), runs.offsets + run};
      multiply_slice(product, rows, product.a, slice, run * runs.length);
    }
  } else {
    const size_t length =
        round_up(ceil_div(runs.length, ceil_div(runs.length, max_slice_depth)), cache_line_floats);
    for (size_t run = 0; run < runs.count; ++run) {
      for (size_t k = 0; k < runs.length; k += length) {
        const Runs slice{std::min(length, runs.length - k), 1, runs.offsets + run};
        multiply_slice(product, rows, product.a + k, slice, run * runs.length + k);
      }
    }
  }
  if (product.epilogue.function) product.apply_function(rows);
}

// Whole 4 x 4 blocks of a source whose columns are contiguous.
void pack_transposed(const MatrixView& source, size_t rows, size_t columns, float* panel, size_t width) {
  const hn::FixedTag<float, 4> quad;
  const hn::Repartition<std::uint64_t, decltype(quad)> pairs;
  const ptrdiff_t stride = source.column_stride;
  for (size_t first = 0; first < rows; first += cache_line_floats) {
    const size_t end = std::min(rows, first + cache_line_floats);
    for (size_t column = 0; column < columns; column += 4) {
      const float* from = source.data + to_signed(column) * stride;
      for (size_t k = first; k < end; k += 4) {
        const auto c0 = hn::LoadU(quad, from + k);
        const auto c1 = hn::LoadU(quad, from + k + stride);
        const auto c2 = hn::LoadU(quad, from + k + 2 * stride);
        const auto c3 = hn::LoadU(quad, from + k + 3 * stride);
        const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(quad, c0, c1));
        const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(quad, c2, c3));
        const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(quad, c0, c1));
        const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(quad, c2, c3));
        float* to = panel + k * width + column;
        hn::StoreU(hn::BitCast(quad, hn::InterleaveLower(pairs, low01, low23)), quad, to);
        hn::StoreU(hn::BitCast(quad, hn::InterleaveUpper(pairs, low01, low23)), quad, to + width);
        hn::StoreU(hn::BitCast(quad, hn::InterleaveLower(pairs, high01, high23)), quad, to + 2 * width);
        hn::StoreU(hn::BitCast(quad, hn::InterleaveUpper(pairs, high01, high23)), quad, to + 3 * width);
      }
    }
  }
}

void pack_panel(const MatrixView& source, float* panel, size_t width) {
  const size_t whole = source.columns / lanes * lanes;
  if (source.column_stride == 1) {
    for (size_t k = 0; k < source.rows; ++k, panel += width) {
      const float* from = source.data + to_signed(k) * source.row_stride;
      for (size_t column = 0; column < whole; column += lanes) store(load(from + column), panel + column);
      if (whole != width) store(load_first(from + whole, source.columns - whole), panel + whole);
    }
    return;
  }
  if (whole != width) {
    for (size_t k = 0; k < source.rows; ++k) store(hn::Zero(f32), panel + k * width + whole);
  }
  const size_t block_rows = source.row_stride == 1 ? source.rows / 4 * 4 : 0;
  const size_t block_columns = source.columns / 4 * 4;
  pack_transposed(source, block_rows, block_columns, panel, width);
  for (size_t k = 0; k < source.rows; ++k) {
    const float* from = source.data + to_signed(k) * source.row_stride;
    for (size_t column = k < block_rows ? block_columns : 0; column < source.columns; ++column) {
      panel[k * width + column] = from[to_signed(column) * source.column_stride];
    }
  }
}

void pack(const MatrixView& source, float* packed, size_t depth, size_t first_row) {
  // Contiguous rows are taken a few at a time across all panels, so that the source is read in order.
  const size_t band_rows = source.column_stride == 1 ? 16 : source.rows;
  for (size_t k = 0; k < source.rows; k += band_rows) {
    MatrixView band = source;
    band.data += to_signed(k) * source.row_stride;
    band.rows = std::min(band_rows, source.rows - k);
    for (size_t column = 0; column < source.columns; column += panel_columns) {
      const size_t columns = std::min(panel_columns, source.columns - column);
      const size_t width = round_up(columns, lanes);
      pack_panel(band.column_range(column, columns), packed + column * depth + (first_row + k) * width,
                 width);
    }
  }
}

constexpr GemmKernel kernel{lanes, panel_columns, multiply, pack};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const GemmKernel& gemm_kernel(Isa isa) { return *INLAY_FOR_ISA(isa, kernel); }

}  // namespace inlay::detail::cpu
#endif
