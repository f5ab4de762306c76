#pragma once

#include <chrono>
#include <vector>

#include <inlay/memory/zeros.hpp>
#include <inlay/runtime/program_run.hpp>
#include <inlay/runtime/stop_signal.hpp>
#include <inlay/support/guarded.hpp>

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
/// what it puts off until the first launch. State belongs to runners, and is not touched.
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
    INLAY_ASSIGN(input, input.space == host_space ? start : context.copy(on_device[i], input.space, start));
  }

  // Zeros may keep a loop going for ever.
  RunOptions limit;
  if (has_loop(run.program())) limit.deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  const StopSignal stop{limit};
  context.begin_run({.stop = &stop});
  Status status;
  std::vector<Stream*> begun;
  for (const auto& stream : context.streams) {
    if (stream && status) status = begun.emplace_back(stream.get())->begin(false);
  }
  if (status) status = guarded([&] { return run.run(); });
  for (auto stream = begun.rbegin(); stream != begun.rend(); ++stream) {
    const Status waited = (*stream)->wait();
    if (status) status = waited;
    (*stream)->end();
  }
  context.begin_run({});
  return status;
}

}  // namespace inlay::detail
