#pragma once

#include <cstddef>

#include "src/backends/opencl/gemm/clblast.hpp"

// CLBlast prints when one of its calls fails, and has no switch for that. So it is asked only for what its
// tuning for the device is known to allow.

namespace inlay::detail::opencl {

/// Fails as `unsupported` if CLBlast would fail or be wrong, and as `unavailable` if there is no telling.
Status check_clblast_limits(const Context& context, const PlainGemm& gemm, std::size_t max_group_size);

/// Whether it would repack the matrices for its kernel for large GEMMs.
bool clblast_repacks(const Context& context, const PlainGemm& gemm);

}  // namespace inlay::detail::opencl
