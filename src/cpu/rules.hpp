#pragma once

#include "src/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// The families of rules that lowering.cpp lists.

// Quantised operators, and XNNPACK.

// Float products.

// Everything else.

}  // namespace inlay::detail::cpu
