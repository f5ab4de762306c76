#pragma once

#include <cstddef>

#include "src/platform/file.hpp"

namespace inlay::detail::platform {

/// Maps the start of a file for reading.
Result<void*> map_file_pages(const File& file, std::size_t bytes);
void unmap_file_pages(void* start, std::size_t bytes);
/// They stop counting against the process, and come back when they are read.
void release_file_pages(void* start, std::size_t bytes);

}  // namespace inlay::detail::platform
