#pragma once

#include <memory>

namespace inlay::detail {

/// If `data` points into a mapped file, lets the system drop that file's pages; they come back when read.
/// The library defines it in src/; in the header-only form it does nothing.
void release_pages(const std::shared_ptr<const void>& data);

}  // namespace inlay::detail
