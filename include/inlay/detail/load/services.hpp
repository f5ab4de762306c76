#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <inlay/backend/backend.hpp>
#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/detail/load/archive.hpp>
#include <inlay/detail/support/process.hpp>

// What needs more than standard C++. The library defines these in src/; <inlay/header_only.hpp> has its own.

namespace inlay {
struct FileDescriptor;
}

namespace inlay::detail {

class ModelFile;
class SiblingWeights;

/// A model that can be imported again, so that a loaded one need not keep its unpacked weights.
struct ModelSource {
  std::string name;
  std::function<Result<ImportedModel>()> import;
  /// The same for another of its signatures, with the option `shapes` for that one; empty if it can have
  /// none.
  std::function<Result<ImportedModel>(const std::string& signature, const decltype(Options::shapes)& shapes)>
      import_signature;
  /// The model's own file, if it has one.
  std::shared_ptr<ModelFile> file;
  /// With a file: the locations of external data that it shows without being imported.
  std::function<Result<std::set<std::string>>()> external_locations;
  /// With a folder: a file of external data. Every call gives the one that the first found.
  std::function<Result<std::shared_ptr<ModelFile>>(const std::string& location)> open_external;
  /// Set if all that is known of the model is its cache entry.
  bool only_cached = false;
  /// Set if the model is prepared only to learn what memory it needs, and will not run.
  bool only_measured = false;
  /// With `import_signature`: the same object for all the signatures that are loaded from this source.
  std::shared_ptr<SiblingWeights> siblings;
  /// `import`, with these defaults as further inputs, in this order; empty if the source cannot do that.
  std::function<Result<ImportedModel>(const std::vector<std::string>& defaults)> import_replacing;
};

/// Tells a path from a file's contents, which people pass by mistake.
inline bool is_path(std::string_view path) {
  constexpr std::size_t longest = 4096;
  return path.size() <= longest &&
         std::none_of(path.begin(), path.end(), [](char c) { return static_cast<unsigned char>(c) < '\t'; });
}

inline std::string_view name_from_path(std::string_view path) {
  return is_path(path) ? file_name_of(path) : "model";
}

Result<ModelSource> open_model(const std::string& path, const Options& options);
Result<ModelSource> open_model(std::span<const std::byte> bytes, const Options& options);
Result<ModelSource> open_model(const FileDescriptor& file, const Options& options);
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

inline std::uint64_t memory_limit_of(const Options& options) {
  return options.memory_limit_bytes != 0 ? options.memory_limit_bytes : process_memory_limit();
}

/// The names that steps can have, and `Gemm`. Empty if unknown.
std::vector<std::string> known_operator_names();

}  // namespace inlay::detail
