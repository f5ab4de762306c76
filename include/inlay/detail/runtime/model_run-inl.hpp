#pragma once

// What surrounds every run: its frame, its pass, its events and its dump.

#include <inlay/detail/observe/dump.hpp>
#include <inlay/detail/observe/observation.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay {

namespace detail {

inline Status unloaded() {
  return fail(ErrorCode::unavailable, "the model has been unloaded, or is being unloaded");
}

INLAY_INLINE Result<RunGate::Pass> ModelState::enter() const {
  RunGate::Pass pass = gate_->enter();
  if (!pass) return unloaded();
  return pass;
}

template <class Work>
Status ModelState::announced(const RunOptions& options, const Work& work) const {
  ActivityFrame frame(subject_);
  frame.alone = options.single_thread;
  EventPair events(options_.observers, Event::Kind::run, info_);
  events.enter();
  Status outcome = guarded(work);
  if (!outcome) outcome = guarded([&] { return named(outcome); });
  events.leave(outcome);
  return outcome;
}

INLAY_INLINE Status ModelState::report_refusal(const Status& failure) const {
  return announced({}, [&] { return failure; });
}

INLAY_INLINE Status ModelState::run(RunnerState& runner, const RunOptions& options) const {
  const RunGate::Pass pass = gate_->enter();
  return announced(options, [&] { return pass ? execute(runner, {options}) : unloaded(); });
}

INLAY_INLINE Result<std::vector<AnyTensor>> ModelState::run_once(const std::vector<NamedInput>& inputs,
                                                                 const StopSignal& signal) {
  std::vector<AnyTensor> outputs;
  INLAY_TRY(announced(signal.options, [&]() -> Status {
    INLAY_ASSIGN(const auto runner, RunnerState::create(shared_from_this()));
    for (const NamedInput& input : inputs) {
      INLAY_ASSIGN(const bool is_state, runner->carried().start_from(input.name, input.tensor));
      if (!is_state) INLAY_TRY(runner->bindings().bind(input.name, input.tensor, false));
    }
    INLAY_TRY(execute(*runner, signal));
    outputs.resize(info_.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      INLAY_ASSIGN(outputs[i], runner->bindings().take_output(i, options_));
    }
    return {};
  }));
  return outputs;
}

INLAY_INLINE Status ModelState::execute(RunnerState& runner, const StopSignal& signal) const {
  const RunHooks hooks{signal.options.step_observer, signal.can_stop() ? &signal : nullptr};
  if (hooks.stop != nullptr) INLAY_TRY(signal.check());
  INLAY_TRY(runner.carried().take_turn());
  return dump_folder_.empty() ? runner.run(hooks) : execute_dumped(runner, hooks);
}

/// Inputs are written first, so that they are there to reproduce a run that fails or never returns.
INLAY_COLD INLAY_INLINE Status ModelState::execute_dumped(RunnerState& runner, const RunHooks& hooks) const {
  std::string folder;
  attempt_dump([&]() -> Status {
    INLAY_ASSIGN(folder, make_dump_folder(dump_folder_, text("run_", ++dumped_runs_)));
    return {};
  });
  if (folder.empty()) return runner.run(hooks);
  const auto dump_ports = [&](const char* role, const std::vector<PortInfo>& ports,
                              FunctionRef<Result<AnyView>(std::size_t)> read) {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      attempt_dump([&]() -> Status {
        INLAY_ASSIGN(const AnyView tensor, read(i));
        return dump_tensor(folder, text(role, i, '_', ports[i].name), tensor);
      });
    }
  };
  const auto read_input = [&](Binding& input) -> Result<AnyView> {
    if (runner.is_enqueuing() && input.imported)
      return refuse(input, ErrorCode::unavailable, "may not be written yet, since its run waits for events");
    return runner.bindings().input(input);
  };
  dump_ports("input_", info_.inputs, [&](std::size_t i) { return read_input(runner.bindings().inputs[i]); });
  std::vector<PortInfo> replaced;
  std::vector<Binding*> replacements;
  for (Binding& input : runner.bindings().defaults) {
    if (!input.bound) continue;
    replaced.push_back({std::string(input.log.name)});
    replacements.push_back(&input);
  }
  dump_ports("default_", replaced, [&](std::size_t i) { return read_input(*replacements[i]); });
  Status outcome = runner.run(hooks);
  if (outcome) {
    dump_ports("output_", info_.outputs, [&](std::size_t i) { return runner.bindings().output(i); });
  } else {
    attempt_dump([&] { return dump_text(folder, "error.txt", text(outcome.error(), '\n')); });
  }
  return outcome;
}

}  // namespace detail

INLAY_INLINE Result<std::vector<AnyTensor>> Model::run(const std::vector<NamedInput>& inputs,
                                                       const RunOptions& options) const {
  return detail::guarded([&]() -> Result<std::vector<AnyTensor>> {
    const Result<detail::RunGate::Pass> pass = state_->enter();
    if (!pass) return state_->report_refusal(pass.status());
    return state_->run_once(inputs, {options});
  });
}

INLAY_INLINE Status Runner::run() { return run(RunOptions()); }

INLAY_INLINE Status Runner::run(StepObserver& observer) { return run({.step_observer = &observer}); }

INLAY_INLINE Status Runner::run(const RunOptions& options) { return state_->model().run(*state_, options); }

}  // namespace inlay
