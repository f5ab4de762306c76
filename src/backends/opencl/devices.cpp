// The one place outside the vendors' folders that knows a vendor or a driver by name.

#include "src/backends/opencl/devices.hpp"

#include "src/backends/opencl/nvidia/profile.hpp"
#include "src/backends/opencl/variants/direct_cores.hpp"

namespace inlay::detail::opencl {
namespace {

struct KnownQuirk {
  std::string_view driver;  ///< Part of DeviceProfile::driver.
  bool DriverQuirks::*quirk;
};

constexpr KnownQuirk known_quirks[] = {
    {"PoCL", &DriverQuirks::uses_finished_queues},  // Seen in PoCL 6.
    {"Adreno", &DriverQuirks::caches_only_images},
};

void amend(DeviceQueries& query, DeviceProfile& device) {
  for (const auto& [driver, quirk] : known_quirks) {
    if (device.driver.find(driver) != std::string::npos) device.quirks.*quirk = true;
  }
  if (device.driver.find("QUALCOMM") != std::string::npos) device.compiler_options += " -DADRENO_COMPILER";
  amend_for_nvidia(device, query_nvidia(query, device));
  if (!device.is_measured) device.portable_tiles = candidate_tiles(device);
}

}  // namespace

std::vector<DeviceProfile> list_devices(const Api& api) { return query_devices(api, amend); }

}  // namespace inlay::detail::opencl
