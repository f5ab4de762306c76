#pragma once

#include <cstdint>

#include <inlay/detail/tensor/data_type.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// How an array stores real numbers: real = (stored - zero) * scale. Floats stand for themselves.
struct Encoding {
  DataType type = DataType::f32;
  float scale = 1;
  std::int32_t zero = 0;
};

// Kernels work on unsigned bytes. Flipping the top bit of a signed one adds 128 to it.
constexpr std::uint8_t sign_flip(DataType type) { return type == DataType::i8 ? 0x80 : 0; }
constexpr std::int32_t unsigned_zero(const Encoding& bytes) { return bytes.zero + sign_flip(bytes.type); }

// How rounded numbers become bytes: add `zero`, clamp, flip.
struct ByteRange {
  std::int16_t zero = 0;
  std::uint8_t low = 0;
  std::uint8_t high = 255;
  std::uint8_t flip = 0;

  static ByteRange whole(const Encoding& bytes) {
    return {.zero = static_cast<std::int16_t>(unsigned_zero(bytes)), .flip = sign_flip(bytes.type)};
  }
  // The bytes that stand for the real numbers from `low` to `high`.
  static ByteRange clamped(const Encoding& bytes, float low, float high);
};

struct Extremes {
  float low = 0;
  float high = 0;
};

struct Conversions {
  using LookUp = void (*)(const void* from, const void* table, void* to, size_t count);

  // From f32 and integers of up to 32 bits, except u32.
  void (*decode)(const void* from, const Encoding& encoding, float* to, size_t count);
  // To f32 and integers of up to 16 bits. Ties go to even, and NaN to the zero point.
  void (*encode)(const float* from, const Encoding& encoding, void* to, size_t count);
  // By the bytes in an index and in an entry, less one.
  LookUp look_up[2][2];
  // Of the values and zero. NaN is ignored.
  Extremes (*extremes)(const float* values, size_t count);
  void (*split_bytes)(const std::uint16_t* from, std::uint8_t* low, std::uint8_t* high, size_t count);
};

const Conversions& conversions(Isa isa);

constexpr bool is_byte(DataType type) { return type == DataType::i8 || type == DataType::u8; }
constexpr bool can_encode(DataType type) {
  return type == DataType::f32 || (is_integer(type) && size_of(type) <= 2);
}
constexpr bool can_decode(DataType type) { return can_encode(type) || type == DataType::i32; }

}  // namespace inlay::detail::cpu
