#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace inlay::detail::cpu {

// How many threads of this process can run at once, by its affinity mask and its container's quota.
std::size_t usable_cores();

// The tightest CPU quota, in whole cores, on the control groups that `membership_file` (in the format of
// /proc/self/cgroup) names under `mount`, or on their ancestors. Reads versions 1 and 2.
std::optional<std::size_t> cgroup_quota(const std::string& membership_file, const std::string& mount);

}  // namespace inlay::detail::cpu
