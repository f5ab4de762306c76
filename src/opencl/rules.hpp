#pragma once

#include "src/opencl/lowering.hpp"

namespace inlay::detail::opencl {}  // namespace inlay::detail::opencl
