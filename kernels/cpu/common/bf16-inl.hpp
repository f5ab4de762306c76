// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_BF16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_BF16_INL
#undef INLAY_BF16_INL
#else
#define INLAY_BF16_INL
#endif

#include "kernels/cpu/common/arm_extensions.hpp"
#include "kernels/cpu/common/simd-inl.hpp"

#if (HWY_TARGET == HWY_AVX3 && HWY_ARCH_X86_64) || HWY_ARCH_ARM_A64
HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

using Bf16Bits = hn::Vec<hn::Repartition<std::uint16_t, FloatTag>>;

// To nearest, with `low` first. Only for a processor that has a matrix unit for bfloat16.
HWY_INLINE Bf16Bits round_to_bf16(Floats low, Floats high) {
#if HWY_ARCH_ARM_A64
  uint16x8_t raw;
  asm(INLAY_ALLOW_ARM_EXTENSIONS "bfcvtn %0.4h, %1.4s\n\tbfcvtn2 %0.8h, %2.4s"
      : "=&w"(raw)
      : "w"(low.raw), "w"(high.raw));
#else
  __m512i raw;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(raw) : "v"(high.raw), "v"(low.raw));
#endif
  return Bf16Bits{raw};
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
