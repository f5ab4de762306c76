#include "kernels/cpu/attention/block_products.hpp"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/block_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/halves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr bool has_32_registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr size_t tall_rows = has_32_registers ? 8 : 4;
constexpr size_t few_rows = has_32_registers ? 4 : 3;
constexpr size_t dot_columns = 4;

template <class B>
constexpr size_t lines_of(size_t vectors) {
  return ceil_div(vectors * lanes * sizeof(B), cache_line_bytes);
}

// Walks over what is upcoming in `count` steps. It may overshoot, so it holds no pointer.
class Prefetcher {
 public:
  Prefetcher(const Upcoming& upcoming, size_t count)
      : next_(reinterpret_cast<std::uintptr_t>(upcoming.start)),
        step_(std::min(ceil_div(upcoming.bytes, std::max<size_t>(count, 1)), cache_line_bytes)) {}

  template <size_t Count>
  HWY_INLINE void advance() {
    INLAY_UNROLL for (size_t i = 0; i < Count; ++i, next_ += step_) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
  }

 private:
  std::uintptr_t next_;
  size_t step_;
};

// Rows past the last repeat it.
template <class B, size_t Rows, size_t Vectors, size_t Prefetches = lines_of<B>(Vectors)>
HWY_NOINLINE void multiply_tile(const BlockProduct& product, size_t first_row, size_t column,
                                Prefetcher& prefetcher) {
  const float* a[Rows];
  Floats sums[Rows][Vectors];
  INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
    a[row] = product.a + to_signed(std::min(first_row + row, product.rows - 1)) * product.a_stride;
    INLAY_UNROLL for (Floats& sum : sums[row]) sum = hn::Zero(f32);
  }
  const ptrdiff_t a_step = product.a_step;
  const ptrdiff_t b_stride = product.b_stride;
  const B* b = static_cast<const B*>(product.b) + column;
  Prefetcher ahead = prefetcher;
  ptrdiff_t k = 0;
  for (size_t left = product.depth; left != 0; --left, k += a_step, b += b_stride) {
    ahead.advance<Prefetches>();
    // The shorter side stays in registers.
    if constexpr (Vectors <= Rows) {
      Floats right[Vectors];
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) right[i] = load_widened(b + i * lanes);
      INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
        const Floats left_value = splat(a[row][k]);
        INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) sums[row][i] =
            accumulate(sums[row][i], left_value, right[i]);
      }
    } else {
      Floats left_values[Rows];
      INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) left_values[row] = splat(a[row][k]);
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) {
        const Floats right = load_widened(b + i * lanes);
        INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) sums[row][i] =
            accumulate(sums[row][i], left_values[row], right);
      }
    }
  }
  prefetcher = ahead;
  const size_t c_stride = product.c_stride;
  float* const c = product.c + first_row * c_stride + column;
  if (product.adds) {
    INLAY_UNROLL for (size_t i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] +=
        load(c + i / Vectors * c_stride + i % Vectors * lanes);
  }
  INLAY_UNROLL for (size_t i = 0; i < Rows * Vectors; ++i)
      store(sums[i / Vectors][i % Vectors], c + i / Vectors * c_stride + i % Vectors * lanes);
}

using Tile = void (*)(const BlockProduct&, size_t, size_t, Prefetcher&);

void multiply_tall(const BlockProduct& product) {
  static constexpr Tile by_vectors[BlockProducts::panel_vectors] = {multiply_tile<float, tall_rows, 1, 1>,
                                                                    multiply_tile<float, tall_rows, 2, 1>,
                                                                    multiply_tile<float, tall_rows, 3, 1>};
  Prefetcher prefetcher(product.upcoming, ceil_div(product.rows, tall_rows) * product.depth);
  for (size_t row = 0; row < product.rows; row += tall_rows)
    by_vectors[product.columns / lanes - 1](product, row, 0, prefetcher);
}

// Takes the rows in even sets.
HWY_INLINE size_t next_rows(size_t left) {
  return left <= few_rows ? left : ceil_div(left, ceil_div(left, few_rows));
}

template <class B, size_t Vectors>
constexpr Tile wide_tiles[] = {multiply_tile<B, 1, Vectors>, multiply_tile<B, 2, Vectors>,
                               multiply_tile<B, 3, Vectors>, multiply_tile<B, few_rows, Vectors>};

template <class B>
void multiply_wide(const BlockProduct& product) {
  const size_t vectors = product.columns / lanes;
  const size_t prefetches = vectors / 4 * lines_of<B>(4) + vectors % 4;
  Prefetcher prefetcher(product.upcoming, ceil_div(product.rows, few_rows) * product.depth * prefetches);
  for (size_t row = 0, rows = 0; row < product.rows; row += rows) {
    rows = next_rows(product.rows - row);
    size_t done = 0;
    for (; done + 4 <= vectors; done += 4) wide_tiles<B, 4>[rows - 1](product, row, done * lanes, prefetcher);
    for (; done < vectors; ++done) wide_tiles<B, 1>[rows - 1](product, row, done * lanes, prefetcher);
  }
}

// Stores the sum of each group of four lanes' first, of their second, and so on.
template <class D>
HWY_INLINE void store_folded(hn::Vec<D> sums, D d, float* to) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    hn::StoreU(sums, d, to);
  } else {
    const hn::Half<D> half;
    store_folded(hn::LowerHalf(half, sums) + hn::UpperHalf(half, sums), half, to);
  }
}

// Stores the sum of the lanes of each vector.
HWY_INLINE void store_totals(const Floats (&sums)[dot_columns], float* to) {
  const auto mix = [](Floats a, Floats b)
                       HWY_ATTR { return hn::InterleaveLower(f32, a, b) + hn::InterleaveUpper(f32, a, b); };
  store_folded(mix(mix(sums[0], sums[2]), mix(sums[1], sums[3])), f32, to);
}

template <class B, size_t Rows>
HWY_NOINLINE void dot_rows(const BlockProduct& operands, size_t first_row, Prefetcher& prefetcher) {
  const BlockProduct product = operands;
  const float* a = product.a + to_signed(first_row) * product.a_stride;
  float* c = product.c + first_row * product.c_stride;
  Prefetcher ahead = prefetcher;
  const B* b = static_cast<const B*>(product.b);
  ptrdiff_t offsets[dot_columns];
  INLAY_UNROLL for (size_t i = 0; i < dot_columns; ++i) offsets[i] = to_signed(i) * product.b_stride;
  for (size_t column = 0; column < product.columns; column += dot_columns) {
    if (HWY_UNLIKELY(column + dot_columns > product.columns)) {
      INLAY_UNROLL for (size_t i = 1; i < dot_columns; ++i) offsets[i] =
          column + i < product.columns ? offsets[i] : 0;
    }
    const B* const first = b + to_signed(column) * product.b_stride;
    Floats sums[Rows][dot_columns];
    INLAY_UNROLL for (size_t i = 0; i < dot_columns; ++i) {
      INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) sums[row][i] = hn::Zero(f32);
    }
    for (size_t k = 0; k < product.depth; k += lanes) {
      ahead.advance<lines_of<B>(dot_columns)>();
      Floats left[Rows];
      INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) left[row] =
          load(a + to_signed(row) * product.a_stride + k);
      INLAY_UNROLL for (size_t i = 0; i < dot_columns; ++i) {
        const Floats right = load_widened(first + k + offsets[i]);
        INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) sums[row][i] =
            accumulate(sums[row][i], left[row], right);
      }
    }
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row)
        store_totals(sums[row], c + row * product.c_stride + column);
  }
  prefetcher = ahead;
}

template <class B>
void multiply_dots(const BlockProduct& product) {
  static constexpr void (*by_rows[])(const BlockProduct&, size_t, Prefetcher&) = {
      dot_rows<B, 1>, dot_rows<B, 2>, dot_rows<B, 3>, dot_rows<B, few_rows>};
  Prefetcher prefetcher(product.upcoming, ceil_div(product.rows, few_rows) *
                                              ceil_div(product.columns, dot_columns) *
                                              (product.depth / lanes) * lines_of<B>(dot_columns));
  for (size_t row = 0, rows = 0; row < product.rows; row += rows) {
    rows = next_rows(product.rows - row);
    by_rows[rows - 1](product, row, prefetcher);
  }
}

template <class B>
constexpr TokenProducts token_products() {
  if constexpr (std::is_same_v<B, float> || converts_halves) return {multiply_wide<B>, multiply_dots<B>};
  return {};
}

constexpr BlockProducts products{lanes, multiply_tall, token_products<float>(), token_products<Half>()};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const BlockProducts& block_products(Isa isa) { return *INLAY_FOR_ISA(isa, products); }

}  // namespace inlay::detail::cpu
#endif
