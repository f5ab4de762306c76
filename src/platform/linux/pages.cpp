#include "src/platform/pages.hpp"

#include <sys/mman.h>

namespace inlay::detail::platform {

void drop_pages(std::span<std::byte> pages) { ::madvise(pages.data(), pages.size(), MADV_DONTNEED); }

void prefer_large_pages(std::span<std::byte> pages, bool large) {
  ::madvise(pages.data(), pages.size(), large ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void populate_pages(std::span<std::byte> pages, bool writes) {
  // MADV_POPULATE_READ and MADV_POPULATE_WRITE, which the C library may be too old to name.
  constexpr int for_reading = 22;
  constexpr int for_writing = 23;
  ::madvise(pages.data(), pages.size(), writes ? for_writing : for_reading);
}

}  // namespace inlay::detail::platform
