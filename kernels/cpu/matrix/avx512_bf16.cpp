// AVX512-BF16's dot products of pairs, as a matrix unit.

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/matrix/matrix_unit.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matrix/avx512_bf16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t most_rows = 6;
constexpr size_t most_vectors = DenseTile::most_vectors;

// Highway has the instruction only in a target of its own, for which every kernel would be compiled again.
HWY_INLINE Floats add_pair_products(Floats sum, Floats a, Floats b) {
  auto raw = sum.raw;
  asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return Floats{raw};
}

template <size_t Rows, size_t Vectors>
void multiply_pairs(const DenseTile& tile) {
  Floats sums[Rows * Vectors];
  INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
  const float* a[Rows];
  INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) a[row] =
      static_cast<const float*>(tile.a) + row * tile.a_stride;
  const auto* b = static_cast<const float*>(tile.b);
  std::uintptr_t ahead = tile.ahead;
  for (size_t k = 0; k < tile.words; ++k, b += Vectors * lanes, ahead += tile.ahead_step) {
    // A short tile may have no other to share the fetching with.
    INLAY_UNROLL for (size_t line = 0; line < std::min<size_t>(Vectors, Rows < most_rows ? 4 : 2); ++line)
        prefetch(ahead + line * cache_line_bytes);
    Floats weights[Vectors];
    INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) weights[i] = load(b + i * lanes);
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      const Floats pair = splat(a[row][k]);
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) {
        sums[row * Vectors + i] = add_pair_products(sums[row * Vectors + i], pair, weights[i]);
      }
    }
  }
  auto* const to = static_cast<float*>(tile.sums);
  INLAY_UNROLL for (size_t i = 0; i < Rows * Vectors; ++i) {
    store(sums[i], to + (i / Vectors * most_vectors + i % Vectors) * lanes);
  }
}

template <size_t... Index>
constexpr auto every_size(std::index_sequence<Index...> /*sizes*/) {
  return std::array{&multiply_pairs<Index / most_vectors + 1, Index % most_vectors + 1>...};
}

void multiply(const DenseTile& tile) {
  static constexpr auto sizes = every_size(std::make_index_sequence<most_rows * most_vectors>());
  sizes[(tile.rows - 1) * most_vectors + tile.vectors - 1](tile);
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace inlay::detail::cpu {

// A tile of a row or two would wait on its own sums.
constinit const MatrixUnit avx512_bf16{.remark = ", bf16",
                                       .most_rows = N_AVX3::most_rows,
                                       .least_rows = 3,
                                       .reads_vectors = false,
                                       .speedup = 2,
                                       .multiply = HWY_CHOOSE_AVX3(multiply)};

}  // namespace inlay::detail::cpu
#endif
