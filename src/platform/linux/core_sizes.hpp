#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace inlay::detail::platform {

/// Tells big cores from little ones, which would hold up each parallel loop.
class CoreSizes {
 public:
#if defined(__aarch64__)
  static constexpr bool slow_clock_means_little = true;
#else
  static constexpr bool slow_clock_means_little = false;  // The slower cores of an x86 are well worth using.
#endif

  /// Reads the scheduler's capacities from `folder`. An old kernel has none, and then the clocks may serve.
  CoreSizes(const std::string& folder, int cores, bool by_clock = slow_clock_means_little);

  /// Leaves out those that are little beside the biggest of them. A core of unknown size stays.
  std::vector<int> big_among(std::vector<int> cores) const;

 private:
  /// By the core's number; 0 where it is not known.
  std::array<std::uint32_t, 1024> sizes_{};
  bool are_clocks_ = false;
};

}  // namespace inlay::detail::platform
