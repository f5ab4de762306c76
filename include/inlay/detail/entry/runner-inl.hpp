#pragma once

#include <inlay/detail/api/runner.hpp>
#include <inlay/detail/runtime/runner_bindings-inl.hpp>
#include <inlay/detail/runtime/runner_carry-inl.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay {

namespace detail {

/// Calls `work` however its scope is left.
template <class Work>
struct AtExit {
  Work work;
  ~AtExit() { work(); }
};
template <class Work>
AtExit(Work) -> AtExit<Work>;

INLAY_INLINE Result<std::unique_ptr<RunnerState>> RunnerState::create(std::shared_ptr<ModelState> model) {
  auto runner = std::make_unique<RunnerState>();
  runner->model_ = std::move(model);
  runner->prepared_ = runner->model_->prepared();
  INLAY_ASSIGN(runner->execution_, runner->prepared_->borrow_execution(runner->prepared_->compilation()));
  const Graph& graph = runner->execution_->compilation.graph();
  runner->inputs_.resize(graph.inputs.size());
  runner->outputs_.resize(runner->model_->info().outputs.size());
  for (std::size_t i = 0; i < runner->inputs_.size(); ++i)
    runner->inputs_[i].log = {"input", graph.inputs[i].name};
  for (std::size_t i = 0; i < runner->outputs_.size(); ++i)
    runner->outputs_[i].log = {"output", graph.outputs[i].name};
  for (std::size_t i = 0; i < runner->carried_count(); ++i) {
    const Carried state = runner->carried(i);
    runner->inputs_[state.input].is_state = true;
    if (state.declared != nullptr) runner->outputs_[state.output].is_state = true;
  }
  INLAY_TRY(runner->reset());
  return runner;
}

INLAY_INLINE RunnerState::~RunnerState() {
  if (!execution_) return;
  (void)guarded([&] { return wait(); });
  (void)guarded([&] {
    prepared_->return_execution(std::move(execution_));
    for (auto& other : other_executions_) prepared_->return_execution(std::move(other));
    return Status();
  });
}

INLAY_INLINE Stream* RunnerState::stream_of(Space space) const {
  return space == host_space ? nullptr : execution_->context.streams[space - 1].get();
}

INLAY_INLINE Status RunnerState::wait_for(Space space) const {
  Stream* stream = stream_of(space);
  return stream != nullptr ? stream->wait() : Status();
}

INLAY_INLINE Status RunnerState::wait() {
  if (!std::exchange(in_flight_, false)) return {};
  Status outcome;
  for (const auto& stream : execution_->context.streams) {
    const Status waited = stream ? stream->wait() : Status();
    if (outcome) outcome = waited;
  }
  has_outputs_ &= outcome.ok();
  return outcome;
}

INLAY_INLINE Detour RunnerState::first_detour() const {
  Detour detour = prepared_->compilation().detour;
  detour.avoids_assumptions =
      !prepared_->names_agree([&](std::size_t input) -> const Shape& { return inputs_[input].tensor.shape; });
  return detour;
}

INLAY_INLINE Status RunnerState::take_detour(const Detour& detour, const Status& why) {
  if (detour == execution_->compilation.detour) return {};
  // Each has its own queues.
  INLAY_TRY(wait());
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

INLAY_INLINE Status RunnerState::begin_queued() {
  INLAY_ASSIGN(queued_space_, device_of(queued_->backend));
  in_flight_ = true;
  // A later stage may replace memory that an earlier one is still using.
  const bool one_stage = execution_->program->program().stages.size() == 1;
  return stream_of(queued_space_)->start_after(queued_->events, queued_->event_count, one_stage);
}

INLAY_INLINE Status RunnerState::run_begun() {
  const auto each_import = [&](Status (RunnerState::*call)(Binding&) const) {
    Status outcome;
    for (std::vector<Binding>* bindings : {&inputs_, &outputs_}) {
      for (std::size_t i = 0; has_imports_ && i < bindings->size(); ++i) {
        const Status called = (this->*call)((*bindings)[i]);
        if (outcome) outcome = called;
      }
    }
    return outcome;
  };
  bool saved = false;
  bool done = false;
  const AtExit undo{[&] {
    if (done) return;
    (void)guarded([&] {
      // Work that is still in flight could touch memory that the caller is about to free.
      for (const auto& stream : execution_->context.streams) {
        if (!stream) continue;
        stream->abandon();
        (void)stream->wait();
      }
      if (saved) restore_overwritten_inputs();
      return each_import(&RunnerState::release);
    });
  }};

  if (queued_ != nullptr) INLAY_TRY(begin_queued());
  INLAY_TRY(pass_bindings(copies_forbidden_));
  INLAY_TRY(each_import(&RunnerState::acquire));
  INLAY_TRY(save_overwritten_inputs());
  saved = true;
  INLAY_TRY(execution_->program->run());
  INLAY_TRY(check_next_state());
  INLAY_TRY(collect_outputs());
  saved = false;
  INLAY_TRY(each_import(&RunnerState::release));
  INLAY_TRY(advance_state());
  if (queued_ != nullptr) {
    INLAY_ASSIGN(queued_->completion, stream_of(queued_space_)->completion_event());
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
  if (rebound_) {
    INLAY_TRY(check_all_bound());
    INLAY_TRY(find_overwritten_inputs());
  }
  has_outputs_ = logs_are_current_ = false;
  // Another plan may replace memory that a queued run is still using.
  if (queued_ == nullptr || reshaped_) INLAY_TRY(wait());
  if (reshaped_) INLAY_TRY(take_detour(first_detour(), {}));
  rebound_ = reshaped_ = false;
  Status ran = run_program(hooks);
  while (!ran) {
    const Compilation& failed = execution_->compilation;
    const PlanFault fault = execution_->context.fault;
    const Detour wider = failed.detour.around(fault, failed.engines->size());
    if (wider == failed.detour || (!fault.assumption && is_callers_fault(ran.error()))) break;
    if (Status taken = take_detour(wider, ran); !taken) return fault.assumption ? taken : ran;
    ran = run_program(hooks);
  }
  has_outputs_ = logs_are_current_ = ran.ok();
  return ran;
}

INLAY_INLINE Status RunnerState::enqueue(Runner& runner, EnqueuedRun& request) {
  RunnerState& state = *runner.state_;
  state.queued_ = &request;
  Status ran = runner.run();
  state.queued_ = nullptr;
  state.queued_space_ = host_space;
  return ran;
}

}  // namespace detail

INLAY_INLINE Runner::Runner(std::unique_ptr<detail::RunnerState> state) : state_(std::move(state)) {}
INLAY_INLINE Runner::Runner(Runner&&) noexcept = default;
INLAY_INLINE Runner& Runner::operator=(Runner&&) noexcept = default;
INLAY_INLINE Runner::~Runner() = default;

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->import(name, tensor, false); });
}

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyMutableView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->import(name, tensor, true); });
}

INLAY_INLINE Status Runner::bind(std::string_view name, const ExternalTensor& tensor) {
  return detail::runner_call(*state_, [&] { return state_->import(name, tensor); });
}

INLAY_INLINE Result<BindingInfo> Runner::binding(std::string_view name) {
  return detail::guarded([&] { return state_->describe_binding(name); });
}

INLAY_INLINE void Runner::forbid_copies(bool forbidden) { state_->forbid_copies(forbidden); }

INLAY_INLINE Status Runner::keep_on_device(std::string_view name) {
  return detail::runner_call(*state_, [&] { return state_->keep_on_device(name); });
}

INLAY_INLINE Status Runner::wait() {
  return detail::runner_call(*state_, [&] { return state_->wait(); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::size_t index) {
  return detail::guarded([&] { return state_->output(index); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::string_view name) {
  return detail::guarded([&]() -> Result<AnyView> {
    INLAY_ASSIGN(const std::size_t index, state_->output_index(name));
    return state_->output(index);
  });
}

INLAY_INLINE Status Runner::reset() {
  return detail::runner_call(*state_, [&] { return state_->reset(); });
}

INLAY_INLINE Result<std::vector<StateValue>> Runner::save() {
  return detail::guarded([&] { return state_->save(); });
}

INLAY_INLINE Status Runner::restore(const std::vector<StateValue>& values) {
  return detail::runner_call(*state_, [&] { return state_->restore(values); });
}

}  // namespace inlay
