#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

// What standard C++ cannot say or do. src/platform defines these; the header-only form has stand-ins.

namespace inlay::detail {

/// The memory that this process may use.
std::uint64_t process_memory_limit();

/// Changes when the process has lost its other threads: in a forked child, or as Windows ends it.
std::int64_t process_id();

/// What follows the last separator.
std::string_view file_name_of(std::string_view path);

/// If `data` points into a mapped file, lets the system drop that file's pages; they come back when read.
void release_pages(const std::shared_ptr<const void>& data);

}  // namespace inlay::detail
