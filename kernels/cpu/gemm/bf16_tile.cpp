#include "kernels/cpu/gemm/bf16_tile.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "src/platform/processor.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/bf16_tile.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 && HWY_ARCH_X86_64

HWY_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

// Highway has the instruction only in a target of its own, for which every kernel would be compiled again.
HWY_INLINE Floats add_pair_products(Floats sum, Floats a, Floats b) {
  auto raw = sum.raw;
  asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return Floats{raw};
}

template <size_t Rows, size_t Vectors>
void multiply_pairs(const Bf16Tile& tile) {
  Floats sums[Rows * Vectors];
  INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
  const float* a[Rows];
  INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) a[row] = tile.a + row * tile.a_stride;
  const float* b = tile.b;
  std::uintptr_t ahead = tile.ahead;
  for (size_t k = 0; k < tile.words; ++k, b += Vectors * lanes, ahead += tile.ahead_step) {
    // A short tile may have no other to share the fetching with.
    INLAY_UNROLL for (size_t line = 0; line < std::min<size_t>(Vectors, Rows < Bf16Tiles::most_rows ? 4 : 2);
                      ++line) prefetch(ahead + line * cache_line_bytes);
    Floats weights[Vectors];
    INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) weights[i] = load(b + i * lanes);
    INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
      const Floats pair = splat(a[row][k]);
      INLAY_UNROLL for (size_t i = 0; i < Vectors; ++i) {
        sums[row * Vectors + i] = add_pair_products(sums[row * Vectors + i], pair, weights[i]);
      }
    }
  }
  float* const to = tile.sums;
  INLAY_UNROLL for (size_t i = 0; i < Rows * Vectors; ++i) {
    store(sums[i], to + i / Vectors * Bf16Tiles::columns + i % Vectors * lanes);
  }
}

constexpr size_t most_vectors = Bf16Tiles::columns / lanes;

template <size_t... Index>
constexpr auto every_size(std::index_sequence<Index...> /*sizes*/) {
  return std::array{&multiply_pairs<Index / most_vectors + 1, Index % most_vectors + 1>...};
}

Bf16Tiles::Multiply pairs_of_size(size_t rows, size_t vectors) {
  static constexpr auto sizes = every_size(std::make_index_sequence<Bf16Tiles::most_rows * most_vectors>());
  return sizes[(rows - 1) * most_vectors + vectors - 1];
}

const Bf16Tiles* find_tiles() {
  static constexpr Bf16Tiles pairs{pairs_of_size};
  return platform::processor().fast_avx512_bf16 ? &pairs : nullptr;
}

#else

const Bf16Tiles* find_tiles() { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const Bf16Tiles* bf16_tiles() { return INLAY_FOR_ISA(best_isa(), find_tiles)(); }

}  // namespace inlay::detail::cpu
#endif
