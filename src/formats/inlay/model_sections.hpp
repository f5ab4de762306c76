#pragma once

#include <inlay/detail/load/services.hpp>
#include <inlay/ops/custom.hpp>

#include "src/formats/inlay/section_io.hpp"

// The sections that hold a model as it was imported. Every later release must read them.

namespace inlay::detail::store {

/// All of a model but its graphs.
struct About {
  /// One signature. A model without any has one method with no name.
  struct Method {
    std::string signature;
    TextPairs metadata;
    /// Why it could not be imported; empty if it has a graph.
    std::string refusal;
    /// Set if no name chooses it. A TFLite model that is loaded without one calls its ports by other names.
    bool only_default = false;
  };

  /// Takes the imported signature for the default, and has no metadata for the others.
  static About of(const std::string& name, const ImportedModel& imported);

  /// The default if `signature` is empty.
  Result<std::size_t> find_method(std::string_view signature) const;
  /// With an empty graph.
  ImportedModel describe(std::size_t method) const;

  std::string name;
  std::string format;
  std::vector<Method> methods;
  std::size_t default_method = 0;
  NamedBlobs extra_files;
  /// In a cache entry: the token or the hash of the model.
  std::string cache_name;
};

Result<Pieces> write_about(const About& about);
Result<About> read_about(std::span<const Section> sections);

struct Portable {
  About about;
  Pieces section;
};

/// Imports each of the source's signatures, whichever it was opened with.
/// `loaded` is the signature that `source.import` gives, the only one whose inputs may have been resized.
Result<Portable> write_portable(const ModelSource& source, const std::string& loaded);

Result<ImportedModel> import_sections(std::span<const Section> sections, std::string_view signature,
                                      const CustomOperators& operators);

}  // namespace inlay::detail::store
