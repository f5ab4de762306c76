#pragma once

#include <optional>

#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// One unit for a square, or a squared difference from a mean, and the sum or mean that alone reads it.
std::optional<Unit> lower_sum_of_squares(NodeId square, const Lowering& lowering);

}  // namespace inlay::detail::cpu
