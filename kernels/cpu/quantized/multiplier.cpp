#include "kernels/cpu/quantized/multiplier.hpp"

#include "src/platform/processor.hpp"

namespace inlay::detail::cpu {

using platform::processor;

bool has_dot_products(Isa isa) {
  return isa >= Isa::avx512 ? processor().avx512_vnni
         : isa == Isa::avx2 ? processor().avx_vnni
                            : processor().arm_dot_products;
}

Multiplier choose_multiplier(Isa isa, size_t depth, size_t columns, bool needs_row_terms) {
  if (has_dot_products(isa)) return Multiplier::dot_products;
  if (isa != Isa::avx2) return Multiplier::bytes;
  // Pairing takes as many instructions, so where multiplications are not the limit its row terms must be
  // spread thin.
  const size_t least_columns = processor().one_multiplier ? 16 : 128;
  const bool pairs = needs_row_terms || (columns >= least_columns && depth * columns >= 1024);
  return pairs ? Multiplier::paired_words : Multiplier::words;
}

}  // namespace inlay::detail::cpu
