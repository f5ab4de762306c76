#include <inlay/detail/support/threads.hpp>

#include "src/platform/waiting.hpp"

namespace inlay::detail {

// Closing a library here destroys its static objects, which join its threads.
void keep_code_for(std::thread& /*thread*/) {}

void platform::wait_while(const std::atomic<std::uint32_t>& word, std::uint32_t value) { word.wait(value); }

void platform::wake_all(std::atomic<std::uint32_t>& word) { word.notify_all(); }

}  // namespace inlay::detail
