#include "src/platform/process.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "src/platform/windows/win32.hpp"

// It builds on <windows.h>.
#include <psapi.h>

namespace inlay::detail {
namespace {

/// About the job that the process belongs to, such as a container; all zeros if there is none.
template <class Facts>
Facts job_facts(JOBOBJECTINFOCLASS which) {
  Facts facts{};
  return ::QueryInformationJobObject(nullptr, which, &facts, sizeof facts, nullptr) != FALSE ? facts
                                                                                             : Facts{};
}

}  // namespace

std::uint64_t process_memory_limit() {
  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  std::uint64_t limit = ::GlobalMemoryStatusEx(&memory) != FALSE ? memory.ullTotalPhys : ~std::uint64_t{0};
  const auto job = job_facts<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  if ((flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0)
    limit = std::min<std::uint64_t>(limit, job.ProcessMemoryLimit);
  if ((flags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) limit = std::min<std::uint64_t>(limit, job.JobMemoryLimit);
  return limit;
}

// Windows ends a process's other threads before it destroys the static objects of its DLLs. Those must then
// neither wait for a thread nor take a lock that it may have held.
std::int64_t process_id() {
  static const auto is_ending = platform::find_in_ntdll<BOOLEAN NTAPI()>("RtlDllShutdownInProgress");
  return is_ending != nullptr && is_ending() != FALSE ? -1 : std::int64_t{::GetCurrentProcessId()};
}

namespace platform {

std::size_t usable_cores() {
  const std::size_t all = std::thread::hardware_concurrency();
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present);
  std::size_t cores = allowed != 0 ? static_cast<std::size_t>(std::popcount(allowed)) : all;
  const auto job = job_facts<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  constexpr std::size_t whole_machine = 10'000;
  if ((job.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) != 0)
    cores = std::min(
        cores, std::size_t{::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)} * job.CpuRate / whole_machine);
  return std::max<std::size_t>(cores, 1);
}

// The system moves busy threads to the big cores by itself.
std::vector<int> big_cores_for(std::size_t /*threads*/) { return {}; }
void keep_thread_to(std::span<const int> /*cores*/) {}

ResidentMemory resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  if (::K32GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters) == FALSE) return {};
  return {counters.WorkingSetSize, counters.PeakWorkingSetSize};
}

int error_terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  return ::GetConsoleScreenBufferInfo(::GetStdHandle(STD_ERROR_HANDLE), &screen) != FALSE ? screen.dwSize.X
                                                                                          : 0;
}

}  // namespace platform
}  // namespace inlay::detail
