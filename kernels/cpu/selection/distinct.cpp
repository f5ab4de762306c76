#include <algorithm>
#include <bit>

#include "kernels/cpu/selection/selection.hpp"

namespace inlay::detail::cpu {
namespace {

size_t table_size(const Slices& slices) { return std::bit_ceil(2 * slices.size); }

std::uint64_t hash_of(const Slices& slices, size_t slice) {
  std::uint64_t hash = 0;
  for (size_t block = 0; block < slices.outer; ++block) {
    for (size_t i = 0; i < slices.inner; ++i) {
      hash ^= static_cast<std::uint64_t>(slices.keys[(block * slices.size + slice) * slices.inner + i]);
      hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    }
  }
  return hash;
}

// Negative if slice `a` comes first.
int compare(const Slices& slices, std::int64_t a, std::int64_t b) {
  for (size_t block = 0; block < slices.outer; ++block) {
    const std::int64_t* const left = slices.keys + (block * slices.size + to_size(a)) * slices.inner;
    const std::int64_t* const right = slices.keys + (block * slices.size + to_size(b)) * slices.inner;
    for (size_t i = 0; i < slices.inner; ++i) {
      if (left[i] != right[i]) return left[i] < right[i] ? -1 : 1;
    }
  }
  return 0;
}

}  // namespace

size_t Slices::scratch_integers() const { return table_size(*this); }

size_t Slices::find_distinct(bool sorted, std::int64_t* scratch, std::int64_t* firsts, std::int64_t* counts,
                             std::int64_t* places) const {
  if (size == 0) return 0;
  // A hash table of places, at most half full.
  const size_t slots = table_size(*this);
  const int shift = 64 - std::countr_zero(slots);
  std::fill_n(scratch, slots, -1);
  std::int64_t distinct = 0;
  for (size_t slice = 0; slice < size; ++slice) {
    const auto position = static_cast<std::int64_t>(slice);
    size_t slot = hash_of(*this, slice) >> shift;
    while (scratch[slot] >= 0 && compare(*this, firsts[scratch[slot]], position) != 0)
      slot = (slot + 1) & (slots - 1);
    if (scratch[slot] < 0) {
      firsts[distinct] = position;
      scratch[slot] = distinct++;
    }
    places[slice] = scratch[slot];
  }
  if (sorted) {
    std::sort(firsts, firsts + distinct,
              [&](std::int64_t a, std::int64_t b) { return compare(*this, a, b) < 0; });
    for (std::int64_t place = 0; place < distinct; ++place) scratch[places[firsts[place]]] = place;
    for (size_t slice = 0; slice < size; ++slice) places[slice] = scratch[places[slice]];
  }
  std::fill_n(counts, distinct, 0);
  for (size_t slice = 0; slice < size; ++slice) ++counts[places[slice]];
  return to_size(distinct);
}

}  // namespace inlay::detail::cpu
