#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// How a step multiplies four inputs by four weights. Every way is exact.
enum class Multiplier : std::uint8_t {
  bytes,         // Staged as bytes, which are widened in registers.
  dot_products,  // Staged as bytes, for the processor's own instruction.
  // Staged as bytes, for an instruction that saturates, with weights clipped so that it never can. What was
  // clipped off follows in extra steps, so this suits weights that are mostly small.
  clipped_bytes,
  words,  // Staged as 16 bits.
  // The same with half the multiplications, by a1 b1 + a2 b2 = (a1 + b2)(a2 + b1) - a1 a2 - b1 b2. The last
  // two terms are worked out once per row and once per column.
  paired_words,
};

constexpr bool stages_words(Multiplier multiplier) { return multiplier >= Multiplier::words; }

// Whether the processor has VNNI at that width, or Arm's dot product. Packed weights depend on it.
bool has_dot_products(Isa isa);

// The best multiplier for a matrix whose weights are not known yet. It `needs_row_terms` if they have a zero
// point.
Multiplier choose_multiplier(Isa isa, size_t depth, size_t columns, bool needs_row_terms);

}  // namespace inlay::detail::cpu
