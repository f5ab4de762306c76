#include "kernels/cpu/common/usable_cores.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace inlay::detail::cpu {
namespace {

std::size_t affinity_cores() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
#endif
  return std::thread::hardware_concurrency();
}

// An unlimited group says "max" (version 2) or -1 (version 1).
std::optional<std::size_t> quota_of_group(const std::string& folder) {
  long long quota = 0;
  long long period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  // Rounded down: a throttled thread would hold up all the others.
  return static_cast<std::size_t>(std::max(quota / period, 1LL));
}

}  // namespace

std::optional<std::size_t> cgroup_quota(const std::string& membership_file, const std::string& mount) {
  std::optional<std::size_t> tightest;
  std::ifstream membership(membership_file);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(membership, id, ':') && std::getline(membership, controllers, ':') &&
         std::getline(membership, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = controllers.empty() ? mount : mount + "/cpu";
    path += '/';
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      const auto quota = quota_of_group(root + path.substr(0, end));
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
    }
  }
  return tightest;
}

std::size_t usable_cores() {
  const std::size_t cores = std::max<std::size_t>(affinity_cores(), 1);
  return std::min(cores, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
}

}  // namespace inlay::detail::cpu
