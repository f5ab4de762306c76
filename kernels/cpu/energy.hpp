#pragma once

#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/sizes.hpp"

namespace inlay::detail::cpu {

// A quick sum of squares, by which methods that mix neighbouring pixels find those that they must not mix.
// It is not finite if any value is not, or is beyond about 1e19.
using EnergyKernel = float (*)(const float* values, size_t count);

EnergyKernel energy_kernel(Isa isa);

}  // namespace inlay::detail::cpu
