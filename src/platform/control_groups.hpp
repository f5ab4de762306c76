#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace inlay::detail::platform {

/// The tightest limits of a process's control groups and of their parents, in version 1 or 2.
struct ControlGroups {
  std::string membership_file = "/proc/self/cgroup";
  std::string mount = "/sys/fs/cgroup";

  /// Rounded down: a throttled thread would hold up all the others.
  std::optional<std::uint64_t> cores() const;
  std::optional<std::uint64_t> memory_bytes() const;
};

}  // namespace inlay::detail::platform
