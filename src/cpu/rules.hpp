#pragma once

#include "src/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// The families of rules that lowering.cpp lists.

// Quantised operators, and XNNPACK.

// Float products.
std::span<const Rule> float_conv_rules();
std::span<const Rule> float_matmul_rules();
std::span<const Rule> attention_rules();

// Everything else.

}  // namespace inlay::detail::cpu
