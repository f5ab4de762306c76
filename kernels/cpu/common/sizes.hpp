#pragma once

#include <cstddef>

namespace inlay::detail::cpu {

using std::ptrdiff_t;
using std::size_t;

inline constexpr size_t cache_line_bytes = 64;
inline constexpr size_t cache_line_floats = cache_line_bytes / sizeof(float);

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

// At least `floats`, as an odd number of cache lines: rows that far apart spread over all cache sets.
constexpr size_t spread_stride(size_t floats) {
  return (ceil_div(floats, cache_line_floats) | 1) * cache_line_floats;
}

constexpr ptrdiff_t to_signed(size_t value) { return static_cast<ptrdiff_t>(value); }
template <class Integer>
constexpr size_t to_size(Integer value) {
  return static_cast<size_t>(value);
}

// Where part `index` starts when `count` items are cut into `parts` runs of nearly equal length.
constexpr size_t part_start(size_t count, size_t parts, size_t index) { return count * index / parts; }

}  // namespace inlay::detail::cpu
