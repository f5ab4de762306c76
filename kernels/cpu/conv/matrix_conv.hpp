#pragma once

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/gemm/gemm_block.hpp"

namespace inlay::detail::cpu {

// Whether a filter can go to a matrix unit that reads its tiles straight from an image of bfloat16.
bool suits_matrix_conv(const GemmKernel& kernel, const FilterShape& shape, const ConvSizes& typical);

// Its input, residual and output may each be stored as bfloat16: see ConvSizes::narrow.
std::unique_ptr<ConvMethod> make_matrix_conv(Isa isa, const GemmKernel& kernel, const FilterShape& shape);

}  // namespace inlay::detail::cpu
