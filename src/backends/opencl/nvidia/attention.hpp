#pragma once

#include "src/backends/opencl/driver/attention_tile.hpp"

namespace inlay::detail::opencl {

/// attention_mma.cl, for compute capability 8.0 and later.
const TensorAttention& tensor_attention(int compute_capability);

}  // namespace inlay::detail::opencl
