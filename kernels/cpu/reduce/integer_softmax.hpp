#pragma once

#include <inlay/detail/ops/integers/rounding.hpp>

#include "kernels/cpu/reduce/axis_kernels.hpp"

namespace inlay::detail::cpu {

// From floats that are whole numbers, to steps of the output. `in` may be `out`.
using IntegerSoftmax = void (*)(const float* in, const Lines& lines, const SoftmaxTerms& terms, float* out);

IntegerSoftmax integer_softmax_kernel(Isa isa);

}  // namespace inlay::detail::cpu
