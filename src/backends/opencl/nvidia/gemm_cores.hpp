#pragma once

#include <vector>

#include "src/backends/opencl/driver/gemm_tile.hpp"

namespace inlay::detail::opencl {

/// DeviceProfile::vendor_cores for a compute capability such as 90.
std::vector<CoreTiles> nvidia_gemm_cores(int compute_capability);

/// Adds wgmma.cl, and has the program retargeted for it.
Source& use_wgmma(Source& source);

}  // namespace inlay::detail::opencl
