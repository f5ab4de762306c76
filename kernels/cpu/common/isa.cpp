#include "kernels/cpu/common/isa.hpp"

#include <hwy/targets.h>

#include "src/platform/processor.hpp"

namespace inlay::detail::cpu {

Isa best_isa() {
  const platform::Processor& processor = platform::processor();
  if (processor.amx) return Isa::amx;
  return processor.avx512 ? Isa::avx512 : processor.avx2 ? Isa::avx2 : Isa::baseline;
}

std::string_view to_string(Isa isa) {
  // What Highway builds as SSSE3 is held to SSE2.
  if (isa == Isa::baseline)
    return HWY_STATIC_TARGET == HWY_SSSE3 ? "SSE2" : hwy::TargetName(HWY_STATIC_TARGET);
  return isa == Isa::avx2 ? "AVX2" : isa == Isa::avx512 ? "AVX-512" : "AVX-512 and AMX";
}

}  // namespace inlay::detail::cpu
