#pragma once

#include "src/backends/opencl/driver/profile.hpp"

namespace inlay::detail::opencl {

/// token_matvec.cl and token_attention.cl, which are made for the local memory of a chain's task.
const TokenKernels& chained_token_kernels();

}  // namespace inlay::detail::opencl
