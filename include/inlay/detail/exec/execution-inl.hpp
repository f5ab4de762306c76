#pragma once

#include <utility>

#include <inlay/detail/exec/execution.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

INLAY_INLINE Result<std::unique_ptr<Execution>> Execution::create(const Compilation& compilation) {
  const Engines& engines = *compilation.engines;
  auto execution = std::make_unique<Execution>(
      Execution{compilation, {engines, compilation.prepared.weight_bytes}, nullptr});
  execution->context.streams.resize(engines.size());
  for (int engine = 0; engine < engines.size(); ++engine) {
    if (!engines[engine].target) continue;
    INLAY_ASSIGN(execution->context.streams[engine], engines[engine].target->stream());
  }
  execution->program = std::make_unique<ProgramRun>(*compilation.prepared.program, execution->context);
  execution->program->keep_steady_results_in(compilation.main_space);
  return execution;
}

INLAY_INLINE Result<Space> Execution::device_of(std::string_view backend) const {
  const Engines& engines = context.engines;
  for (int engine = 0; engine < engines.size(); ++engine) {
    if (engines[engine].id == backend && engines[engine].space != host_space) return engines[engine].space;
  }
  return fail(ErrorCode::unsupported, "the model does not run on a device of the back end '", backend, '\'');
}

INLAY_INLINE void Execution::rehearse() const {
  for (const auto& stream : context.streams) {
    if (stream) stream->rehearse();
  }
}

INLAY_INLINE Status Execution::wait_for_queued() {
  if (!std::exchange(in_flight, false)) return {};
  Status outcome;
  for (const auto& stream : context.streams) {
    const Status waited = stream ? stream->wait() : Status();
    if (outcome) outcome = waited;
  }
  has_outputs &= outcome.ok();
  return outcome;
}

INLAY_INLINE void Execution::abandon() const {
  for (const auto& stream : context.streams) {
    if (!stream) continue;
    stream->abandon();
    (void)stream->wait();
  }
}

}  // namespace inlay::detail
