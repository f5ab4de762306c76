#pragma once

#include <vector>

#include "src/backends/opencl/driver/profile.hpp"

namespace inlay::detail::opencl {

/// The GEMM tiles for a device without measured costs: a family for each core that it is capable of, numbered
/// from the one that its properties speak for. `has_fixed_lanes` is whether programs get FEWEST_LANES.
std::vector<Tile> candidate_tiles(const DeviceProfile& device, bool has_fixed_lanes);

}  // namespace inlay::detail::opencl
