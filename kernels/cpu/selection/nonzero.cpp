#include <cstring>

#include "kernels/cpu/selection/selection.hpp"

namespace inlay::detail::cpu {
namespace {

template <class Bits>
size_t find(const std::byte* elements, size_t count, bool is_float, size_t* positions) {
  constexpr Bits all = static_cast<Bits>(~Bits{0});
  constexpr size_t block_words = 4;
  constexpr size_t block = block_words * sizeof(std::uint64_t) / sizeof(Bits);
  const Bits mask = is_float ? all >> 1 : all;
  size_t found = 0;
  // Whether an element is zero cannot be predicted, so each position is written and only some are kept.
  const auto visit = [&](size_t at) {
    Bits bits = 0;
    std::memcpy(&bits, elements + at * sizeof(Bits), sizeof(Bits));
    positions[found] = at;
    found += (bits & mask) != 0 ? 1 : 0;
  };
  size_t first = 0;
  for (; first + block <= count; first += block) {
    std::uint64_t words[block_words];
    std::memcpy(words, elements + first * sizeof(Bits), sizeof words);
    if ((words[0] | words[1] | words[2] | words[3]) == 0) continue;
#pragma GCC unroll 4
    for (size_t i = 0; i < block; ++i) visit(first + i);
  }
  for (; first < count; ++first) visit(first);
  return found;
}

}  // namespace

size_t find_nonzero(const void* elements, size_t count, size_t width, bool is_float, size_t* positions) {
  const auto* bytes = static_cast<const std::byte*>(elements);
  switch (width) {
    case 1: return find<std::uint8_t>(bytes, count, is_float, positions);
    case 2: return find<std::uint16_t>(bytes, count, is_float, positions);
    case 4: return find<std::uint32_t>(bytes, count, is_float, positions);
    default: return find<std::uint64_t>(bytes, count, is_float, positions);
  }
}

void write_coordinates(std::span<const size_t> positions, std::span<const std::int64_t> shape,
                       std::int64_t* coordinates) {
  if (positions.empty()) return;
  size_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t size = to_size(shape[axis]);
    std::int64_t* const row = coordinates + axis * positions.size();
    // It divides only on passing the end of a line along the last axis, or of a cell along another.
    const bool is_last = axis + 1 == shape.size();
    const size_t span = is_last ? size : stride;
    size_t start = 0;
    size_t cell = 0;
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] - start >= span) {
        start = positions[i] - positions[i] % span;
        cell = start / span % size;
      }
      row[i] = static_cast<std::int64_t>(is_last ? positions[i] - start : cell);
    }
    stride *= size;
  }
}

}  // namespace inlay::detail::cpu
