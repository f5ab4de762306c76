#include "kernels/cpu/common/isa.hpp"

#include <hwy/targets.h>

namespace inlay::detail::cpu {

// Not hwy::SupportedTargets(): that would load Highway's library, which spends 5 ms timing a clock as it
// starts.
Isa best_isa() {
#if HWY_ARCH_X86_64
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Isa::baseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

std::string_view to_string(Isa isa) {
  // What Highway builds as SSSE3 is held to SSE2.
  if (isa == Isa::baseline)
    return HWY_STATIC_TARGET == HWY_SSSE3 ? "SSE2" : hwy::TargetName(HWY_STATIC_TARGET);
  return isa == Isa::avx2 ? "AVX2" : "AVX-512";
}

}  // namespace inlay::detail::cpu
