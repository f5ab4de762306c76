#pragma once

#include <span>
#include <vector>

#include <inlay/runtime/observation.hpp>
#include <inlay/runtime/run_context.hpp>

namespace inlay::detail {

/// Tells the run's StepObserver of a step, with those of its `outputs` that exist if it taps them.
inline Status report_step(const RunContext& context, const Program& program, StepReport report,
                          std::span<const ValueId> outputs,
                          FunctionRef<TensorRef(std::size_t output)> written) {
  bool tapped = false;
  if (!outputs.empty()) shielded([&] { tapped = context.observer->taps(report.name); });
  std::vector<TappedValue> taps;
  std::vector<ReusedMemory> copies(tapped ? outputs.size() : 0);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (outputs[i] == no_value) continue;
    INLAY_ASSIGN(const AnyView tensor, context.on_host(written(i), copies[i]));
    const Value& value = program.graph[outputs[i]];
    taps.push_back({static_cast<std::uint64_t>(program.id) << 32 | static_cast<std::uint64_t>(outputs[i]),
                    value.name, tensor, value.quantization.get()});
  }
  report.outputs = taps;
  shielded([&] { context.observer->on_step(report); });
  return {};
}

}  // namespace inlay::detail
