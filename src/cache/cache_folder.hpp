#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "src/platform/folder.hpp"

namespace inlay::detail::store {

/// A file of Inlay's own in a cache folder. Nothing else there is ever touched.
struct CacheFile {
  enum class Kind : std::uint8_t {
    entry,
    draft,    ///< Being written, or left by a process that died.
    purged,   ///< Moved aside to be deleted.
    tunings,  ///< A back end's, shared by all models.
  };

  std::string name;
  Kind kind;
  std::uint64_t bytes;
  /// In nanoseconds since 1970.
  std::int64_t last_used;
};

/// `id` has 32 hexadecimal digits.
std::string file_name(const std::string& id, CacheFile::Kind kind);

/// With `create`, missing folders are made, for their owner alone.
Result<platform::Folder> open_folder(const std::string& path, bool create);

/// The least recently used comes first.
Result<std::vector<CacheFile>> own_files(const platform::Folder& folder);

/// Deletes what dead writers and purges have left, then the least recently used entries until `needed` more
/// bytes fit under `most`. The entry `replaced` counts as gone.
void make_room(const platform::Folder& folder, std::uint64_t needed, std::uint64_t most,
               const std::string& replaced);

}  // namespace inlay::detail::store
