#pragma once

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "tests/memory/fixtures.hpp"

// A sanitizer has its own malloc, and holds freed memory back.
#if (defined(__GLIBC__) || defined(__MINGW32__)) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define INLAY_PLAIN_HEAP 1
#endif
#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#undef INLAY_PLAIN_HEAP
#endif
#endif

#ifdef INLAY_PLAIN_HEAP
namespace inlay::test {

inline std::ptrdiff_t heap_in_use() {
#if defined(__GLIBC__)
  const struct mallinfo2 heap = ::mallinfo2();
  return static_cast<std::ptrdiff_t>(heap.uordblks + heap.hblkhd);
#else
  std::size_t bytes = 0;
  for (_HEAPINFO block{}; ::_heapwalk(&block) == _HEAPOK;)
    bytes += block._useflag == _USEDENTRY ? block._size : 0;
  REQUIRE(bytes > 0);
  return static_cast<std::ptrdiff_t>(bytes);
#endif
}

struct Footprint {
  std::ptrdiff_t descriptors = open_descriptors();
  std::ptrdiff_t threads = thread_count();
  std::ptrdiff_t mappings = mapping_count();
  std::ptrdiff_t heap_bytes = heap_in_use();
};

/// The footprints around `rounds` of `work`, after a few for what the process sets up only once.
template <class Work>
std::pair<Footprint, Footprint> repeat(int rounds, const Work& work) {
  for (int round = 0; round < std::min(rounds, 5); ++round) work();
  const Footprint before;
  for (int round = 0; round < rounds; ++round) work();
  return {before, Footprint()};
}

inline void check_same_handles(const Footprint& before, const Footprint& after) {
  CHECK(after.mappings - before.mappings <= 8);
  CHECK(after.descriptors == before.descriptors);
  CHECK(after.threads <= before.threads + 1);
}

template <class Work>
void check_flat(int rounds, std::ptrdiff_t slack_bytes, const Work& work) {
  const auto [before, after] = repeat(rounds, work);
  CHECK(after.heap_bytes - before.heap_bytes <= slack_bytes);
  check_same_handles(before, after);
}

}  // namespace inlay::test
#endif
