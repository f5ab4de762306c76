#pragma once

#include <cstdint>
#include <memory>

// What standard C++ cannot say or do. src/platform defines these; the header-only form has stand-ins.

namespace inlay::detail {

/// The memory that this process may use.
std::uint64_t process_memory_limit();

/// Changes in a forked child, which has lost its parent's threads.
std::int64_t process_id();

/// If `data` points into a mapped file, lets the system drop that file's pages; they come back when read.
void release_pages(const std::shared_ptr<const void>& data);

}  // namespace inlay::detail
