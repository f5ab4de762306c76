#pragma once

#include <cstddef>

#include "src/backends/opencl/driver/device.hpp"

namespace inlay::detail::opencl {

/// All zero for another vendor's device.
struct NvidiaDevice {
  int compute_capability = 0;  ///< 90 for sm_90.
  std::size_t max_parameter_bytes = 0;
};

NvidiaDevice query_nvidia(DeviceQueries& query, const DeviceProfile& device);

/// Gives a profile NVIDIA's quirks and kernels. Another vendor's only has the kernels' inline PTX turned off.
void amend_for_nvidia(DeviceProfile& device, const NvidiaDevice& nvidia);

}  // namespace inlay::detail::opencl
