#pragma once

#include <string>

#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// "cannot read 'PATH'", with the cause that an errno gives.
Status cannot_read(const std::string& path, int error);

/// Maps a regular file for reading. The error names the path and the cause.
Result<SharedBytes> map_file(const std::string& path);
/// The same for an open file, which errors call `path`. It may be closed afterwards.
Result<SharedBytes> map_descriptor(int descriptor, const std::string& path);

/// The same bytes, for a user of a file that stays mapped: its pages are released when that user is done.
SharedBytes lend_mapping(const SharedBytes& file);

/// The same bytes, with an owner on which release_pages has no effect.
SharedBytes keep_resident(SharedBytes part);

/// Maps in at once the pages of a part of a file that is about to be read whole, which is faster than a fault
/// for every few.
void will_read(const SharedBytes& part);

}  // namespace inlay::detail
