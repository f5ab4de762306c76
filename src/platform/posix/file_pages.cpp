#include "src/platform/file_pages.hpp"

#include <sys/mman.h>

namespace inlay::detail::platform {

Result<void*> map_file_pages(const File& file, std::size_t bytes) {
  void* const start = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) return system_error();
  return start;
}

void unmap_file_pages(void* start, std::size_t bytes) { ::munmap(start, bytes); }

void release_file_pages(void* start, std::size_t bytes) { ::madvise(start, bytes, MADV_DONTNEED); }

}  // namespace inlay::detail::platform
