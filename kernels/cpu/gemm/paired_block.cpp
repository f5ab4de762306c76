// A product with three multiplications for every four steps of depth, by Winograd's inner product (1968):
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for each row of A and column of B. The two additions are free on a
// processor whose adders would stand idle beside its multipliers. Of every four steps, two are paired.
//
// Adding a to b loses the smaller of them, so within each slice of the depth, every row and column is scaled
// by a power of two to about 1. The error then follows their norms, rather than the sum of |a b|. Those two
// are alike unless a few large inputs meet tiny weights. Where either is found, the tile pairs nothing.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/gemm/gemm_block.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/paired_block.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

constexpr size_t tile_rows = 4;
constexpr size_t band_tiles = 12;
constexpr size_t least_paired_tiles = 3;
constexpr size_t streamed_columns = 4 * panel_columns;
constexpr size_t most_depth = GemmKernel::paired_slice_depth;

// The first input and weight of about half the pairs are negated. Or inputs of one sign would make the extra
// terms add up, and swamp the sum.
HWY_ALIGN constexpr std::array<float, most_depth> signs = [] {
  std::array<float, most_depth> list{};
  for (size_t k = 0; k < list.size(); ++k) list[k] = k % 4 == 0 && std::popcount(k) % 2 == 1 ? -0.0F : 0.0F;
  return list;
}();

// A packed panel has its weights, and then for each slice a row of scales and one of negated sums of b0 b1.
// Those are NaN if the slice may not be paired.
struct Slices {
  size_t depth;
  size_t count = ceil_div(depth, most_depth);
  size_t length = round_up(ceil_div(depth, count), lanes);
  size_t panel_floats = (depth + 2 * count) * panel_columns;

  size_t first(size_t slice) const { return slice * length; }
  size_t length_of(size_t slice) const { return std::min(length, depth - first(slice)); }
  size_t weights_at(size_t slice) const { return first(slice) * panel_columns; }
  size_t scales_at(size_t slice) const { return (depth + 2 * slice) * panel_columns; }
};

float power_of_two(int exponent) { return std::bit_cast<float>((exponent + 127) << 23); }
int exponent_of(float number) { return (std::bit_cast<int>(number) >> 23 & 0xff) - 127; }

// Scales of rows and columns stay in these ranges, so that their product is a normal number.
constexpr int widest_exponent = 40;
constexpr int least_column_exponent = -60;

void balance_slice(float* weights, size_t length, float* scales, float* corrections) {
  constexpr float tiny_weight = 0x1p-10F;
  constexpr float most_tiny = 2;
  constexpr float small_row = 1.0F / 16;
  HWY_ALIGN float squares[panel_columns];
  HWY_ALIGN float factors[panel_columns];
  for (size_t column = 0; column < panel_columns; column += lanes) {
    Floats sum = hn::Zero(f32);
    Floats largest = hn::Zero(f32);
    for (size_t k = 0; k < length; ++k) {
      const Floats weight = load(weights + k * panel_columns + column);
      sum = hn::MulAdd(weight, weight, sum);
      largest = hn::Max(largest, hn::Abs(weight));
    }
    store(sum, squares + column);
    store(largest, scales + column);
  }
  bool may_pair = true;
  for (size_t column = 0; column < panel_columns; ++column) {
    const bool is_zero = scales[column] == 0 && squares[column] == 0;
    const int exponent = exponent_of(std::sqrt(squares[column] / static_cast<float>(length)));
    const bool is_in_range = exponent >= least_column_exponent && exponent <= widest_exponent;
    may_pair = may_pair && (is_in_range || is_zero);
    scales[column] = is_zero ? 0 : power_of_two(is_in_range ? exponent : 0);
    factors[column] = power_of_two(is_in_range ? -exponent : 0);
  }

  Floats tiny[panel_vectors] = {};
  Floats products[panel_vectors] = {};
  for (size_t k = 0; k < length; ++k, weights += panel_columns) {
    Floats largest = hn::Zero(f32);
    INLAY_UNROLL for (size_t i = 0; i < panel_vectors; ++i) {
      const Floats weight = hn::Xor(load(weights + i * lanes) * load(factors + i * lanes), splat(signs[k]));
      store(weight, weights + i * lanes);
      largest = hn::Max(largest, hn::Abs(weight));
      tiny[i] += hn::IfThenElseZero(hn::Abs(weight) < splat(tiny_weight), splat(1));
      if (k % 4 == 1)
        products[i] = hn::NegMulAdd(weight, load(weights - panel_columns + i * lanes), products[i]);
    }
    may_pair &= !hn::AllTrue(f32, largest < splat(small_row));
  }
  for (size_t i = 0; i < panel_vectors; ++i) {
    may_pair &=
        hn::AllFalse(f32, hn::And(tiny[i] > splat(most_tiny), load(scales + i * lanes) > hn::Zero(f32)));
    store(products[i], corrections + i * lanes);
  }
  if (!may_pair) std::fill_n(corrections, panel_columns, std::numeric_limits<float>::quiet_NaN());
}

// A panel is balanced when its last rows arrive.
void pack(const MatrixView& source, float* packed, size_t depth, size_t first_row) {
  const Slices slices{depth};
  gemm_kernel(Isa::avx2).pack(source, packed, slices.panel_floats / panel_columns, first_row);
  if (first_row + source.rows != depth) return;
  for (size_t column = 0; column < source.columns; column += panel_columns, packed += slices.panel_floats) {
    for (size_t slice = 0; slice < slices.count; ++slice) {
      float* const scales = packed + slices.scales_at(slice);
      balance_slice(packed + slices.weights_at(slice), slices.length_of(slice), scales,
                    scales + panel_columns);
    }
  }
}

// The offsets of a row's vectors, one after another.
struct RunWalker {
  const Runs& runs;
  size_t run = 0;
  size_t k = 0;

  ptrdiff_t next() {
    if (k == runs.length) k = 0, ++run;
    return runs.offsets[run] + to_signed(std::exchange(k, k + lanes));
  }
};

// One slice of four rows of A, scaled. They take turns, a vector each.
struct TileInputs {
  HWY_ALIGN float values[tile_rows * most_depth];
  float scales[tile_rows];
  float corrections[tile_rows];  // negated sums of a0 a1
  ptrdiff_t out[tile_rows];
  bool may_pair;

  // `vectors` has the offsets of the slice's vectors within a row.
  void fill(const float* const (&rows)[tile_rows], std::span<const ptrdiff_t> vectors) {
    constexpr float least_mass = 4;
    Floats peaks[tile_rows] = {};
    Floats masses[tile_rows] = {};
    for (const ptrdiff_t at : vectors) {
      INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
        const Floats size = hn::Abs(load(rows[row] + at));
        peaks[row] = hn::Max(peaks[row], size);
        masses[row] += size;
      }
    }
    Floats factors[tile_rows];
    may_pair = true;
    INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
      const float peak = max_of_lanes(peaks[row]);
      const float mass = sum_of_lanes(masses[row]);
      const int wanted = exponent_of(peak) - 1;
      const int exponent = std::clamp(wanted, -widest_exponent, widest_exponent);
      factors[row] = splat(power_of_two(-exponent));
      scales[row] = mass == 0 ? 0 : power_of_two(exponent);
      may_pair &= mass == 0 || (exponent == wanted && mass >= least_mass * peak);
    }
    Floats products[tile_rows] = {};
    for (size_t index = 0; index < vectors.size(); ++index) {
      const ptrdiff_t at = vectors[index];
      const Floats sign = load(signs.data() + index * lanes);
      INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
        const Floats value = hn::Xor(load(rows[row] + at) * factors[row], sign);
        store(value, values + (index * tile_rows + row) * lanes);
        products[row] = hn::NegMulAdd(value, hn::Shuffle2301(value), products[row]);
      }
    }
    const hn::Half<FloatTag> half;
    INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) corrections[row] =
        hn::GetLane(hn::LowerHalf(half, products[row]) + hn::UpperHalf(half, products[row]));
  }
};

// One slice of one panel.
struct Strip {
  const float* weights;
  const float* scales;
  size_t length;
  const float* bias;
  Output out;  // after the first slice, the residual is the sum so far
  VectorEpilogue epilogue;
  std::uintptr_t ahead;  // walks over the next strip's weights
  size_t ahead_step;     // for each vector of the depth
};

template <bool Pairs>
HWY_INLINE void multiply_tile(Strip& strip, const TileInputs& tile) {
  Floats left[tile_rows];
  Floats right[tile_rows];
  INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
    const Floats of_row = splat(tile.corrections[row]);
    left[row] = Pairs ? load(strip.scales + panel_columns) + of_row : hn::Zero(f32);
    right[row] = Pairs ? load(strip.scales + panel_columns + lanes) + of_row : hn::Zero(f32);
  }
  const float* a = tile.values;
  const float* b = strip.weights;
  std::uintptr_t ahead = strip.ahead;
  const auto input = [&](size_t row, size_t k) HWY_ATTR { return splat(a[row * lanes + k]); };
  const auto weights = [&](size_t k, size_t vector)
                           HWY_ATTR { return load(b + k * panel_columns + vector * lanes); };
  for (const float* const end = a + strip.length * tile_rows; a != end;) {
    // Loads are what limits pairs. A product of few rows waits on memory instead, and pairs nothing.
    INLAY_UNROLL for (size_t line = 0; line < (Pairs ? 2 : lanes); ++line)
        prefetch(ahead + line * cache_line_bytes);
    ahead += strip.ahead_step;
    INLAY_UNROLL for (size_t k = 0; k < lanes; ++k) {
      if (Pairs && k % 4 == 1) continue;
      const Floats to_left = weights(k, 0);
      const Floats to_right = weights(k, 1);
      if (Pairs && k % 4 == 0) {
        const Floats next_left = weights(k + 1, 0);
        const Floats next_right = weights(k + 1, 1);
        INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
          const Floats value = input(row, k);
          const Floats next = input(row, k + 1);
          left[row] = accumulate(left[row], value + next_left, next + to_left);
          right[row] = accumulate(right[row], value + next_right, next + to_right);
        }
        continue;
      }
      INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
        const Floats value = input(row, k);
        left[row] = accumulate(left[row], value, to_left);
        right[row] = accumulate(right[row], value, to_right);
      }
    }
    a += lanes * tile_rows;
    b += lanes * panel_columns;
  }
  strip.ahead = ahead;

  const auto finish = [&](Floats(&sums)[tile_rows], size_t column) HWY_ATTR {
    const Floats scales = load(strip.scales + column);
    const Floats bias = load(strip.bias + column);
    INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) sums[row] =
        hn::MulAdd(sums[row], scales * splat(tile.scales[row]), bias);
    if (const float* const residual = strip.out.residual) {
      INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) sums[row] +=
          load(residual + tile.out[row] + column);
    }
    strip.epilogue.at(column, lanes).bound_and_slope<true>(sums);
  };
  finish(left, 0);
  finish(right, lanes);
  float* const out = strip.out.values;
  INLAY_UNROLL for (size_t row = 0; row < tile_rows; ++row) {
    float* const to = out + tile.out[row];
    store(left[row], to);
    store(right[row], to + lanes);
  }
}

HWY_NOINLINE HWY_FLATTEN void multiply_strip(Strip& strip, std::span<const TileInputs> tiles) {
  const bool may_pair = tiles.size() >= least_paired_tiles && !std::isnan(strip.scales[panel_columns]);
  for (const TileInputs& tile : tiles) {
    if (may_pair && tile.may_pair) {
      multiply_tile<true>(strip, tile);
    } else {
      multiply_tile<false>(strip, tile);
    }
  }
}

void multiply_band(const GemmOperands& product, const RowBlock& rows, size_t first_tile, size_t count) {
  HWY_ALIGN static constexpr float zeros[panel_columns] = {};
  static constexpr Epilogue unfinished;
  const Slices slices{product.runs.depth()};
  RunWalker walker{product.runs};
  const size_t ahead_step = ceil_div(lanes * panel_columns * sizeof(float), count);
  TileInputs tiles[band_tiles];
  for (size_t slice = 0; slice < slices.count; ++slice) {
    const size_t length = slices.length_of(slice);
    ptrdiff_t vectors[most_depth / lanes];
    for (size_t index = 0; index < length / lanes; ++index) vectors[index] = walker.next();
    for (size_t tile = 0; tile < count; ++tile) {
      const float* in[tile_rows];
      for (size_t index = 0; index < tile_rows; ++index) {
        // The last row is repeated to fill its tile.
        const size_t row = std::min((first_tile + tile) * tile_rows + index, rows.count - 1);
        in[index] = product.a + rows.in[row];
        tiles[tile].out[index] = rows.out[row];
      }
      tiles[tile].fill(in, {vectors, length / lanes});
    }

    const bool is_last = slice + 1 == slices.count;
    const VectorEpilogue epilogue(is_last ? product.epilogue : unfinished, 0, lanes);
    const Output out = slice == 0 ? product.out : Output{product.out.values, product.out.values};
    const float* const bias = slice == 0 ? product.epilogue.bias : nullptr;
    const float* panel = product.packed_b;
    for (size_t column = 0; column < product.columns; column += panel_columns, panel += slices.panel_floats) {
      const bool goes_on = column + panel_columns < product.columns;
      const float* const next_panel = goes_on ? panel + slices.panel_floats : product.packed_b;
      const size_t next_slice = goes_on ? slice : is_last ? 0 : slice + 1;
      prefetch(next_panel + slices.scales_at(next_slice), 0);
      prefetch(next_panel + slices.scales_at(next_slice) + panel_columns, 0);
      Strip strip{panel + slices.weights_at(slice),
                  panel + slices.scales_at(slice),
                  length,
                  bias != nullptr ? bias + column : zeros,
                  out + column,
                  epilogue.at(column, lanes),
                  reinterpret_cast<std::uintptr_t>(next_panel + slices.weights_at(next_slice)),
                  ahead_step};
      multiply_strip(strip, {tiles, count});
    }
  }
}

// A row on its own waits on memory, which serves several streams faster than one. It needs no scale.
void multiply_row(const GemmOperands& product, size_t column, ptrdiff_t in, ptrdiff_t out) {
  constexpr size_t vectors = streamed_columns / lanes;
  constexpr float headroom = 0x1p16F;  // the weights have grown, and the largest inputs must not overflow
  const Slices slices{product.runs.depth()};
  const float* const panels = product.packed_b + column / panel_columns * slices.panel_floats;
  const auto packed = [&](size_t offset, size_t i) HWY_ATTR {
    return load(panels + offset + i / panel_vectors * slices.panel_floats + i % panel_vectors * lanes);
  };
  const Output results = product.out + out + column;
  RunWalker walker{product.runs};
  for (size_t slice = 0; slice < slices.count; ++slice) {
    Floats sums[vectors] = {};
    for (size_t k = 0; k < slices.length_of(slice); k += lanes) {
      HWY_ALIGN float inputs[lanes];
      const Floats shrunk = load(product.a + in + walker.next()) * splat(1 / headroom);
      store(hn::Xor(shrunk, load(signs.data() + k)), inputs);
      for (size_t step = 0; step < lanes; ++step) {
        const size_t offset = slices.weights_at(slice) + (k + step) * panel_columns;
        INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) sums[i] =
            hn::MulAdd(splat(inputs[step]), packed(offset, i), sums[i]);
      }
    }
    // In the order of a tile, so that it does not matter how threads divide the columns.
    const float* const earlier = slice == 0 ? results.residual : results.values;
    INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) {
      const Floats bias = slice == 0 ? load_bias(product.epilogue, column + i * lanes, lanes) : hn::Zero(f32);
      const Floats sum = hn::MulAdd(sums[i], packed(slices.scales_at(slice), i) * splat(headroom), bias);
      store(earlier == nullptr ? sum : sum + load(earlier + i * lanes), results.values + i * lanes);
    }
  }
  for (size_t at = 0; at < streamed_columns; at += lanes)
    VectorEpilogue(product.epilogue, column + at, lanes)
        .finish(load(results.values + at), {results.values}, to_signed(at));
}

void multiply(const GemmOperands& product, const RowBlock& rows) {
  size_t done = 0;
  for (; rows.count <= 2 && done + streamed_columns <= product.columns; done += streamed_columns) {
    for (size_t row = 0; row < rows.count; ++row) multiply_row(product, done, rows.in[row], rows.out[row]);
  }
  const GemmOperands rest = product.column_range(done, product.columns - done,
                                                 Slices{product.runs.depth()}.panel_floats / panel_columns);
  const size_t tiles = rest.columns == 0 ? 0 : ceil_div(rows.count, tile_rows);
  const size_t bands = ceil_div(tiles, band_tiles);
  for (size_t band = 0; band < bands; ++band) {
    const size_t first = part_start(tiles, bands, band);
    multiply_band(rest, rows, first, part_start(tiles, bands, band + 1) - first);
  }
  if (product.epilogue.function) product.apply_function(rows);
}

constexpr GemmKernel paired{lanes, panel_columns, multiply, pack, WeightType::balanced};
const GemmKernel* find_kernel() { return &paired; }

#else

const GemmKernel* find_kernel() { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const GemmKernel* paired_gemm_kernel(Isa isa) { return INLAY_FOR_ISA(isa, find_kernel)(); }

}  // namespace inlay::detail::cpu
#endif
