#pragma once

#include <inlay/ops/functions.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace inlay::detail::cpu {

// A fusable activation as a pass over an array; empty for any other function.
ArrayFunction activation_function(Isa isa, const Activation& activation);

// An epilogue that applies a fusable activation, with no bias and no slopes yet.
Epilogue activation_epilogue(Isa isa, const Activation& activation);

}  // namespace inlay::detail::cpu
