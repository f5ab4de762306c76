#pragma once

#include "kernels/cpu/gemm/gemm_block.hpp"

namespace inlay::detail::cpu {

// A matrix kernel for products with too few columns to fill a vector. Its vectors lie along the rows of A, so
// it wants long runs, and B is packed column by column. A product has at most `panel_columns` columns.
const GemmKernel& dot_kernel(Isa isa);

}  // namespace inlay::detail::cpu
