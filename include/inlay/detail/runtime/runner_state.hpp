#pragma once

#include <memory>
#include <vector>

#include <inlay/detail/backend/event_stream.hpp>
#include <inlay/detail/binding/carried_state.hpp>
#include <inlay/detail/runtime/model_state.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

/// A run that the application orders with one back end's own events.
struct EnqueuedRun {
  std::string_view backend;
  const void* events = nullptr;
  std::size_t event_count = 0;
  /// Gives null if the application has put a back end of its own under that id.
  EventStream* (*as_event_stream)(Stream* stream) = nullptr;
  /// Set by a run that succeeds.
  void* completion = nullptr;
};

/// What a Runner points at: it joins bindings, carried state and an execution into runs. It keeps its model
/// alive.
class RunnerState {
 public:
  static Result<std::unique_ptr<RunnerState>> create(std::shared_ptr<ModelState> model);
  RunnerState(std::shared_ptr<ModelState> model, std::unique_ptr<Execution> execution);
  ~RunnerState();

  const ModelState& model() const { return *model_; }
  Bindings& bindings() { return bindings_; }
  CarriedState& carried() { return carried_; }
  Execution& execution() { return *execution_; }

  /// For a runner that has just been created.
  Status share_state_with(RunnerState& sibling);

  Status run(const RunHooks& hooks);
  /// Runner::run, as a queued run.
  static Status enqueue(Runner& runner, EnqueuedRun& request);
  bool is_enqueuing() const { return queued_ != nullptr; }
  /// What the bound shapes are known to need before they are planned.
  Detour first_detour() const;
  static RunnerState& of(Runner& runner) { return *runner.state_; }

  /// See ProgramRun::run.
  std::uint64_t steady_version = 0;

 private:
  Status take_detour(const Detour& detour, const Status& why);
  Status run_program(const RunHooks& hooks);
  Status run_begun();

  std::shared_ptr<ModelState> model_;
  std::shared_ptr<PreparedModel> prepared_;
  std::unique_ptr<Execution> execution_;
  /// For the model's other compilations, once this runner has needed them.
  std::vector<std::unique_ptr<Execution>> other_executions_;
  Bindings bindings_;
  CarriedState carried_;
  /// Set for the length of a queued run.
  EnqueuedRun* queued_ = nullptr;
};

}  // namespace inlay::detail
