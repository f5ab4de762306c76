#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <inlay/backend/backend.hpp>
#include <inlay/graph/imported_model.hpp>
#include <inlay/runtime/archive.hpp>
#include <inlay/support/pages.hpp>

// What needs more than standard C++. The library defines these in src/; <inlay/header_only.hpp> has its own.

namespace inlay::detail {

/// Maps a file of external data, by its location. Every call gives the file that the first one found.
using OpenExternal = std::function<Result<SharedBytes>(const std::string& location)>;

/// A model that can be imported again, so that a loaded one need not keep its unpacked weights.
struct ModelSource {
  std::string name;
  std::function<Result<ImportedModel>()> import;
  /// The same for another of its signatures; empty if it can have none.
  std::function<Result<ImportedModel>(const std::string& signature)> import_signature;
  /// The model's own bytes, and the way to the files beside them, where it has those.
  SharedBytes file;
  OpenExternal open_external;
  /// Set if the model is prepared only to learn what memory it needs, and will not run.
  bool only_measured = false;
};

Result<ModelSource> open_model(const std::string& path, const Options& options);
Result<ModelSource> open_model(std::span<const std::byte> bytes, const Options& options);
Result<ModelSource> open_model(int descriptor, const Options& options);
/// The model that the cache holds under the token in `options`.
Result<ModelSource> open_cached_model(const Options& options);

/// Null if nothing of the model is stored, and nothing will be. Both arguments outlive the result.
std::unique_ptr<Archive> open_archive(const ModelSource& source, const Options& options);

/// Writes a `.inlay` file. `prepare`, unless empty, prepares the model through the archive that it is given,
/// and destroys its targets.
Status save_model(const ModelSource& source, const Options& options, const std::string& path,
                  const ExtraFiles& extra_files, const std::function<Status(Archive&)>& prepare);

/// Small things to remember in the cache folder, whatever the model. Null if there is no folder.
std::shared_ptr<Store> cache_notes(const Options& options);

/// The built-in back ends other than `reference`, best first as fallbacks.
struct CompiledBackends {
  std::vector<std::shared_ptr<Backend>> all;
  std::vector<std::string> fallbacks;
};
CompiledBackends compiled_backends();

struct Plugin {
  /// Keeps the library loaded.
  std::shared_ptr<Backend> backend;
  /// The same for every path to one library.
  const void* library = nullptr;
};
Result<Plugin> load_plugin(const std::string& path);

/// The memory that this process may use.
std::uint64_t process_memory_limit();

/// Changes in a forked child, which has lost its parent's threads.
std::int64_t process_id();

}  // namespace inlay::detail
