#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/backends/opencl/driver/profile.hpp"

namespace inlay::detail::opencl {

/// Reads a device's properties and remembers whether any query failed.
struct DeviceQueries {
  const Api& api;
  cl_device_id id;
  bool failed = false;

  template <class T>
  T value(cl_device_info key) {
    T result{};
    failed |= api.clGetDeviceInfo(id, key, sizeof result, &result, nullptr) != CL_SUCCESS;
    return result;
  }

  std::string text(cl_device_info key) {
    std::size_t size = 0;
    failed |= api.clGetDeviceInfo(id, key, 0, nullptr, &size) != CL_SUCCESS;
    std::string result(size + 1, '\0');
    failed |= api.clGetDeviceInfo(id, key, size, result.data(), nullptr) != CL_SUCCESS;
    result.resize(result.find('\0'));
    return result;
  }
};

/// Adds to a profile what the standard queries do not tell.
using AmendProfile = void (*)(DeviceQueries& query, DeviceProfile& device);

/// The devices of every platform that have a compiler, in the order that `opencl.device` counts them.
std::vector<DeviceProfile> query_devices(const Api& api, AmendProfile amend);

/// Picks by `opencl.device`: "gpu", "any" (a GPU if there is one), an index, or part of a name. It
/// never gives a device that has a refusal.
Result<DeviceProfile> choose_device(const std::vector<DeviceProfile>& devices, std::string_view choice);

}  // namespace inlay::detail::opencl
