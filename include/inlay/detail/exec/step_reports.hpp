#pragma once

#include <span>
#include <vector>

#include <inlay/detail/exec/run_context.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/observe/observation.hpp>
#include <inlay/detail/ops/numbers.hpp>

namespace inlay::detail {

/// A dense copy on the host of a part that was written into the rows of a concatenation.
inline Result<AnyView> without_row_gaps(const RunContext& context, const TensorRef& part, std::int64_t gap,
                                        ReusedMemory& memory) {
  const std::int64_t width = part.shape.back();
  const std::int64_t rows = part.shape.count() / width;
  const TensorRef span{part.type, {rows * (width + gap) - gap}, part.space, part.buffer};
  ReusedMemory spare;
  INLAY_ASSIGN(const AnyView elements, context.on_host(span, spare));
  INLAY_ASSIGN(const Buffer dense, memory.reserve(context.engines, host_space, part.bytes()));
  copy_strided(elements.data, {{rows, width}, {width + gap, 1}}, size_of(part.type), dense.host());
  return AnyView{part.type, part.shape, dense.host()};
}

/// Tells the run's StepObserver of a step, with those of its `outputs` that exist if it taps them.
inline Status report_step(const RunContext& context, const Program& program, StepReport report,
                          std::span<const ValueId> outputs,
                          FunctionRef<TensorRef(std::size_t output)> written, std::int64_t row_gap = 0) {
  bool tapped = false;
  if (!outputs.empty()) shielded([&] { tapped = context.observer->taps(report.name); });
  std::vector<TappedValue> taps;
  std::vector<ReusedMemory> copies(tapped ? outputs.size() : 0);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    if (outputs[i] == no_value) continue;
    INLAY_ASSIGN(const AnyView tensor, i == 0 && row_gap != 0
                                           ? without_row_gaps(context, written(i), row_gap, copies[i])
                                           : context.on_host(written(i), copies[i]));
    const Value& value = program.graph[outputs[i]];
    taps.push_back({static_cast<std::uint64_t>(program.id) << 32 | static_cast<std::uint64_t>(outputs[i]),
                    value.name, tensor, value.quantization.get()});
  }
  report.outputs = taps;
  shielded([&] { context.observer->on_step(report); });
  return {};
}

}  // namespace inlay::detail
