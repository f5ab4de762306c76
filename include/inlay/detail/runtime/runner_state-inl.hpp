#pragma once

#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

/// Calls `work` however its scope is left.
template <class Work>
struct AtExit {
  Work work;
  ~AtExit() { work(); }
};
template <class Work>
AtExit(Work) -> AtExit<Work>;

INLAY_INLINE Result<std::unique_ptr<RunnerState>> RunnerState::create(std::shared_ptr<ModelState> model) {
  PreparedModel& prepared = *model->prepared();
  INLAY_ASSIGN(auto execution, prepared.borrow_execution(prepared.compilation()));
  auto runner = std::make_unique<RunnerState>(std::move(model), std::move(execution));
  INLAY_TRY(runner->carried_.reset());
  return runner;
}

INLAY_COLD INLAY_INLINE RunnerState::RunnerState(std::shared_ptr<ModelState> model,
                                                 std::unique_ptr<Execution> execution)
    : model_(std::move(model)),
      prepared_(model_->prepared()),
      execution_(std::move(execution)),
      bindings_(model_->info(), execution_),
      carried_(model_->info(), execution_, bindings_, prepared_->random_draws()) {}

INLAY_COLD INLAY_INLINE RunnerState::~RunnerState() {
  (void)guarded([&] { return carried_.end_turn(); });
  (void)guarded([&] { return execution_->wait_for_queued(); });
  execution_->has_outputs = false;
  (void)guarded([&] {
    prepared_->return_execution(std::move(execution_));
    for (auto& other : other_executions_) prepared_->return_execution(std::move(other));
    return Status();
  });
}

INLAY_INLINE Status RunnerState::share_state_with(RunnerState& sibling) {
  const auto& family = prepared_->source().siblings;
  if (prepared_ != sibling.prepared_ && (!family || family != sibling.prepared_->source().siblings)) {
    return fail(
        ErrorCode::invalid_argument,
        "state can be shared only with a runner of the same model, or of a signature that came from it");
  }
  return carried_.share_with(sibling.carried_);
}

INLAY_INLINE Detour RunnerState::first_detour() const {
  Detour detour = prepared_->compilation().detour;
  detour.avoids_assumptions = !prepared_->names_agree(
      [&](std::size_t input) -> const Shape& { return bindings_.inputs[input].tensor.shape; });
  detour.replaced = prepared_->replacing(bindings_.replaced());
  return detour;
}

INLAY_INLINE Status RunnerState::take_detour(const Detour& detour, const Status& why) {
  if (detour == execution_->compilation.detour) return {};
  // Each has its own queues.
  INLAY_TRY(execution_->wait_for_queued());
  for (auto& other : other_executions_) {
    if (other->compilation.detour != detour) continue;
    std::swap(execution_, other);
    return {};
  }
  INLAY_ASSIGN(const Compilation* compilation, prepared_->compilation_for(detour, why));
  INLAY_ASSIGN(auto execution, prepared_->borrow_execution(*compilation));
  std::swap(execution_, other_executions_.emplace_back(std::move(execution)));
  return {};
}

INLAY_INLINE Status RunnerState::run_begun() {
  bool done = false;
  const AtExit undo{[&] {
    if (done) return;
    (void)guarded([&] {
      execution_->abandon();
      bindings_.undo();
      return Status();
    });
  }};

  Space queued_space = host_space;
  EventStream* events = nullptr;
  if (queued_ != nullptr) {
    INLAY_ASSIGN(queued_space, execution_->device_of(queued_->backend));
    events = queued_->as_event_stream(execution_->stream_of(queued_space));
    if (events == nullptr) return fail(ErrorCode::unsupported, "the back end has no events");
    execution_->in_flight = true;
    // A later stage may replace memory that an earlier one is still using.
    const bool one_stage = execution_->program->program().stages.size() == 1;
    INLAY_TRY(events->start_after(queued_->events, queued_->event_count, one_stage));
  }
  INLAY_TRY(bindings_.begin_run(queued_space));
  INLAY_TRY(execution_->program->run(steady_version));
  INLAY_TRY(carried_.check_next());
  INLAY_TRY(bindings_.end_run());
  INLAY_TRY(carried_.advance());
  if (events != nullptr) {
    INLAY_ASSIGN(queued_->completion, events->completion_event());
  }
  done = true;
  return {};
}

INLAY_INLINE Status RunnerState::run_program(const RunHooks& hooks) {
  execution_->context.begin_run(hooks);
  const Streams& streams = execution_->context.streams;
  std::size_t begun = 0;
  const AtExit end{[&] {
    while (begun != 0) {
      if (Stream* stream = streams[--begun].get()) stream->end();
    }
  }};
  while (begun < streams.size()) {
    if (Stream* stream = streams[begun++].get()) INLAY_TRY(stream->begin(hooks.observer != nullptr));
  }
  return run_begun();
}

INLAY_INLINE Status RunnerState::run(const RunHooks& hooks) {
  INLAY_TRY(bindings_.check());
  execution_->has_outputs = bindings_.logs_are_current = false;
  // Another plan may replace memory that a queued run is still using.
  if (queued_ == nullptr || bindings_.reshaped) INLAY_TRY(execution_->wait_for_queued());
  if (bindings_.reshaped) INLAY_TRY(take_detour(first_detour(), {}));
  bindings_.rebound = bindings_.reshaped = false;
  Status ran = run_program(hooks);
  while (!ran) {
    const Compilation& failed = execution_->compilation;
    const PlanFault fault = execution_->context.fault;
    const Detour wider = failed.detour.around(fault, failed.engines->size());
    if (wider == failed.detour || (!fault.assumption && is_callers_fault(ran.error()))) break;
    if (Status taken = take_detour(wider, ran); !taken) return fault.assumption ? taken : ran;
    ran = run_program(hooks);
  }
  execution_->has_outputs = bindings_.logs_are_current = ran.ok();
  return ran;
}

INLAY_INLINE Status RunnerState::enqueue(Runner& runner, EnqueuedRun& request) {
  RunnerState& state = *runner.state_;
  state.queued_ = &request;
  Status ran = runner.run();
  state.queued_ = nullptr;
  return ran;
}

}  // namespace inlay::detail
