#pragma once

#include <vector>

#include "src/backends/opencl/driver/device.hpp"

namespace inlay::detail::opencl {

/// query_devices, with all that is known of each device's vendor and driver.
std::vector<DeviceProfile> list_devices(const Api& api);

}  // namespace inlay::detail::opencl
