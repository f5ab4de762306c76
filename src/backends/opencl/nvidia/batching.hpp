#pragma once

#include "src/backends/opencl/driver/batching.hpp"

namespace inlay::detail::opencl {

/// Batches launches as chains.
const Batching& chain_batching();

}  // namespace inlay::detail::opencl
