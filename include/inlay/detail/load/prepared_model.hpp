#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include <inlay/detail/api/model.hpp>
#include <inlay/detail/binding/randomness.hpp>
#include <inlay/detail/exec/execution.hpp>
#include <inlay/detail/load/services.hpp>

namespace inlay::detail {

/// A model from its source to its compilations, with the executions that no runner holds.
class PreparedModel {
 public:
  /// Fills `info`, all but its id and name. `options` and `info` outlive the result.
  static Result<std::shared_ptr<PreparedModel>> create(ModelSource source, const Options& options,
                                                       std::vector<std::shared_ptr<Backend>> backends,
                                                       ModelInfo& info);
  PreparedModel(const Options& options, ModelInfo& info) : options_(options), info_(info) {}

  const ModelSource& source() const { return source_; }
  const Compilation& compilation() const { return *compilation_; }
  /// Whether input dimensions that share a name are equal in these shapes, as the rewrites assumed.
  bool names_agree(FunctionRef<const Shape&(std::size_t input)> shape_of) const;
  /// The compilation for a detour, which is prepared on first use. `why` is what its avoided engines did.
  Result<const Compilation*> compilation_for(const Detour& detour, const Status& why);
  /// For Detour::replaced.
  const std::vector<std::size_t>* replacing(const std::vector<std::size_t>& defaults);
  RandomDraws& random_draws() { return random_draws_; }

  /// Writes a `.inlay` file. For the prepared sections, a twin of the model is prepared.
  Status save(const std::string& path, const SaveOptions& options) const;

  /// An execution with warm plans if one is idle, or else a new one.
  Result<std::unique_ptr<Execution>> borrow_execution(const Compilation& compilation);
  void return_execution(std::unique_ptr<Execution> execution);

 private:
  /// An axis of an input that must equal an axis of an earlier one.
  struct NamedAxis {
    std::size_t input;
    int axis;
    std::size_t first_input;
    int first_axis;
  };

  /// `archive` may be null.
  Status prepare(Archive* archive);
  Result<ImportedModel> import_rewritten(const Detour& detour) const;
  Result<ImportedModel> import_replacing(const std::vector<std::size_t>& defaults) const;
  /// Calls `attempt` with ever wider detours, until it succeeds or its fault leaves no way around.
  Status with_detours(Detour detour, FunctionRef<Status(const Detour&, PlanFault&)> attempt);
  void note_avoided(const Detour& detour, const Status& why);
  Status try_to_prepare(ImportedModel imported, const Detour& detour, Packs* packs, PlanFault& fault);
  Status check_memory_ahead(const ImportedModel& rewritten, const Detour& detour);
  Result<std::unique_ptr<Compilation>> compile(Graph graph, const Detour& detour, Packs* packs,
                                               PlanFault& fault) const;
  Status warm_up_at_load(Execution& execution, bool is_planned, PlanFault& fault) const;
  Status rehearse(ProgramRun& declared, PlanFault& fault) const;
  Result<const Plan*> plan_at_load(Execution& execution) const;
  void find_named_axes();

  const Options& options_;
  ModelInfo& info_;
  std::uint64_t memory_limit_ = memory_limit_of(options_);
  ModelSource source_;
  std::vector<std::shared_ptr<Backend>> backends_;
  /// By position in `backends_`: why a detour avoids it.
  std::vector<Status> avoided_for_;
  std::vector<NamedAxis> named_axes_;
  RandomDraws random_draws_;
  std::unique_ptr<Compilation> compilation_;
  std::mutex mutex_;
  std::set<std::vector<std::size_t>> replaced_sets_;
  std::vector<std::unique_ptr<Compilation>> detours_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

}  // namespace inlay::detail
