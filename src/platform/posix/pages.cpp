#include "src/platform/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace inlay::detail::platform {

std::size_t page_size() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::span<std::byte> map_pages(std::size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  return {static_cast<std::byte*>(start), bytes};
}

void unmap_pages(std::span<std::byte> pages) { ::munmap(pages.data(), pages.size()); }

}  // namespace inlay::detail::platform
