#pragma once

#include <optional>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/detail/partition/packs.hpp>

namespace inlay::detail {

/// What is stored of one model, in the cache or in its `.inlay` file, as one load sees it. Nothing here fails
/// a load: what goes wrong becomes ModelInfo::cache_reason.
class Archive {
 public:
  virtual ~Archive() = default;

  /// Starts an attempt from the next stored form that may fit, and gives its rewritten graph.
  virtual std::optional<ImportedModel> recall() = 0;
  /// That attempt failed.
  virtual void reject(const Error& why) = 0;
  /// Starts an attempt from a model that has just been rewritten. The graph may be exchanged for an equal
  /// one.
  virtual void record(ImportedModel& rewritten) = 0;
  /// For the attempt that was started last. Null if there is nothing to do.
  virtual Packs* packs() = 0;
  /// That attempt succeeded: writes what is new, and reports in `info`.
  virtual void commit(ModelInfo& info) = 0;
};

}  // namespace inlay::detail
