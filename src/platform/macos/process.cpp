#include "src/platform/process.hpp"

#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <thread>

namespace inlay::detail::platform {

std::size_t usable_cores() {
  int performance_cores = 0;
  std::size_t bytes = sizeof performance_cores;
  if (::sysctlbyname("hw.perflevel0.logicalcpu", &performance_cores, &bytes, nullptr, 0) == 0)
    return static_cast<std::size_t>(std::max(performance_cores, 1));
  return std::max(std::thread::hardware_concurrency(), 1U);
}

// There is no affinity here. The system places a thread by the quality of service that it inherits.
std::vector<int> big_cores_for(std::size_t /*threads*/) { return {}; }
void keep_thread_to(std::span<const int> /*cores*/) {}

ResidentMemory resident_memory() {
  mach_task_basic_info facts{};
  mach_msg_type_number_t words = MACH_TASK_BASIC_INFO_COUNT;
  if (::task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&facts), &words) !=
      KERN_SUCCESS)
    return {};
  return {facts.resident_size, facts.resident_size_max};
}

}  // namespace inlay::detail::platform
