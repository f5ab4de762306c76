#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace inlay::detail::cpu {

// Applies the whole epilogue to `count` sums, and then multiplies them by `gate` unless that is null. Both
// have whole vectors.
using FinishRowKernel = void (*)(const float* sums, size_t count, const Epilogue& epilogue, const float* gate,
                                 Output out);

FinishRowKernel finish_row_kernel(Isa isa);

}  // namespace inlay::detail::cpu
