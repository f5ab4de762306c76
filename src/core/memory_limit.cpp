#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <inlay/runtime/platform.hpp>

namespace inlay::detail {
namespace {

constexpr std::uint64_t unlimited = ~std::uint64_t{0};

/// The number in a control group's file; "max", or no such file, is no limit.
std::uint64_t limit_in(const char* path) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return unlimited;
  char line[32] = {};
  const std::uint64_t limit =
      std::fgets(line, sizeof line, file) != nullptr ? std::strtoull(line, nullptr, 10) : 0;
  std::fclose(file);
  return limit != 0 ? limit : unlimited;
}

std::uint64_t limit_of(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : unlimited;
}

}  // namespace

std::uint64_t process_memory_limit() {
  const long pages = ::sysconf(_SC_PHYS_PAGES);
  const std::uint64_t physical =
      pages > 0 ? static_cast<std::uint64_t>(pages) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE))
                : unlimited;
  return std::min({physical, limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA),
                   limit_in("/sys/fs/cgroup/memory.max"),
                   limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes")});
}

std::int64_t process_id() { return getpid(); }

}  // namespace inlay::detail
