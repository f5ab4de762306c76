#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// The heads of one token. The result is dense, and may lie exactly over them.
struct RotaryToken {
  const float* x;
  ptrdiff_t head_stride;
  size_t heads;
  size_t size;
  const float* cos;
  const float* sin;
  size_t pairs;
  float* out;
};

using RotaryKernel = void (*)(const RotaryToken& token);

RotaryKernel rotary_kernel(Isa isa, bool interleaved);

}  // namespace inlay::detail::cpu
