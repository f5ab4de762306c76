#pragma once

#include <chrono>
#include <vector>

#include <inlay/detail/exec/detour.hpp>
#include <inlay/detail/exec/program_run.hpp>
#include <inlay/detail/exec/stop_signal.hpp>
#include <inlay/detail/memory/zeros.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

inline bool has_loop(const Program& program) {
  for (const Stage& stage : program.stages) {
    if (stage.subprograms.size() == 1) return true;
    for (const auto& branch : stage.subprograms) {
      if (has_loop(*branch)) return true;
    }
  }
  return false;
}

/// Runs a program once, on zeros in the shapes that its inputs have been given, so that a driver does now
/// what it puts off until the first launch. State belongs to runners, and is not touched. If a device is
/// to blame for a failure, `context.fault` names its engine.
inline Status warm_up(ProgramRun& run, RunContext& context) {
  const Graph& graph = run.program().graph;
  const std::size_t first_variable = graph.inputs.size() - graph.initial_state.size();
  Zeros zeros;
  std::vector<SharedBytes> on_host(graph.inputs.size());
  std::vector<ReusedMemory> on_device(graph.inputs.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    TensorRef& input = run.input(i).tensor;
    TensorRef start{input.type, input.shape};
    INLAY_TRY(context.engines.check_limit(start.bytes(), context.weight_bytes));
    INLAY_ASSIGN(on_host[i], zeros.take(start.bytes()));
    start.buffer.handle = const_cast<std::byte*>(on_host[i].bytes.data());
    if (i >= first_variable && graph.initial_state[i - first_variable].shape == start.shape)
      start.buffer.handle = const_cast<void*>(graph.initial_state[i - first_variable].data.get());
    const Result<TensorRef> placed =
        input.space == host_space ? start : context.copy(on_device[i], input.space, start);
    if (!placed) context.fault.engine = input.space - 1;
    INLAY_ASSIGN(input, placed);
  }

  // Zeros may keep a loop going for ever.
  RunOptions limit;
  if (has_loop(run.program())) limit.deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  const StopSignal stop{limit};
  context.begin_run({.stop = &stop});
  Status status;
  const auto note = [&](int engine, const Status& outcome) {
    if (outcome || !status) return;
    status = outcome;
    if (!is_callers_fault(outcome.error())) context.fault = {.engine = engine, .at_launch = true};
  };
  int begun = 0;
  for (; begun < std::ssize(context.streams) && status; ++begun) {
    if (context.streams[begun]) note(begun, context.streams[begun]->begin(false));
  }
  if (status) status = guarded([&] { return run.run(); });
  while (begun-- != 0) {
    if (!context.streams[begun]) continue;
    note(begun, context.streams[begun]->wait());
    context.streams[begun]->end();
  }
  context.stop = nullptr;
  return status;
}

}  // namespace inlay::detail
