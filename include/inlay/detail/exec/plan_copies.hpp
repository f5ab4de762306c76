#pragma once

#include <string_view>
#include <vector>

#include <inlay/detail/plan/plan.hpp>

namespace inlay::detail {

/// One of a stage's inputs, or counting on from those its outputs, that a plan does not use in place.
struct PlannedCopy {
  std::size_t port;
  std::string_view reason;
};

inline std::vector<PlannedCopy> find_copies(const Plan& plan, std::size_t inputs, std::size_t outputs) {
  std::vector<PlannedCopy> copies;
  // An arena's base comes before the ports', and so wraps around to a number that is no port.
  const auto port_at = [&](const Buffer* argument) {
    return plan.addresses[argument - plan.buffers.data()].base - plan.input_base(0);
  };
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const StepRecord& record = plan.records[i];
    if (record.task != nullptr || record.op.empty()) continue;
    const std::size_t from = port_at(plan.steps[i].buffers.inputs);
    const std::size_t to = port_at(plan.steps[i].buffers.outputs);
    const bool to_output = to >= inputs && to < inputs + outputs;
    const std::string_view crossing = record.op == "Upload"     ? "it is uploaded to the device"
                                      : record.op == "Download" ? "it is downloaded from the device"
                                                                : "";
    if (from < inputs) {
      copies.push_back({from, !crossing.empty() ? crossing
                              : to_output       ? "the model passes it on as it is"
                                                : "a step reads past its end"});
    }
    if (to_output) {
      copies.push_back({to, !crossing.empty()
                                ? crossing
                                : "it shares memory with another value, or a step reads past its end"});
    }
  }
  return copies;
}

}  // namespace inlay::detail
