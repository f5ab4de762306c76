#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

/// Copies a matrix whose rows and columns are both strided, in tiles so that a transpose stays in the cache.
template <std::int64_t Width>
void copy_tiles(const std::byte* source, std::byte* target, const Layout& matrix, std::int64_t target_row) {
  constexpr std::int64_t tile = 32;
  for (std::int64_t top = 0; top < matrix.shape[0]; top += tile) {
    for (std::int64_t left = 0; left < matrix.shape[1]; left += tile) {
      const std::int64_t right = std::min(left + tile, matrix.shape[1]);
      const std::int64_t step = matrix.strides[1] * Width;
      for (std::int64_t row = top; row < std::min(top + tile, matrix.shape[0]); ++row) {
        const std::byte* from = source + row * matrix.strides[0] * Width;
        std::byte* to = target + row * target_row * Width;
        for (std::int64_t column = left; column < right; ++column)
          std::memcpy(to + column * Width, from + column * step, Width);
      }
    }
  }
}

INLAY_INLINE void copy_strided(const void* base, const Layout& layout, std::size_t element_size,
                               void* dense) {
  if (layout.shape.count() == 0) return;
  const auto width = static_cast<std::int64_t>(element_size);
  const std::byte* source = static_cast<const std::byte*>(base) + layout.offset * width;
  auto* target = static_cast<std::byte*>(dense);
  RunWalk runs(layout.shape, {layout.strides}, oversized);
  if (runs.step[0] == 1 || runs.length == 1) {
    for (; !runs.done(); runs.advance())
      std::memcpy(target + runs.position * width, source + runs.first[0] * width, runs.length * width);
    return;
  }
  // Tiles span the target's innermost axis and, of the others, the one that is closest-packed in the source.
  Shape rest = layout.shape;
  int inner = rest.rank() - 1;
  while (rest[inner] == 1) --inner;
  Layout matrix{{1, std::exchange(rest[inner], 1)}, {0, layout.strides[inner]}};
  int across = inner;
  for (int axis = 0; axis < inner; ++axis) {
    if (rest[axis] > 1 &&
        (across == inner || std::abs(layout.strides[axis]) <= std::abs(layout.strides[across])))
      across = axis;
  }
  matrix.shape[0] = std::exchange(rest[across], 1);
  matrix.strides[0] = layout.strides[across];
  const Shape target_strides = dense_strides(layout.shape);
  const auto copy = width == 1   ? copy_tiles<1>
                    : width == 2 ? copy_tiles<2>
                    : width == 4 ? copy_tiles<4>
                                 : copy_tiles<8>;
  for (RunWalk walk(rest, {layout.strides, target_strides}, 1); !walk.done(); walk.advance())
    copy(source + walk.first[0] * width, target + walk.first[1] * width, matrix, target_strides[across]);
}

}  // namespace inlay::detail
