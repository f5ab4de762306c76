#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <inlay/detail/binding/binding.hpp>
#include <inlay/detail/exec/execution.hpp>

namespace inlay::detail {

/// Feeding an output of the last run back as an input is natural, and it must not be overwritten while it is
/// read.
class Overlaps {
 public:
  /// Finds the memory that a run would write, and refuses outputs that overlap.
  Status find(const Execution& execution, std::span<const Binding> outputs) {
    written_.clear();
    written_.reserve(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Binding& output = outputs[i];
      if (!output.bound && (!execution.has_outputs || output.lost)) continue;
      const Extent extent = output.bound ? output.extent() : Extent::of(execution.program->output(i).tensor);
      if (extent.end != extent.start) written_.push_back({extent, &output});
    }
    std::sort(written_.begin(), written_.end(),
              [](const Written& a, const Written& b) { return a.extent.start < b.extent.start; });
    for (std::size_t i = 1; i < written_.size(); ++i) {
      const auto& [extent, output] = written_[i - 1];
      if (output->bound && written_[i].output->bound && written_[i].extent.start < extent.end)
        return refuse(*output, ErrorCode::invalid_argument, "overlaps output '", written_[i].output->log.name,
                      '\'');
    }
    return {};
  }

  /// After `find`: notes whether a run would write over an input.
  void mark(Binding& input) const {
    using enum Binding::Overwritten;
    input.overwritten = no;
    const Extent read = input.extent();
    const auto first = std::partition_point(written_.begin(), written_.end(),
                                            [&](const Written& w) { return w.extent.end <= read.start; });
    if (input.is_state || read.start == read.end || first == written_.end() ||
        first->extent.start >= read.end)
      return;
    input.overwritten = first->output->bound ? as_bound_output : as_own_output;
    input.saved = input.unlogged();
  }

  static Status save(const Execution& execution, Binding& input, Slot& slot) {
    if (input.overwritten == Binding::Overwritten::no) return {};
    INLAY_ASSIGN(input.saved, execution.context.copy(input.copy, input.tensor.space, input.unlogged()));
    slot.tensor = input.saved;
    return {};
  }

  /// After a failed run, so that another try reads what this one did.
  static void restore(const Execution& execution, std::span<Binding> inputs) {
    using enum Binding::Overwritten;
    for (Binding& input : inputs) {
      if (input.overwritten == as_bound_output) {
        (void)execution.context.copy(input.tensor.space, input.tensor.buffer, input.saved);
      } else if (input.overwritten == as_own_output) {
        // The output's memory may be gone, so the copy takes its place.
        input.tensor.buffer = input.saved.buffer;
        input.overwritten = no;
      }
    }
  }

 private:
  struct Written {
    Extent extent;
    const Binding* output;
  };

  /// Kept so that binding again allocates nothing.
  std::vector<Written> written_;
};

}  // namespace inlay::detail
