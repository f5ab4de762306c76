#include "src/platform/control_groups.hpp"

#include <algorithm>
#include <fstream>

namespace inlay::detail::platform {
namespace {

/// `limit_of` reads one group's folder, and gives 0 for no limit.
std::optional<std::uint64_t> tightest(const ControlGroups& groups, const std::string& controller,
                                      std::uint64_t (*limit_of)(const std::string& folder, int version)) {
  std::optional<std::uint64_t> least;
  std::ifstream membership(groups.membership_file);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(membership, id, ':') && std::getline(membership, controllers, ':') &&
         std::getline(membership, path)) {
    if (!controllers.empty() && (',' + controllers + ',').find(',' + controller + ',') == std::string::npos)
      continue;
    const std::string root = controllers.empty() ? groups.mount : groups.mount + '/' + controller;
    if (!path.ends_with('/')) path += '/';
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      if (const std::uint64_t limit = limit_of(root + path.substr(0, end), controllers.empty() ? 2 : 1))
        least = std::min(least.value_or(limit), limit);
    }
  }
  return least;
}

// An unlimited group says "max" in version 2, and -1 or a huge number in version 1.

std::uint64_t cores_of(const std::string& folder, int version) {
  long long quota = 0;
  long long period = 0;
  if (version == 2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<std::uint64_t>(std::max(quota / period, 1LL)) : 0;
}

std::uint64_t memory_of(const std::string& folder, int version) {
  std::uint64_t limit = 0;
  std::ifstream(folder + (version == 2 ? "/memory.max" : "/memory.limit_in_bytes")) >> limit;
  return limit;
}

}  // namespace

std::optional<std::uint64_t> ControlGroups::cores() const { return tightest(*this, "cpu", cores_of); }

std::optional<std::uint64_t> ControlGroups::memory_bytes() const {
  return tightest(*this, "memory", memory_of);
}

}  // namespace inlay::detail::platform
