#pragma once

#include "src/backends/opencl/driver/profile.hpp"

namespace inlay::detail::opencl {

/// Gives the device the GEMM core that multiplies four bytes in one instruction, if it has such an
/// instruction.
void add_dot_core(DeviceProfile& device);

}  // namespace inlay::detail::opencl
