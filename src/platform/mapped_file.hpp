#pragma once

#include <inlay/detail/memory/shared_bytes.hpp>

#include "src/platform/file.hpp"

namespace inlay::detail {

/// Maps a regular file for reading. It may be closed afterwards.
Result<SharedBytes> map_file(const platform::File& file);

/// The same bytes, for a user of a file that stays mapped: its pages are released when that user is done.
SharedBytes lend_mapping(const SharedBytes& file);

/// The same bytes, with an owner on which release_pages has no effect.
SharedBytes keep_resident(SharedBytes part);

/// Maps in at once the pages of a part of a file that is about to be read whole, which is faster than a fault
/// for every few.
void will_read(const SharedBytes& part);

}  // namespace inlay::detail
