#pragma once

#include <memory>

#include <inlay/detail/backend/device.hpp>

namespace inlay::detail {

/// Maps a whole dma-buf into the host's memory; the result holds a descriptor of its own.
/// The library defines it in src/; in the header-only form it fails.
Result<std::unique_ptr<ImportedMemory>> map_dma_buf(int descriptor, bool writes);

}  // namespace inlay::detail
