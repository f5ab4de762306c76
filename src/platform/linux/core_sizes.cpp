#include "src/platform/linux/core_sizes.hpp"

#include <algorithm>
#include <fstream>

namespace inlay::detail::platform {

CoreSizes::CoreSizes(const std::string& folder, int cores, bool by_clock) {
  const auto read = [&](const char* file) {
    bool any = false;
    for (int core = 0; core < std::min<int>(cores, static_cast<int>(sizes_.size())); ++core) {
      if (std::ifstream(folder + "/cpu" + std::to_string(core) + file) >> sizes_[core]) any = true;
    }
    return any;
  };
  are_clocks_ = !read("/cpu_capacity") && by_clock && read("/cpufreq/cpuinfo_max_freq");
}

std::vector<int> CoreSizes::big_among(std::vector<int> cores) const {
  const auto size_of = [&](int core) -> std::uint64_t {
    return static_cast<std::size_t>(core) < sizes_.size() ? sizes_[core] : 0;
  };
  std::uint64_t most = 0;
  std::uint64_t least = ~std::uint64_t{0};
  for (const int core : cores) {
    most = std::max(most, size_of(core));
    if (size_of(core) != 0) least = std::min(least, size_of(core));
  }
  // In-order cores have up to half the capacity of the biggest, and middle ones two thirds or more. Clocks
  // differ much less, so by them only the slowest cluster counts as little.
  std::erase_if(cores, [&](int core) {
    const std::uint64_t size = size_of(core);
    return are_clocks_ ? size == least && size * 100 < most * 90 : size != 0 && size * 100 < most * 60;
  });
  return cores;
}

}  // namespace inlay::detail::platform
