#include "src/platform/pages.hpp"

#include "src/platform/file_pages.hpp"
#include "src/platform/windows/win32.hpp"

namespace inlay::detail::platform {

std::size_t page_size() {
  static const std::size_t size = [] {
    SYSTEM_INFO facts{};
    ::GetSystemInfo(&facts);
    return facts.dwPageSize;
  }();
  return size;
}

std::span<std::byte> map_pages(std::size_t bytes) {
  void* const start = ::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return {static_cast<std::byte*>(start), start != nullptr ? bytes : 0};
}

void unmap_pages(std::span<std::byte> pages) { ::VirtualFree(pages.data(), 0, MEM_RELEASE); }

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(std::span<std::byte> pages) {
  ::VirtualAlloc(pages.data(), pages.size(), MEM_RESET, PAGE_READWRITE);
  ::VirtualUnlock(pages.data(), pages.size());
}

// They take a privilege here.
void prefer_large_pages(std::span<std::byte> /*pages*/, bool /*large*/) {}

void populate_pages(std::span<std::byte> pages, bool writes) {
  WIN32_MEMORY_RANGE_ENTRY range{pages.data(), pages.size()};
  if (!writes) ::PrefetchVirtualMemory(::GetCurrentProcess(), 1, &range, 0);
}

Result<void*> map_file_pages(const File& file, std::size_t bytes) {
  HANDLE mapping = ::CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return windows_error();
  void* const start = ::MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes);
  const DWORD error = ::GetLastError();
  ::CloseHandle(mapping);
  if (start == nullptr) return windows_error(error);
  return start;
}

void unmap_file_pages(void* start, std::size_t /*bytes*/) { ::UnmapViewOfFile(start); }

void release_file_pages(void* start, std::size_t bytes) { ::VirtualUnlock(start, bytes); }

}  // namespace inlay::detail::platform
