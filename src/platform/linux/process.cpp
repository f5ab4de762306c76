#include "src/platform/process.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "src/platform/control_groups.hpp"
#include "src/platform/linux/core_sizes.hpp"

namespace inlay::detail::platform {
namespace {

/// Empty if the system does not say.
std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

const CoreSizes& core_sizes() {
  static const CoreSizes sizes("/sys/devices/system/cpu", static_cast<int>(::sysconf(_SC_NPROCESSORS_CONF)));
  return sizes;
}

}  // namespace

std::size_t usable_cores() {
  const std::vector<int> big = core_sizes().big_among(allowed_cores());
  const std::size_t listed = big.empty() ? std::thread::hardware_concurrency() : big.size();
  return std::clamp<std::uint64_t>(listed, 1, ControlGroups().cores().value_or(~std::uint64_t{0}));
}

std::vector<int> big_cores_for(std::size_t threads) {
  const std::vector<int> allowed = allowed_cores();
  std::vector<int> big = core_sizes().big_among(allowed);
  if (big.size() < threads || big.size() == allowed.size()) big.clear();
  return big;
}

void keep_thread_to(std::span<const int> cores) {
  if (cores.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  ::sched_setaffinity(0, sizeof set, &set);
}

// getrusage() will not do for the peak, since its figure starts from the parent's.
ResidentMemory resident_memory() {
  ResidentMemory memory;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> memory.peak;
    if (word == "VmRSS:") status >> memory.now;
  }
  return {memory.now * 1024, memory.peak * 1024};
}

}  // namespace inlay::detail::platform
