#pragma once

#include <inlay/detail/load/services.hpp>

#include "src/cache/attempt.hpp"
#include "src/cache/cache.hpp"
#include "src/formats/inlay/model_sections.hpp"

namespace inlay::detail::store {

/// Offers one load its cache entry, then the prepared sections of its `.inlay` file, and records what it
/// prepares if neither fits.
class ModelArchive final : public Archive {
 public:
  /// `source` and `options` outlive it. Without a cache it records only if `saving`.
  ModelArchive(const ModelSource& source, const Options& options, std::shared_ptr<Cache> cache, bool saving);

  std::optional<ImportedModel> recall() override;
  void reject(const Error& why) override;
  void record(ImportedModel& rewritten) override;
  Packs* packs() override { return attempt_.get(); }
  void commit(ModelInfo& info) override;

  /// For saving, once the model has been prepared and its targets destroyed.
  Result<Snapshot> snapshot();

 private:
  enum class Origin : std::uint8_t { nothing, entry, section, source };

  /// The model's own for an empty location, which is null for a graph built in code.
  Result<std::shared_ptr<ModelFile>> file_at(const std::string& location) const;
  Result<std::string> describe_file(const std::string& location) const;
  Result<std::string> identify_file() const;
  Result<std::string> identify_graph() const;
  Result<std::string> identify_model() const;
  Result<ImportedModel> recall_entry();
  Result<ImportedModel> recall_section(std::size_t index);
  Status check_files(const TextPairs& files) const;
  ImportedModel follow(Snapshot snapshot, const About& about, std::size_t method, const Section& section);
  Status write_entry();
  void note(std::string_view what, const Status& failure);

  const ModelSource& source_;
  const Options& options_;
  std::uint64_t options_hash_;
  std::shared_ptr<Cache> cache_;
  bool saving_;
  /// The model's name in the cache; empty if it could not be worked out.
  std::string model_;
  Digest key_;
  Cache::Mark mark_;
  /// Those of the model's own file.
  std::vector<Section> sections_;
  std::size_t next_section_ = 0;
  /// Whether the last one held code that may not be run.
  bool rebuilds_code_ = false;

  Origin origin_ = Origin::nothing;
  std::unique_ptr<Attempt> attempt_;
  About about_;
  /// The file that the attempt follows.
  std::shared_ptr<const void> mapping_;
  std::vector<std::string> reasons_;
};

/// The name of an entry.
Digest entry_key(const std::string& model, const Options& options);
std::string token_name(const CacheToken& token);

}  // namespace inlay::detail::store
