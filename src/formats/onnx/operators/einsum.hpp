#pragma once

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::onnx {

/// Lowers an Einstein summation to diagonals, sums and matrix products, taking the inputs from left to right.
Term einsum(std::string_view equation, const Terms& inputs);

}  // namespace inlay::detail::onnx
