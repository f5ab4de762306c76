#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <inlay/detail/support/process.hpp>

namespace inlay::detail::platform {

/// How many threads can run at once at full speed: the big cores in the calling thread's affinity, within the
/// control groups' quota.
std::size_t usable_cores();

/// The big cores, if there are little ones to keep off and the big ones are enough. Otherwise none.
std::vector<int> big_cores_for(std::size_t threads);
/// Sets the calling thread's affinity, without allocating. It does nothing if there are no cores.
void keep_thread_to(std::span<const int> cores);

/// In bytes; 0 where the system does not say.
struct ResidentMemory {
  std::uint64_t now = 0;
  std::uint64_t peak = 0;
};
ResidentMemory resident_memory();

/// The width of the terminal that standard error goes to; 0 if it goes elsewhere.
int error_terminal_columns();

}  // namespace inlay::detail::platform
