#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "src/platform/control_groups.hpp"
#include "src/platform/process.hpp"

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
      pages > 0 ? static_cast<std::uint64_t>(pages) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE))
                : unlimited;
  return std::min({physical, limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA),
                   platform::ControlGroups().memory_bytes().value_or(unlimited)});
}

std::int64_t process_id() { return ::getpid(); }

std::size_t platform::usable_cores() {
  cpu_set_t allowed;
  const std::size_t listed = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                 ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                                 : std::thread::hardware_concurrency();
  return std::clamp<std::uint64_t>(listed, 1, ControlGroups().cores().value_or(unlimited));
}

// getrusage() will not do for the peak, since its figure starts from the parent's.
platform::ResidentMemory platform::resident_memory() {
  ResidentMemory memory;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> memory.peak;
    if (word == "VmRSS:") status >> memory.now;
  }
  return {memory.now * 1024, memory.peak * 1024};
}

int platform::error_terminal_columns() {
  constexpr int usual = 80;
  if (::isatty(STDERR_FILENO) == 0) return 0;
  winsize window{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : usual;
}

}  // namespace inlay::detail
