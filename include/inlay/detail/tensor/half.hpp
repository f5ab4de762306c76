#pragma once

#include <bit>
#include <cstdint>

namespace inlay {

/// IEEE binary16, for storage. Conversions round to nearest, ties to even.
struct Half {
  std::uint16_t bits = 0;

  Half() = default;
  constexpr explicit Half(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7fffffffU;
    std::uint32_t rounded = 0;
    if (magnitude > 0x7f800000U) {
      rounded = 0x7e00U;
    } else if (magnitude >= 0x47800000U) {
      rounded = 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Adding 0.5 leaves the subnormal's digits, correctly rounded, at the bottom of the sum.
      rounded = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      rounded = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<std::uint16_t>(rounded | ((word >> 16) & 0x8000U));
  }

  constexpr explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t word = (magnitude << 13) + (magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U);
    if (magnitude < 0x400U) word = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | (static_cast<std::uint32_t>(bits & 0x8000U) << 16));
  }
};

/// The top half of a float, for storage.
struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) {
    const auto word = std::bit_cast<std::uint32_t>(value);
    const bool nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<std::uint16_t>((nan ? word | 0x400000U : word + 0x7fffU + ((word >> 16) & 1U)) >> 16);
  }

  constexpr explicit operator float() const {
    return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

}  // namespace inlay
