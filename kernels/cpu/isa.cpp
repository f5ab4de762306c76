#include "kernels/cpu/isa.hpp"

#include <hwy/targets.h>

namespace inlay::detail::cpu {

Isa best_isa() {
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  if ((targets & HWY_AVX3) != 0) return Isa::avx512;
  if ((targets & HWY_AVX2) != 0) return Isa::avx2;
  return Isa::baseline;
}

std::string_view to_string(Isa isa) {
  if (isa == Isa::baseline) return hwy::TargetName(HWY_STATIC_TARGET);
  return isa == Isa::avx2 ? "AVX2" : "AVX-512";
}

}  // namespace inlay::detail::cpu
