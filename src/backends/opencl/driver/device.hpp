#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "src/backends/opencl/driver/api.hpp"

namespace inlay::detail::opencl {

/// The most work-items of a kernel that leaves its work-group's size open.
constexpr std::size_t largest_open_group = 256;

/// What a device is and what it can do. Kernels are chosen from these facts, never from names.
struct Hardware {
  cl_device_id id = nullptr;
  std::string name;
  std::string driver;  ///< The OpenCL version and the driver's own.
  std::string extensions;
  bool is_gpu = false;
  bool unified_memory = false;  ///< The device and the host use the same physical memory.
  bool exact_division = false;  ///< Division and square roots can be built correctly rounded.
  bool runs_chains = false;     ///< See chains/chain.hpp.
  int compute_units = 1;
  int compute_capability = 0;  ///< 90 for sm_90; 0 where the compiler takes no inline PTX.
  std::size_t max_group_size = 1;
  std::array<std::size_t, 3> max_group_extent{1, 1, 1};
  std::uint64_t local_memory_bytes = 0;
  std::uint64_t global_memory_bytes = 0;
  std::uint64_t max_buffer_bytes = 0;

  bool has_extension(std::string_view extension) const;

  /// The largest power of two up to `wanted` that a one-dimensional work-group may hold, with room in local
  /// memory for each work-item to share a few numbers.
  std::size_t group_size(std::size_t wanted) const;
};

/// The usable devices of every platform, in the order that `opencl.device` counts them.
std::vector<Hardware> list_devices(const Api& api);

/// Picks by `opencl.device`: "gpu", "any" (a GPU if there is one), an index, or part of a name.
Result<Hardware> choose_device(const std::vector<Hardware>& devices, std::string_view choice);

}  // namespace inlay::detail::opencl
