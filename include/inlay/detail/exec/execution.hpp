#pragma once

#include <memory>
#include <string_view>

#include <inlay/detail/exec/detour.hpp>
#include <inlay/detail/exec/program_run.hpp>
#include <inlay/detail/partition/program.hpp>

namespace inlay::detail {

/// A model's graph, rewritten and prepared on its own engines.
struct Compilation {
  std::unique_ptr<Engines> engines;
  PreparedProgram prepared;
  /// The device that most steps run on, or the host.
  Space main_space = host_space;
  Detour detour;
  /// Set if inputs that break an assumption may give outputs of other shapes than the model reports.
  bool outputs_may_differ = false;

  const Graph& graph() const { return prepared.program->graph; }
};

/// A runner's streams, arenas and plans for one compilation.
struct Execution {
  static Result<std::unique_ptr<Execution>> create(const Compilation& compilation);

  /// Null for the host.
  Stream* stream_of(Space space) const {
    return space == host_space ? nullptr : context.streams[space - 1].get();
  }
  /// The memory of a back end that the model uses.
  Result<Space> device_of(std::string_view backend) const;
  /// See Stream::rehearse.
  void rehearse() const;

  Status wait_for(Space space) const { return space == host_space ? Status() : stream_of(space)->wait(); }
  /// Waits for runs that were only enqueued. If one failed, there are no outputs.
  Status wait_for_queued();
  /// After a failed run: work that is still in flight could touch memory that the caller is about to free.
  void abandon() const;

  const Compilation& compilation;
  RunContext context;
  /// After the context, so that steps are destroyed before their streams.
  std::unique_ptr<ProgramRun> program;
  /// Whether a queued run may still be at work.
  bool in_flight = false;
  /// Whether the program's outputs are those of its runner's last run.
  bool has_outputs = false;
};

}  // namespace inlay::detail
