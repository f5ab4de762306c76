#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Turns four 32-bit words each of `count` columns, a multiple of four, into four rows of `width` words.
// Every byte is flipped by `flip`.
inline void transpose_words(const std::uint8_t* from, ptrdiff_t column_step, size_t count, void* target,
                            size_t width, std::uint8_t flip = 0) {
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  const auto low = [](Words a, Words b) { return Words{a[0], b[0], a[1], b[1]}; };
  const auto high = [](Words a, Words b) { return Words{a[2], b[2], a[3], b[3]}; };
  auto* to = static_cast<std::byte*>(target);
  for (size_t n = 0; n < count; n += 4, from += 4 * column_step, to += sizeof(Words)) {
    const auto column = [&](ptrdiff_t i) {
      Words words;
      std::memcpy(&words, from + i * column_step, sizeof words);
      return words ^ (flip * 0x01010101U);
    };
    const auto write = [&](size_t row, Words words) {
      std::memcpy(to + row * width * sizeof(std::uint32_t), &words, sizeof words);
    };
    const Words a = column(0);
    const Words b = column(1);
    const Words c = column(2);
    const Words d = column(3);
    write(0, low(low(a, c), low(b, d)));
    write(1, high(low(a, c), low(b, d)));
    write(2, low(high(a, c), high(b, d)));
    write(3, high(high(a, c), high(b, d)));
  }
}

}  // namespace inlay::detail::cpu
