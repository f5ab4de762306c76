#include "src/platform/memory_limit.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <inlay/detail/load/services.hpp>

namespace inlay::detail {
namespace {

constexpr std::uint64_t unlimited = ~std::uint64_t{0};

/// The number in a control group's file; "max", or no such file, is no limit.
std::uint64_t limit_in(const std::string& path) {
  std::uint64_t limit = 0;
  std::ifstream(path) >> limit;
  return limit != 0 ? limit : unlimited;
}

std::uint64_t limit_of(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : unlimited;
}

}  // namespace

std::uint64_t cgroup_memory_limit(const std::string& membership_file, const std::string& mount) {
  std::uint64_t tightest = unlimited;
  std::ifstream membership(membership_file);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(membership, id, ':') && std::getline(membership, controllers, ':') &&
         std::getline(membership, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",memory,") == std::string::npos) continue;
    const std::string root = controllers.empty() ? mount : mount + "/memory";
    const char* const file = controllers.empty() ? "/memory.max" : "/memory.limit_in_bytes";
    if (!path.ends_with('/')) path += '/';
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1))
      tightest = std::min(tightest, limit_in(root + path.substr(0, end) + file));
  }
  return tightest;
}

std::uint64_t process_memory_limit() {
  const long pages = ::sysconf(_SC_PHYS_PAGES);
  const std::uint64_t physical =
      pages > 0 ? static_cast<std::uint64_t>(pages) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE))
                : unlimited;
  return std::min({physical, limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA),
                   cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup")});
}

std::int64_t process_id() { return getpid(); }

}  // namespace inlay::detail
