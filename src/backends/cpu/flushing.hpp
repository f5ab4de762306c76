#pragma once

#include <vector>

#include <inlay/detail/backend/region.hpp>

namespace inlay::detail::cpu {

// A smaller product would notice the two changes of mode.
inline constexpr std::size_t least_flushed_multiplications = 1 << 16;

// Decides which steps flush subnormal numbers to zero. Only products do, which would be slowest on them, and
// only where the results lead to nothing but further products: a sum hides what a logarithm, a division, a
// comparison or the application would see. A recurrent layer looks after its own products.
class FlushPolicy {
 public:
  explicit FlushPolicy(const Region& region);

  // Makes the unit's kernel flush, if it may.
  void apply(Unit& unit) const;

 private:
  const Graph& graph_;
  std::vector<bool> hidden_;  // by value: whether nothing but products can tell its subnormals from zero
};

}  // namespace inlay::detail::cpu
