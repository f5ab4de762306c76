#pragma once

#include <memory>
#include <string>

#include <inlay/detail/api/options.hpp>

#include "src/formats/inlay/container.hpp"

namespace inlay::detail::store {

/// Where entries are kept: a folder, or one open file that holds a single entry. Errors are reasons for a
/// miss, in words for the user. Any thread may call it.
class Cache {
 public:
  /// Tells an entry from any other that may since have taken its place.
  struct Mark {
    std::uint64_t offset = 0;
    Digest digest;  ///< Of the section there.
  };

  /// Null if the options name no cache.
  static std::shared_ptr<Cache> open(const Options& options);
  virtual ~Cache() = default;

  virtual bool is_folder() const = 0;
  /// Its size is checked, and no section's hash. It then counts as just used.
  virtual Result<std::vector<Section>> read(const Digest& key) = 0;
  virtual Status write(const Digest& key, const Pieces& sections) = 0;
  /// Adds a section to the entry, if that is still the marked one.
  virtual Status append(const Digest& key, const Mark& mark, const Pieces& section) = 0;
};

}  // namespace inlay::detail::store
