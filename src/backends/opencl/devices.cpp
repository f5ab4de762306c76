// The one place outside the vendors' folders that knows a vendor or a driver by name.

#include "src/backends/opencl/devices.hpp"

#include <algorithm>
#include <array>

#include "src/backends/opencl/nvidia/profile.hpp"
#include "src/backends/opencl/variants/direct_cores.hpp"
#include "src/backends/opencl/variants/dot_cores.hpp"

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

// The smallest subgroup that a kernel may ask an Intel GPU for, or 0.
std::size_t fewest_lanes(DeviceQueries query, const DeviceProfile& device) {
  if (!device.is_gpu || !device.has_extension("cl_intel_subgroups") ||
      !device.has_extension("cl_intel_required_subgroup_size"))
    return 0;
  constexpr cl_device_info subgroup_sizes = 0x4108;
  const auto sizes = query.value<std::array<std::size_t, 8>>(subgroup_sizes);
  for (const std::size_t lanes : {8, 16}) {
    if (std::ranges::count(sizes, lanes) > 0) return lanes;
  }
  return 0;
}

void amend(DeviceQueries& query, DeviceProfile& device) {
  for (const auto& [driver, quirk] : known_quirks) {
    if (device.driver.find(driver) != std::string::npos) device.quirks.*quirk = true;
  }
  if (device.driver.find("QUALCOMM") != std::string::npos) device.compiler_options += " -DADRENO_COMPILER";
  const std::size_t lanes = fewest_lanes(query, device);
  if (lanes > 0) {
    device.compiler_options += text(" -DFEWEST_LANES=", lanes);
    // The driver counts execution units, of which eight or more make what runs a work-group.
    device.vendor_properties.emplace_back("execution_units", text(device.compute_units));
    device.compute_units = std::max(device.compute_units / 8, 1);
  }
  amend_for_nvidia(device, query_nvidia(query, device));
  if (!device.is_measured) device.portable_tiles = candidate_tiles(device, lanes > 0);
  add_dot_core(device);
}

}  // namespace

std::vector<DeviceProfile> list_devices(const Api& api) { return query_devices(api, amend); }

}  // namespace inlay::detail::opencl
