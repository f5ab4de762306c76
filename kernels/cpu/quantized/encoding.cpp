#include "kernels/cpu/quantized/encoding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/encoding.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE Ints widen(V stored) {
  if constexpr (std::is_same_v<V, Ints>) {
    return stored;
  } else {
    return hn::PromoteTo(i32, stored);
  }
}

template <class T>
void decode_as(const void* source, const Encoding& encoding, float* to, size_t count) {
  const auto* from = static_cast<const T*>(source);
  const hn::Rebind<T, IntTag> stored;
  const Floats zero = splat(static_cast<float>(encoding.zero));
  const Floats scale = splat(encoding.scale);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    store((to_floats(widen(hn::LoadU(stored, from + i))) - zero) * scale, to + i);
  }
  for (; i < count; ++i)
    to[i] = (static_cast<float>(from[i]) - static_cast<float>(encoding.zero)) * encoding.scale;
}

void decode(const void* from, const Encoding& encoding, float* to, size_t count) {
  switch (encoding.type) {
    case DataType::i8: return decode_as<std::int8_t>(from, encoding, to, count);
    case DataType::u8: return decode_as<std::uint8_t>(from, encoding, to, count);
    case DataType::i16: return decode_as<std::int16_t>(from, encoding, to, count);
    case DataType::u16: return decode_as<std::uint16_t>(from, encoding, to, count);
    case DataType::i32: return decode_as<std::int32_t>(from, encoding, to, count);
    default: std::memcpy(to, from, count * sizeof(float));
  }
}

// Divides, as the specification does: a reciprocal would move ties.
HWY_INLINE Ints steps_of(Floats values, Floats scale) {
  const Floats beyond_any_range = splat(1 << 17);
  const Floats steps = values / scale;
  const Floats number = hn::IfThenZeroElse(hn::IsNaN(steps), steps);
  return to_ints(hn::Max(hn::Min(number, beyond_any_range), hn::Neg(beyond_any_range)));
}

// The same for bytes, without dividing: a fused remainder corrects the product with the reciprocal to the
// very quotient (Brisebarre, Muller and Raina, 2004).
HWY_INLINE Ints steps_by_reciprocal(Floats values, Floats scale, Floats reciprocal) {
  const Floats beyond_any_range = scale * splat(1024);
  const Floats number = hn::IfThenZeroElse(
      hn::IsNaN(values), hn::Max(hn::Min(values, beyond_any_range), hn::Neg(beyond_any_range)));
  const Floats steps = number * reciprocal;
  return to_ints(hn::MulAdd(hn::NegMulAdd(steps, scale, number), reciprocal, steps));
}

// Takes whole vectors of bytes, and returns how many bytes those hold.
HWY_NOINLINE size_t encode_bytes(const float* from, const Encoding& encoding, std::uint8_t* to,
                                 size_t count) {
  // Only 512 bits are slow to divide. Within these bounds nothing overflows, and nothing that matters
  // underflows.
  const bool multiplies = HWY_TARGET == HWY_AVX3 && encoding.scale > 0x1p-60F && encoding.scale < 0x1p60F;
  const Narrower narrower(ByteRange::whole(encoding));
  const Floats scale = splat(encoding.scale);
  const Floats reciprocal = splat(multiplies ? 1 / encoding.scale : 0);
  size_t i = 0;
  for (; i + vector_bytes <= count; i += vector_bytes) {
    Ints parts[4];
    INLAY_UNROLL
    for (size_t part = 0; part < 4; ++part) {
      const Floats values = load(from + i + part * lanes);
      parts[part] = multiplies ? steps_by_reciprocal(values, scale, reciprocal) : steps_of(values, scale);
    }
    hn::StoreU(narrower.in_order(parts), u8, to + i);
  }
  return i;
}

template <class T>
void encode_as(const float* from, const Encoding& encoding, void* target, size_t count) {
  auto* to = static_cast<T*>(target);
  const Floats scale = splat(encoding.scale);
  size_t i = sizeof(T) == 1 && count >= vector_bytes
                 ? encode_bytes(from, encoding, static_cast<std::uint8_t*>(target), count)
                 : 0;
  const hn::Rebind<T, IntTag> stored;
  for (; i < count; i += lanes) {
    const size_t some = std::min(lanes, count - i);
    const Ints steps = steps_of(load_first(from + i, some), scale) + hn::Set(i32, encoding.zero);
    store_first(hn::DemoteTo(stored, steps), stored, to + i, some);
  }
}

void encode(const float* from, const Encoding& encoding, void* to, size_t count) {
  switch (encoding.type) {
    case DataType::i8: return encode_as<std::int8_t>(from, encoding, to, count);
    case DataType::u8: return encode_as<std::uint8_t>(from, encoding, to, count);
    case DataType::i16: return encode_as<std::int16_t>(from, encoding, to, count);
    case DataType::u16: return encode_as<std::uint16_t>(from, encoding, to, count);
    default: std::memcpy(to, from, count * sizeof(float));
  }
}

// A shuffle looks up 16 entries; each further bit of the index chooses between two halves of the table.
template <size_t Entries>
HWY_INLINE Bytes select_entries(const std::uint8_t* table, Bytes index) {
  if constexpr (Entries == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(u8, table), hn::And(index, hn::Set(u8, 15)));
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(u8, Entries / 2)),
                          select_entries<Entries / 2>(table + Entries / 2, index),
                          select_entries<Entries / 2>(table, index));
  }
}

template <class Index, class Entry>
void look_up(const void* indices, const void* entries, void* target, size_t count) {
  const auto* from = static_cast<const Index*>(indices);
  const auto* table = static_cast<const Entry*>(entries);
  auto* to = static_cast<Entry*>(target);
  size_t i = 0;
  // With 128-bit vectors, one byte at a time is as fast.
  if constexpr (sizeof(Index) == 1 && sizeof(Entry) == 1 && vector_bytes > 16) {
    for (; i + vector_bytes <= count; i += vector_bytes) {
      hn::StoreU(select_entries<256>(table, load_bytes(from + i)), u8, to + i);
    }
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}

Extremes extremes(const float* values, size_t count) {
  constexpr size_t chains = 4;
  Floats low[chains];
  Floats high[chains];
  INLAY_UNROLL
  for (size_t chain = 0; chain < chains; ++chain) low[chain] = high[chain] = splat(0);
  // Highway's minimum and maximum give their second operand where the first is NaN.
  const auto include = [&](size_t chain, Floats some) HWY_ATTR {
    low[chain] = hn::Min(some, low[chain]);
    high[chain] = hn::Max(some, high[chain]);
  };
  size_t i = 0;
  for (; i + chains * lanes <= count; i += chains * lanes) {
    INLAY_UNROLL
    for (size_t chain = 0; chain < chains; ++chain) include(chain, load(values + i + chain * lanes));
  }
  for (; i < count; i += lanes) include(0, load_first(values + i, std::min(lanes, count - i)));
  INLAY_UNROLL
  for (size_t chain = 1; chain < chains; ++chain) {
    include(0, low[chain]);
    include(0, high[chain]);
  }
  return {hn::GetLane(hn::MinOfLanes(f32, low[0])), max_of_lanes(high[0])};
}

void split_bytes(const std::uint16_t* from, std::uint8_t* low, std::uint8_t* high, size_t count) {
  size_t i = 0;
  for (; i + vector_bytes <= count; i += vector_bytes) {
    const Bytes first = load_bytes(from + i);
    const Bytes second = load_bytes(from + i + vector_bytes / 2);
    hn::StoreU(hn::ConcatEven(u8, second, first), u8, low + i);
    hn::StoreU(hn::ConcatOdd(u8, second, first), u8, high + i);
  }
  for (; i < count; ++i) {
    low[i] = static_cast<std::uint8_t>(from[i]);
    high[i] = static_cast<std::uint8_t>(from[i] >> 8);
  }
}

constexpr Conversions conversion_table{
    decode,
    encode,
    {{look_up<std::uint8_t, std::uint8_t>, look_up<std::uint8_t, std::uint16_t>},
     {look_up<std::uint16_t, std::uint8_t>, look_up<std::uint16_t, std::uint16_t>}},
    extremes,
    split_bytes};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

ByteRange ByteRange::clamped(const Encoding& bytes, float low, float high) {
  ByteRange range = whole(bytes);
  const auto byte_of = [&](float real) {
    const float stored = std::nearbyint(real / bytes.scale) + static_cast<float>(range.zero);
    return static_cast<std::uint8_t>(std::fmin(std::fmax(stored, 0.0F), 255.0F));
  };
  range.low = byte_of(low);
  range.high = byte_of(high);
  return range;
}

const Conversions& conversions(Isa isa) { return *INLAY_FOR_ISA(isa, conversion_table); }

}  // namespace inlay::detail::cpu
#endif
