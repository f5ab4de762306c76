#pragma once

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/resample/resample.hpp"

namespace inlay::detail::cpu {

// A method of make_matrix_conv(), and then a max pool over its height and width. Both give bfloat16.
std::unique_ptr<ConvPlan> plan_with_max_pool(Isa isa, const ConvMethod& method, const ConvSizes& sizes,
                                             Pooling pooling, ThreadPool& pool);

}  // namespace inlay::detail::cpu
