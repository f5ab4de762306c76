#pragma once

#include <inlay/ops/image.hpp>

#include "kernels/cpu/resample/resample.hpp"

namespace inlay::detail::cpu {

// A pool's windows in the kernel's terms.
Pooling pooling_of(const op::Pool& op, const WindowGeometry& g);

}  // namespace inlay::detail::cpu
