#pragma once

#include <cstdint>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// How far ahead a loop that is bound by memory asks for its data.
inline constexpr size_t prefetch_bytes = 4096;

// The address may lie outside the array, so it is never formed as a pointer into it.
[[gnu::always_inline]] inline void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

[[gnu::always_inline]] inline void prefetch(const void* base, ptrdiff_t offset) {
  prefetch(reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset));
}

}  // namespace inlay::detail::cpu
