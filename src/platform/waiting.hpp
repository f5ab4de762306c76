#pragma once

#include <atomic>
#include <cstdint>

// As std::atomic's wait and notify_all, with which MinGW's library can miss a wake-up.

namespace inlay::detail::platform {

void wait_while(const std::atomic<std::uint32_t>& word, std::uint32_t value);
void wake_all(std::atomic<std::uint32_t>& word);

}  // namespace inlay::detail::platform
