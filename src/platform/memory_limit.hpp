#pragma once

#include <cstdint>
#include <string>

namespace inlay::detail {

/// The tightest limit of the control groups that the membership file names, and of their parents.
std::uint64_t cgroup_memory_limit(const std::string& membership_file, const std::string& mount);

}  // namespace inlay::detail
