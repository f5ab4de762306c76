#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <inlay/detail/api/model.hpp>
#include <inlay/detail/async/run_gate.hpp>
#include <inlay/detail/load/prepared_model.hpp>
#include <inlay/detail/runtime/lifecycle.hpp>
#include <inlay/detail/support/activity_frame.hpp>

namespace inlay::detail {

/// What a Model points at. It keeps its runtime alive.
class ModelState : public std::enable_shared_from_this<ModelState> {
 public:
  /// `name` is what to call the model until it is open.
  static Result<std::shared_ptr<ModelState>> load(std::shared_ptr<RuntimeState> runtime,
                                                  const Options& options,
                                                  FunctionRef<Result<ModelSource>()> open,
                                                  std::string_view name);
  ~ModelState();

  const ModelInfo& info() const { return info_; }
  const Options& options() const { return options_; }
  const std::shared_ptr<RuntimeState>& runtime() const { return runtime_; }
  /// For an ActivityFrame.
  const ActivitySubject& subject() const { return subject_; }

  /// Keeps an unload waiting, or fails if one has begun.
  Result<RunGate::Pass> enter() const;
  const std::shared_ptr<RunGate>& gate() const { return gate_; }
  /// Only with a pass.
  const std::shared_ptr<PreparedModel>& prepared() const { return prepared_; }
  Status unload();

  /// One run with its frame, pass, events and dump.
  Status run(RunnerState& runner, const RunOptions& options) const;
  /// The same from the initial state, for a caller who holds a pass.
  Result<std::vector<AnyTensor>> run_once(const std::vector<NamedInput>& inputs, const StopSignal& signal);
  /// Tells the observers of a run that never started, and gives back the failure with the model's name.
  Status report_refusal(const Status& failure) const;

  /// The runtime's, unless this model's `async` options differ from its. Made on first use.
  Scheduler& scheduler();

  /// Only before the model is handed out.
  ModelInfo& amended_info() { return info_; }

  /// Adds the model's name to a failure.
  Status named(const Status& failure) const;

 private:
  Status prepare(FunctionRef<Result<ModelSource>()> open, std::vector<std::shared_ptr<Backend>> backends);
  void begin_dump();
  template <class Work>
  Status announced(const RunOptions& options, const Work& work) const;
  Status execute(RunnerState& runner, const StopSignal& signal) const;
  Status execute_dumped(RunnerState& runner, const RunHooks& hooks) const;

  std::shared_ptr<RuntimeState> runtime_;
  Lifecycle lifecycle_;
  Options options_;
  ModelInfo info_;
  ActivitySubject subject_;
  std::shared_ptr<PreparedModel> prepared_;
  /// Shared, since a run's callback holds a pass and not the model.
  std::shared_ptr<RunGate> gate_ = std::make_shared<RunGate>();
  std::mutex unload_mutex_;
  /// Under the runtime's `scheduler_mutex`.
  std::shared_ptr<Scheduler> scheduler_;
  /// Empty if nothing is dumped.
  std::string dump_folder_;
  mutable std::atomic<std::uint64_t> dumped_runs_ = 0;
};

inline Model model_of(std::shared_ptr<ModelState> state) { return Model(std::move(state)); }

/// A graph built in code, as something to load.
inline Result<ModelSource> open_graph(const Graph& graph) {
  INLAY_TRY(validate(graph));
  return ModelSource{"graph", [graph]() -> Result<ImportedModel> { return ImportedModel{graph, "graph"}; }};
}

}  // namespace inlay::detail
