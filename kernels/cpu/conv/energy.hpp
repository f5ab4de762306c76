#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Quick sums of squares, by which methods that mix neighbouring pixels find those that they must not mix.
struct EnergyKernels {
  // Not finite if any value is not, or is beyond about 1e19.
  float (*sum)(const float* values, size_t count);
  // True only if the sum is at least `least`. It stops early, and may miss one that is not several times
  // that.
  bool (*surely_reaches)(const float* values, size_t count, float least);
};

const EnergyKernels& energy_kernels(Isa isa);

}  // namespace inlay::detail::cpu
