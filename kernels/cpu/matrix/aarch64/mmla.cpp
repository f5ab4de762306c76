// Arm's usmmla and bfmmla, which multiply two rows by two columns over two words. The operands are zipped
// into that order in registers, so that the weights keep the layout of the vector kernels.

#include <arm_neon.h>

#include "kernels/cpu/common/arm_extensions.hpp"
#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/matrix/matrix_unit.hpp"

#define INLAY_UNROLL _Pragma("GCC unroll 16")

namespace inlay::detail::cpu {
namespace {

using Words = uint32x4_t;
constexpr size_t lanes = 4;
constexpr size_t most_pairs = 4;

[[gnu::always_inline]] inline Words load(const void* from, size_t word) {
  return vreinterpretq_u32_u8(vld1q_u8(static_cast<const std::uint8_t*>(from) + word * word_bytes));
}

// The lower or the upper half of each.
[[gnu::always_inline]] inline Words halves(Words first, Words second, size_t half) {
  const uint64x2_t a = vreinterpretq_u64_u32(first);
  const uint64x2_t b = vreinterpretq_u64_u32(second);
  return vreinterpretq_u32_u64(half == 0 ? vzip1q_u64(a, b) : vzip2q_u64(a, b));
}

template <bool Bytes>
[[gnu::always_inline]] inline Words add_products(Words sums, Words a, Words b) {
  if constexpr (Bytes) {
    asm(INLAY_ALLOW_ARM_EXTENSIONS "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
  } else {
    asm(INLAY_ALLOW_ARM_EXTENSIONS "bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
  }
  return sums;
}

// Two words of the depth from `k` on, or the last one.
template <bool Bytes, size_t Pairs, size_t Vectors, bool Both>
[[gnu::always_inline]] inline void add_step(const DenseTile& tile, size_t vector, size_t k,
                                            Words (&sums)[Pairs][2 * Vectors]) {
  Words b[2 * Vectors];
  INLAY_UNROLL for (size_t v = 0; v < Vectors; ++v) {
    const size_t at = (k * tile.vectors + vector + v) * lanes;
    const Words first = load(tile.b, at);
    const Words second = Both ? load(tile.b, at + tile.vectors * lanes) : vdupq_n_u32(0);
    b[2 * v] = vzip1q_u32(first, second);
    b[2 * v + 1] = vzip2q_u32(first, second);
  }
  INLAY_UNROLL for (size_t pair = 0; pair < Pairs; ++pair) {
    const size_t at = 2 * pair * tile.a_stride + k;
    const Words a = halves(load(tile.a, at), load(tile.a, at + tile.a_stride), 0);
    INLAY_UNROLL for (size_t i = 0; i < 2 * Vectors; ++i) sums[pair][i] =
        add_products<Bytes>(sums[pair][i], a, b[i]);
  }
}

template <bool Bytes, size_t Pairs, size_t Vectors>
void multiply_columns(const DenseTile& given, size_t vector) {
  const DenseTile tile = given;
  Words sums[Pairs][2 * Vectors];
  INLAY_UNROLL for (size_t i = 0; i < Pairs * 2 * Vectors; ++i) sums[i % Pairs][i / Pairs] = vdupq_n_u32(0);
  std::uintptr_t ahead = tile.ahead + vector / 2 * tile.ahead_step;
  size_t k = 0;
  for (; k + 2 <= tile.words; k += 2, ahead += 2 * tile.ahead_step) {
    prefetch(ahead);
    add_step<Bytes, Pairs, Vectors, true>(tile, vector, k, sums);
  }
  if (k < tile.words) add_step<Bytes, Pairs, Vectors, false>(tile, vector, k, sums);
  INLAY_UNROLL for (size_t row = 0; row < 2 * Pairs; ++row) {
    INLAY_UNROLL for (size_t v = 0; v < Vectors; ++v) {
      const size_t at = (row * DenseTile::most_vectors + vector + v) * lanes;
      vst1q_u8(static_cast<std::uint8_t*>(tile.sums) + at * word_bytes,
               vreinterpretq_u8_u32(halves(sums[row / 2][2 * v], sums[row / 2][2 * v + 1], row % 2)));
    }
  }
}

template <bool Bytes, size_t Pairs = most_pairs>
void multiply(const DenseTile& tile) {
  if constexpr (Pairs > 1) {
    if (tile.rows <= Pairs) return multiply<Bytes, Pairs / 2>(tile);
  }
  size_t vector = 0;
  for (; vector + 2 <= tile.vectors; vector += 2) multiply_columns<Bytes, Pairs, 2>(tile, vector);
  if (vector < tile.vectors) multiply_columns<Bytes, Pairs, 1>(tile, vector);
}

}  // namespace

constinit const MatrixUnit arm_bf16{
    .remark = ", bf16, bfmmla", .most_rows = 2 * most_pairs, .speedup = 2, .multiply = multiply<false>};
constinit const MatrixUnit arm_int8{
    .remark = "int8 GEMM, usmmla", .most_rows = 2 * most_pairs, .speedup = 2, .multiply = multiply<true>};

}  // namespace inlay::detail::cpu
