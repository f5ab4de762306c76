#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/view.hpp>

namespace inlay {

/// A value that a step has just written, in the type and layout of the rewritten graph.
struct TappedValue {
  /// The same for every load of a model with the same `rewrite` and `shapes`, whatever the back ends.
  std::uint64_t id = 0;
  std::string_view name;
  AnyView tensor;
  const Quantization* quantization = nullptr;
};

/// What one step did. The views last only for the call.
struct StepReport {
  std::string_view name;
  std::string_view op;  ///< As in NodeInfo; or "Upload", "Download" or "Copy".
  std::string_view backend;
  std::string_view algorithm;
  double start_seconds = 0;  ///< Since the run began, on the host's clock.
  double seconds = 0;        ///< On the device's clock, where it has one.
  double operations = 0;
  double bytes = 0;  ///< Inputs, weights and outputs, each counted once.
  std::span<const TappedValue> outputs;
};

/// Watches a run step by step. Each step is waited for, so the run as a whole is slower.
class StepObserver {
 public:
  virtual ~StepObserver() = default;
  /// Whether to copy the outputs of this step to the host and report them.
  virtual bool taps(std::string_view /*node_name*/) { return false; }
  virtual void on_step(const StepReport& report) = 0;
};

}  // namespace inlay
