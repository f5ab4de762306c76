#pragma once

#include <cstddef>

namespace inlay::detail::cpu {

using std::ptrdiff_t;
using std::size_t;

inline constexpr size_t cache_line_bytes = 64;
inline constexpr size_t cache_line_floats = cache_line_bytes / sizeof(float);

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

// Where part `index` starts when `count` items are cut into `parts` runs of nearly equal length.
constexpr size_t part_start(size_t count, size_t parts, size_t index) { return count * index / parts; }

}  // namespace inlay::detail::cpu
