#include "src/platform/process.hpp"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "src/platform/control_groups.hpp"
#include "src/platform/pages.hpp"

namespace inlay::detail {
namespace {

constexpr std::uint64_t unlimited = ~std::uint64_t{0};

std::uint64_t limit_of(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? limit.rlim_cur : unlimited;
}

}  // namespace

std::uint64_t process_memory_limit() {
  const long pages = ::sysconf(_SC_PHYS_PAGES);
  const std::uint64_t physical =
      pages > 0 ? static_cast<std::uint64_t>(pages) * platform::page_size() : unlimited;
  return std::min({physical, limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA),
                   platform::ControlGroups().memory_bytes().value_or(unlimited)});
}

std::int64_t process_id() { return ::getpid(); }

int platform::error_terminal_columns() {
  constexpr int usual = 80;
  if (::isatty(STDERR_FILENO) == 0) return 0;
  winsize window{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : usual;
}

}  // namespace inlay::detail
