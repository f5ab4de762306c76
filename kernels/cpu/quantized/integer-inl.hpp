// Integer vectors, and the few operations on them that Highway 1.0 lacks or spends too much on.

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_INTEGER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_INTEGER_INL
#undef INLAY_INTEGER_INL
#else
#define INLAY_INTEGER_INL
#endif

#include "kernels/cpu/common/simd-inl.hpp"
#include "kernels/cpu/quantized/encoding.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

using IntTag = hn::ScalableTag<std::int32_t>;
using ShortTag = hn::ScalableTag<std::int16_t>;
using ByteTag = hn::ScalableTag<std::uint8_t>;
using Ints = hn::Vec<IntTag>;
using Shorts = hn::Vec<ShortTag>;
using Bytes = hn::Vec<ByteTag>;
inline constexpr IntTag i32;
inline constexpr ShortTag i16;
inline constexpr ByteTag u8;
inline constexpr size_t vector_bytes = 4 * lanes;

HWY_INLINE Bytes load_bytes(const void* from) {
  return hn::LoadU(u8, static_cast<const std::uint8_t*>(from));
}
HWY_INLINE Shorts load_shorts(const void* from) { return hn::BitCast(i16, load_bytes(from)); }

// A whole vector unless that would read at or past `end`.
HWY_INLINE Bytes load_before(const std::uint8_t* from, const std::uint8_t* end) {
  const auto available = static_cast<size_t>(end - from);
  return HWY_LIKELY(available >= vector_bytes) ? load_bytes(from) : load_first(u8, from, available);
}

// The four bytes at `from` in every 32-bit lane.
HWY_INLINE Ints broadcast_lane(const void* from) {
  std::int32_t lane = 0;
  std::memcpy(&lane, from, sizeof lane);
  return hn::Set(i32, lane);
}

// sum + a[2i] * b[2i] + a[2i + 1] * b[2i + 1] in lane i.
HWY_INLINE Ints add_pair_products(Ints sum, Shorts a, Shorts b) {
  Ints upper = hn::Zero(i32);
  const Ints lower = hn::ReorderWidenMulAccumulate(i32, a, b, hn::Zero(i32), upper);
  const Ints products = hn::RearrangeToOddPlusEven(lower, upper);
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // In place. GCC would put off a tile's additions and spill the products, or copy each sum at each step.
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
  return sum;
#else
  return sum + products;
#endif
}

// Four numbers for each 32-bit lane.
struct PairedShorts {
  Shorts first;
  Shorts second;
};

// The signed bytes 0 and 2, and 1 and 3, of each lane. The byte before `from` must be readable.
HWY_INLINE PairedShorts load_signed_quads(const std::int8_t* from) {
  return {hn::ShiftRight<8>(load_shorts(from - 1)), hn::ShiftRight<8>(load_shorts(from))};
}

// Small 32-bit numbers, each in both halves of its lane.
HWY_INLINE Shorts load_doubled(const std::int32_t* from) {
  const Ints numbers = hn::LoadU(i32, from);
  return hn::BitCast(i16, hn::Or(hn::And(numbers, hn::Set(i32, 0xffff)), hn::ShiftLeft<16>(numbers)));
}

HWY_INLINE Floats to_floats(Ints values) { return hn::ConvertTo(f32, values); }

// Ties go to even. Only for values that fit.
HWY_INLINE Ints to_ints(Floats values) {
#if HWY_TARGET == HWY_AVX3
  return Ints{_mm512_cvtps_epi32(values.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Ints{_mm256_cvtps_epi32(values.raw)};
#else
  return hn::NearestInt(values);
#endif
}

// Widens bytes, under an `upper` half. Each 128-bit block of the input is dealt out to the same block of the
// four results.
HWY_INLINE void spread_blocks(Bytes bytes, Ints (&parts)[4], Shorts upper) {
#if HWY_TARGET == HWY_AVX3
  constexpr __mmask64 lowest_bytes = 0x1111111111111111;
  const __m512i above = _mm512_slli_epi32(upper.raw, 16);
  INLAY_UNROLL
  for (int part = 0; part < 4; ++part) {
    const __m512i picks = _mm512_set4_epi32(4 * part + 3, 4 * part + 2, 4 * part + 1, 4 * part);
    parts[part] = Ints{_mm512_mask_shuffle_epi8(above, lowest_bytes, bytes.raw, picks)};
  }
#else
  const Shorts low = hn::BitCast(i16, hn::InterleaveLower(u8, bytes, hn::Zero(u8)));
  const Shorts high = hn::BitCast(i16, hn::InterleaveUpper(u8, bytes, hn::Zero(u8)));
  parts[0] = hn::ZipLower(i32, low, upper);
  parts[1] = hn::ZipUpper(i32, low, upper);
  parts[2] = hn::ZipLower(i32, high, upper);
  parts[3] = hn::ZipUpper(i32, high, upper);
#endif
}

// Turns rounded numbers into the bytes of a ByteRange.
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const ByteRange& range)
      : zero_(hn::Set(i16, range.zero)),
        low_(hn::Set(u8, range.low)),
        high_(hn::Set(u8, range.high)),
        flip_(hn::Set(u8, range.flip)) {}

  // The reverse of spread_blocks.
  HWY_INLINE Bytes blocks(const Ints (&parts)[4]) const {
    const Bytes bytes = pack(hn::SaturatedAdd(pack(parts[0], parts[1]), zero_),
                             hn::SaturatedAdd(pack(parts[2], parts[3]), zero_));
    return hn::Xor(hn::Min(hn::Max(bytes, low_), high_), flip_);
  }

  // One part after the other.
  HWY_INLINE Bytes in_order(const Ints (&parts)[4]) const {
#if HWY_TARGET == HWY_AVX3
    alignas(64) static constexpr std::int32_t order[] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                         2, 6, 10, 14, 3, 7, 11, 15};
#elif HWY_TARGET == HWY_AVX2
    alignas(32) static constexpr std::int32_t order[] = {0, 4, 1, 5, 2, 6, 3, 7};
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    return hn::BitCast(
        u8, hn::TableLookupLanes(hn::BitCast(i32, blocks(parts)), hn::SetTableIndices(i32, order)));
#else
    return blocks(parts);
#endif
  }

  // These saturate, and work on each 128-bit block apart.
#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Shorts pack(Ints a, Ints b) { return Shorts{_mm512_packs_epi32(a.raw, b.raw)}; }
  static HWY_INLINE Bytes pack(Shorts a, Shorts b) { return Bytes{_mm512_packus_epi16(a.raw, b.raw)}; }
#elif HWY_TARGET == HWY_AVX2
  static HWY_INLINE Shorts pack(Ints a, Ints b) { return Shorts{_mm256_packs_epi32(a.raw, b.raw)}; }
  static HWY_INLINE Bytes pack(Shorts a, Shorts b) { return Bytes{_mm256_packus_epi16(a.raw, b.raw)}; }
#else
  static HWY_INLINE Shorts pack(Ints a, Ints b) {
    const hn::Half<ShortTag> half;
    return hn::Combine(i16, hn::DemoteTo(half, b), hn::DemoteTo(half, a));
  }
  static HWY_INLINE Bytes pack(Shorts a, Shorts b) {
    const hn::Half<ByteTag> half;
    return hn::Combine(u8, hn::DemoteTo(half, b), hn::DemoteTo(half, a));
  }
#endif

 private:
  Shorts zero_;
  Bytes low_;
  Bytes high_;
  Bytes flip_;
};

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
