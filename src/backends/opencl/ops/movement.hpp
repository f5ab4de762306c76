#pragma once

#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// The build of move.cl that takes `x` to `y`. `fill` is a padding value, if there is one.
Result<Program> move_program(const Lowering& lowering, ValueId x, ValueId y, ValueId fill = no_value);

}  // namespace inlay::detail::opencl
