#pragma once

#include <cstddef>
#include <cstdint>

#include <inlay/detail/support/process.hpp>

namespace inlay::detail::platform {

/// How many threads can run at once: the least of the calling thread's affinity and the control groups'
/// quota.
std::size_t usable_cores();

/// In bytes; 0 where the system does not say.
struct ResidentMemory {
  std::uint64_t now = 0;
  std::uint64_t peak = 0;
};
ResidentMemory resident_memory();

/// The width of the terminal that standard error goes to; 0 if it goes elsewhere.
int error_terminal_columns();

}  // namespace inlay::detail::platform
