#include "src/platform/pages.hpp"

#include <sys/mman.h>

namespace inlay::detail::platform {

// After MADV_DONTNEED or MADV_FREE, the pages would still count against the process.
void drop_pages(std::span<std::byte> pages) { ::madvise(pages.data(), pages.size(), MADV_FREE_REUSABLE); }

void prefer_large_pages(std::span<std::byte> /*pages*/, bool /*large*/) {}

void populate_pages(std::span<std::byte> pages, bool writes) {
  if (!writes) ::madvise(pages.data(), pages.size(), MADV_WILLNEED);
}

}  // namespace inlay::detail::platform
