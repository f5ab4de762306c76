#pragma once

#include <cstdint>

#include "kernels/cpu/common/sizes.hpp"

// The micro-kernels of bfloat16 products. They only multiply: bf16_block.cpp rounds A, packs B, blocks for
// the caches and applies the epilogue. A tile's operands are dense and its sums go to memory, which is also
// what matrix units need, so another instruction is another Bf16Tiles.

namespace inlay::detail::cpu {

// Operands are counted in words, each of which holds two neighbours along the depth, the first in its low
// half.
struct Bf16Tile {
  const float* a;  // rows of `words` words
  size_t a_stride;
  const float* b;  // `words` rows, each with a word for every column
  size_t words;
  float* sums;  // gets rows that are Bf16Tiles::columns apart
  // For each word of the depth, the kernel prefetches here and moves on. It may leave B, so it is no pointer.
  std::uintptr_t ahead;
  size_t ahead_step;
};

struct Bf16Tiles {
  static constexpr size_t columns = 64;
  static constexpr size_t most_rows = 6;

  // Any tile up to the largest. Its columns are `vectors` whole vectors.
  using Multiply = void (*)(const Bf16Tile& tile);
  Multiply (*of_size)(size_t rows, size_t vectors);
};

// Null unless the processor has bfloat16 instructions that are faster than its float32 ones.
const Bf16Tiles* bf16_tiles();

}  // namespace inlay::detail::cpu
