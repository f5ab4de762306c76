#include "src/backends/opencl/driver/profile.hpp"

#include <algorithm>
#include <bit>

namespace inlay::detail::opencl {

bool DeviceProfile::has_extension(std::string_view extension) const {
  return (' ' + extensions + ' ').find(' ' + std::string(extension) + ' ') != std::string::npos;
}

std::size_t DeviceProfile::group_size(std::size_t wanted) const {
  constexpr std::uint64_t bytes_per_item = 32;
  const auto room = static_cast<std::size_t>(std::max<std::uint64_t>(local_memory_bytes / bytes_per_item, 1));
  return std::bit_floor(std::min({wanted, max_group_size, max_group_extent[0], room}));
}

}  // namespace inlay::detail::opencl
