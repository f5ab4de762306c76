#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <inlay/partition/program.hpp>
#include <inlay/runtime/model.hpp>
#include <inlay/runtime/platform.hpp>
#include <inlay/runtime/program_run.hpp>

namespace inlay::detail {

/// A model's graph, rewritten and prepared on its own engines.
struct Compilation {
  std::unique_ptr<Engines> engines;
  PreparedProgram prepared;
  /// The device that most steps run on, or the host.
  Space main_space = host_space;

  const Graph& graph() const { return prepared.program->graph; }
};

/// A runner's streams, arenas and plans for one compilation.
struct Execution {
  static Result<std::unique_ptr<Execution>> create(const Compilation& compilation);
  /// See Stream::rehearse.
  void rehearse() const {
    for (const auto& stream : context.streams) {
      if (stream) stream->rehearse();
    }
  }

  const Compilation& compilation;
  RunContext context;
  /// After the context, so that steps are destroyed before their streams.
  std::unique_ptr<ProgramRun> program;
};

/// A model from its source to its compilations, with the executions that no runner holds.
class PreparedModel {
 public:
  /// Fills `info`, all but its id and name. `options` and `info` outlive the result.
  static Result<std::shared_ptr<PreparedModel>> create(ModelSource source, const Options& options,
                                                       std::vector<std::shared_ptr<Backend>> backends,
                                                       ModelInfo& info);
  PreparedModel(const Options& options, ModelInfo& info) : options_(options), info_(info) {}

  const Compilation& compilation() const { return *compilation_; }
  /// Whether input dimensions that share a name are equal in these shapes, as the rewrites assumed.
  bool names_agree(FunctionRef<const Shape&(std::size_t input)> shape_of) const;
  /// For inputs that break an assumption of the rewrites: prepared without any, on first use.
  Result<const Compilation*> cautious_compilation();

  /// Writes a `.inlay` file. For the prepared sections, a twin of the model is prepared.
  Status save(const std::string& path, const SaveOptions& options) const;

  /// An execution with warm plans if one is idle, or else a new one.
  Result<std::unique_ptr<Execution>> borrow_execution();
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
  Result<ImportedModel> import_rewritten(bool optimistic) const;
  /// These set `culprit` to the engine whose failure another attempt could go around.
  Status try_to_prepare(ImportedModel imported, Packs* packs, int& culprit);
  Result<std::unique_ptr<Compilation>> compile(Graph graph, Packs* packs, int& culprit) const;
  Status rehearse(ProgramRun& declared) const;
  Result<const Plan*> plan_at_load(Execution& execution) const;
  void find_named_axes();

  const Options& options_;
  ModelInfo& info_;
  std::uint64_t memory_limit_ =
      options_.memory_limit_bytes != 0 ? options_.memory_limit_bytes : process_memory_limit();
  ModelSource source_;
  std::vector<std::shared_ptr<Backend>> backends_;
  /// By position in `backends_`: why it was given up.
  std::vector<Status> abandoned_;
  std::vector<NamedAxis> named_axes_;
  std::unique_ptr<Compilation> compilation_;
  std::mutex mutex_;
  std::unique_ptr<Compilation> cautious_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

}  // namespace inlay::detail
