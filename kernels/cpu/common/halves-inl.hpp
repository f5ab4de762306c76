// Vectors of floats that are stored in 32 or 16 bits. They convert exactly as Half and BFloat16 do.

#if defined(INLAY_HALVES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_HALVES_INL
#undef INLAY_HALVES_INL
#else
#define INLAY_HALVES_INL
#endif

#include <inlay/detail/tensor/half.hpp>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<FloatTag> float_bits;
inline constexpr hn::Rebind<std::uint16_t, FloatTag> half_bits;
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> halves;
// Highway's stand-in for the instructions neither rounds to nearest nor knows infinities.
inline constexpr bool converts_halves = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;

HWY_INLINE Floats load_widened(const float* from) { return load(from); }

HWY_INLINE Floats load_widened(const BFloat16* from) {
  return hn::BitCast(f32, hn::ShiftLeft<16>(hn::PromoteTo(float_bits, hn::LoadU(half_bits, &from->bits))));
}

HWY_INLINE Floats load_widened(const Half* from) {
  const auto stored = hn::LoadU(half_bits, &from->bits);
  if constexpr (converts_halves) return hn::PromoteTo(f32, hn::BitCast(halves, stored));
  const auto bits = hn::PromoteTo(float_bits, stored);
  const auto magnitude = bits & hn::Set(float_bits, 0x7fff);
  const auto rebias = hn::IfThenElse(magnitude > hn::Set(float_bits, 0x7bff), hn::Set(float_bits, 0x70000000),
                                     hn::Set(float_bits, 0x38000000));
  const auto subnormal = hn::BitCast(float_bits, hn::ConvertTo(f32, magnitude) * splat(0x1p-24F));
  const auto word = hn::IfThenElse(magnitude < hn::Set(float_bits, 0x400), subnormal,
                                   hn::ShiftLeft<13>(magnitude) + rebias);
  return hn::BitCast(f32, word | hn::ShiftLeft<16>(bits ^ magnitude));
}

HWY_INLINE void store_rounded(Floats values, float* to) { store(values, to); }

HWY_INLINE void store_rounded(Floats values, BFloat16* to) {
  const auto word = hn::BitCast(float_bits, values);
  const auto nearest =
      word + hn::Set(float_bits, 0x7fff) + (hn::ShiftRight<16>(word) & hn::Set(float_bits, 1));
  const auto rounded = hn::IfThenElse(hn::RebindMask(float_bits, hn::IsNaN(values)),
                                      word | hn::Set(float_bits, 0x400000), nearest);
  const hn::RebindToSigned<decltype(half_bits)> shorts;
  hn::StoreU(hn::BitCast(half_bits, hn::DemoteTo(shorts, hn::ShiftRight<16>(rounded))), half_bits, &to->bits);
}

HWY_INLINE void store_rounded(Floats values, Half* to) {
  if constexpr (converts_halves)
    return hn::StoreU(hn::BitCast(half_bits, hn::DemoteTo(halves, values)), half_bits, &to->bits);
  float spilled[lanes];
  store(values, spilled);
  for (size_t lane = 0; lane < lanes; ++lane) to[lane] = Half(spilled[lane]);
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
