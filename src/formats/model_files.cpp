#include <cstring>
#include <map>
#include <mutex>

#include <inlay/detail/load/services.hpp>
#include <inlay/detail/tensor/tensor.hpp>

#include "src/formats/common/importers.hpp"
#include "src/formats/common/model_file.hpp"
#include "src/formats/common/siblings.hpp"
#include "src/formats/inlay/model_sections.hpp"
#include "src/formats/mistaken_files.hpp"
#include "src/platform/mapped_file.hpp"
#include "src/platform/paths.hpp"

namespace inlay::detail {
namespace {

using Shapes = decltype(Options::shapes);

/// A model's own file and its external data, each opened once: the model may be imported again long after
/// they have been replaced or deleted, or the working directory has changed.
class ModelFiles {
 public:
  explicit ModelFiles(const Options& options)
      : maps_(options.map_files),
        may_halve_(may_halve(options)),
        memory_limit_(options.memory_limit_bytes),
        operators_(options.operators) {}

  Status open(const std::string& path) {
    INLAY_ASSIGN(main_, ModelFile::open(path, [&](std::uint64_t size) { return choose(size); }));
    path_ = platform::absolute_path(path);
    return {};
  }
  Status open(const FileDescriptor& file) {
    INLAY_ASSIGN(main_, ModelFile::open(file, [&](std::uint64_t size) { return choose(size); }));
    return {};
  }
  Status open(std::span<const std::byte> bytes, const Allocator& allocator) {
    // A prepared file holds its weights twice.
    INLAY_TRY(check_read(bytes.size() / (store::is_container(*ModelFile::of({bytes})) ? 2 : 1)));
    INLAY_ASSIGN(const std::shared_ptr<void> copy, allocator.allocate_shared(bytes.size()));
    if (!bytes.empty()) std::memcpy(copy.get(), bytes.data(), bytes.size());
    main_ = ModelFile::of({{static_cast<const std::byte*>(copy.get()), bytes.size()}, copy});
    return {};
  }

  const std::shared_ptr<ModelFile>& main() const { return main_; }
  bool has_folder() const { return !path_.empty(); }

  Result<std::shared_ptr<ModelFile>> external(const std::string& location) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = external_.find(location); known != external_.end()) return known->second;
    INLAY_ASSIGN(const std::string path, locate_external_file(path_, location));
    INLAY_ASSIGN(const auto file, ModelFile::open(path, [&](std::uint64_t size) { return choose(size); }));
    return external_[location] = file;
  }

  Result<std::set<std::string>> locations() {
    if (store::is_container(*main_)) return std::set<std::string>();
    INLAY_ASSIGN(const SharedBytes bytes, read_main());
    return weight_locations(bytes);
  }

  Result<ImportedModel> import(const std::string& signature, const Shapes& shapes,
                               const std::vector<std::string>& replaced = {}) {
    Result<ImportedModel> imported = import_by_content(signature, shapes, replaced);
    // Weights that had to be copied out of a mapped file should not count twice.
    if (maps_ && !main_->reads_copies()) release_pages(main_->read()->owner);
    return imported;
  }

 private:
  static constexpr std::uint64_t most_kept_bytes = std::uint64_t{8} << 20;
  /// Some exporters write a file for each tensor.
  static constexpr int most_descriptors = 32;

  static bool may_halve(const Options& options) {
    return options.precision != Precision::fp32 ||
           std::any_of(options.settings.begin(), options.settings.end(),
                       [](const auto& entry) { return entry.first.ends_with(".precision"); });
  }

  ModelFile::Keep choose(std::uint64_t size) {
    if (maps_) return ModelFile::Keep::mapping;
    if (size > most_kept_bytes - kept_bytes_)
      return ++descriptors_ <= most_descriptors ? ModelFile::Keep::descriptor : ModelFile::Keep::path;
    kept_bytes_ += size;
    return ModelFile::Keep::bytes;
  }

  static std::uint64_t cost_of(const ModelFile& file) { return file.reads_copies() ? file.size() : 0; }

  Status check_read(std::uint64_t bytes) const {
    // Asking the system for its limit would be a tenth of a small model's load.
    if (bytes <= most_kept_bytes) return {};
    const std::uint64_t limit = memory_limit_ != 0 ? memory_limit_ : process_memory_limit();
    // Half precision needs half of what the file holds.
    if (bytes - most_kept_bytes <= limit / 16 * (may_halve_ ? 34 : 17)) return {};
    return fail(ErrorCode::limit_exceeded, "the model needs at least ", bytes,
                " bytes of memory to be read, which passes the limit (limits.memory_bytes)");
  }

  Result<SharedBytes> read_main() const {
    INLAY_TRY(check_read(cost_of(*main_)));
    return main_->read();
  }

  /// Before any of them is read. A file that is missing is left for the importer to name.
  Status check_external_sizes(const SharedBytes& model) {
    std::uint64_t bytes = cost_of(*main_);
    for (const std::string& location : weight_locations(model)) {
      const auto file = external(location);
      if (!file) break;
      bytes += cost_of(**file);
    }
    return check_read(bytes);
  }

  Result<SharedBytes> read_external(const std::string& location) {
    INLAY_ASSIGN(const auto file, external(location));
    INLAY_TRY(check_read(cost_of(*file)));
    INLAY_ASSIGN(const SharedBytes bytes, file->read());
    if (const std::string_view kind = failed_download(bytes.bytes); !kind.empty())
      return fail(ErrorCode::invalid_model, "the external data file '", location, "' is ", kind);
    return lend_mapping(bytes);
  }

  Result<ImportedModel> import_by_content(const std::string& signature, const Shapes& shapes,
                                          const std::vector<std::string>& replaced) {
    if (store::is_container(*main_)) {
      INLAY_ASSIGN(const std::vector<store::Section> sections, store::read_sections(main_));
      if (const store::Section* portable = store::find_section(sections, store::SectionKind::portable))
        INLAY_TRY(check_read(main_->reads_copies() ? portable->header.size : 0));
      return store::import_sections(sections, signature, operators_);
    }
    ImportRequest request{
        .signature = signature, .operators = operators_, .shapes = shapes, .replaced = replaced};
    INLAY_ASSIGN(request.file, read_main());
    const std::span<const std::byte> bytes = request.file.bytes;
    if (bytes.size() >= 8 && std::memcmp(&bytes[4], "TFL3", 4) == 0) return import_tflite(request);
    if (const std::string_view kind = mistaken_for_model(bytes); !kind.empty())
      return fail(ErrorCode::invalid_model, "this is not an ONNX or TFLite model: it is ", kind);
    if (!signature.empty())
      return fail(ErrorCode::invalid_option, "option 'signature' is for TFLite models, and this is not one");
    bool is_checked = false;
    if (has_folder()) {
      request.open_external = [&](const std::string& location) -> Result<SharedBytes> {
        if (!std::exchange(is_checked, true)) INLAY_TRY(check_external_sizes(request.file));
        return read_external(location);
      };
    }
    return import_onnx(request);
  }

  bool maps_;
  bool may_halve_;
  std::uint64_t memory_limit_;  ///< As the options give it.
  CustomOperators operators_;
  /// Empty unless the model was opened by path.
  std::string path_;
  std::shared_ptr<ModelFile> main_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<ModelFile>> external_;
  std::uint64_t kept_bytes_ = 0;
  int descriptors_ = 0;
};

ModelSource source_of(std::string name, const std::shared_ptr<ModelFiles>& files, const Options& options) {
  ModelSource source{std::move(name),
                     [files, signature = options.signature, shapes = options.shapes] {
                       return files->import(signature, shapes);
                     },
                     [files](const std::string& signature, const Shapes& shapes) {
                       return files->import(signature, shapes);
                     },
                     files->main()};
  source.siblings = make_sibling_weights();
  // A `.inlay` file holds a graph into which the defaults have been folded.
  if (!store::is_container(*files->main()))
    source.import_replacing = [files](const std::vector<std::string>& names) {
      return files->import({}, {}, names);
    };
  source.external_locations = [files] { return files->locations(); };
  if (files->has_folder())
    source.open_external = [files](const std::string& location) { return files->external(location); };
  return source;
}

}  // namespace

Result<ModelSource> open_model(const std::string& path, const Options& options) {
  if (!is_path(path)) {
    return fail(ErrorCode::invalid_argument, "a string of ", path.size(),
                " bytes was given that is no path; to load a model's contents, pass "
                "std::as_bytes(std::span(contents))");
  }
  const auto files = std::make_shared<ModelFiles>(options);
  INLAY_TRY(files->open(path));
  return source_of(std::string(name_from_path(path)), files, options);
}

Result<ModelSource> open_model(const FileDescriptor& file, const Options& options) {
  const auto files = std::make_shared<ModelFiles>(options);
  INLAY_TRY(files->open(file));
  return source_of("model", files, options);
}

Result<ModelSource> open_model(std::span<const std::byte> bytes, const Options& options) {
  const auto files = std::make_shared<ModelFiles>(options);
  INLAY_TRY(files->open(bytes, options.allocators.weights));
  return source_of("model", files, options);
}

}  // namespace inlay::detail
