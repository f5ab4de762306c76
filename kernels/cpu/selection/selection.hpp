#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/common/sizes.hpp"

// Kernels that choose some of their inputs, and give the number chosen.

namespace inlay::detail::cpu {

// Lists the elements of `width` bytes that are not zero; with `is_float`, nor negative zero. `positions` has
// room for `count`.
size_t find_nonzero(const void* elements, size_t count, size_t width, bool is_float, size_t* positions);
// Turns rising positions in a tensor into one row of coordinates for each of its axes.
void write_coordinates(std::span<const size_t> positions, std::span<const std::int64_t> shape,
                       std::int64_t* coordinates);

struct Suppression {
  size_t boxes = 0;
  size_t most = 0;  // At most `boxes`.
  float most_overlap = 0;
  float least_score = 0;
  bool centered = false;

  size_t scratch_bytes() const;
  // Lists the boxes that one class keeps, best first. There are fewer than 2^32.
  size_t run(const float* numbers, const float* scores, void* scratch, std::uint32_t* kept) const;
};

// The slices along the middle axis of keys [outer, size, inner].
struct Slices {
  const std::int64_t* keys = nullptr;
  size_t outer = 0;
  size_t size = 0;
  size_t inner = 0;

  size_t scratch_integers() const;
  // Gives the first position and the count of each distinct slice, and each slice's place among those. All
  // three have room for `size`.
  size_t find_distinct(bool sorted, std::int64_t* scratch, std::int64_t* firsts, std::int64_t* counts,
                       std::int64_t* places) const;
};

}  // namespace inlay::detail::cpu
