#pragma once

#include <memory>
#include <span>
#include <vector>

#include <inlay/detail/exec/plan_copies.hpp>
#include <inlay/detail/exec/run_context.hpp>
#include <inlay/detail/plan/plan.hpp>
#include <inlay/detail/support/activity_frame.hpp>

namespace inlay::detail {

/// One runner's plans for one planned stage.
class StageRun {
 public:
  StageRun(const Program& program, const Stage& stage, RunContext& context, std::span<TensorInfo> values,
           std::vector<Slot*> inputs, std::vector<Slot*> outputs)
      : program_(program),
        stage_(stage),
        context_(context),
        values_(values),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)) {}

  /// The plan for the inputs now in the slots, made if it is not among the recent ones.
  Result<Plan*> plan();
  Status run();

 private:
  static constexpr std::size_t first_steps_ahead = 16;

  struct CachedPlan {
    std::vector<std::int64_t> key;
    std::unique_ptr<Plan> plan;
    std::vector<PlannedCopy> copies;
    /// By step.
    std::vector<OperatorName> names;
    /// Whether it ends too soon for an Interruption to matter.
    bool is_brief = false;
    bool has_run = false;
    /// What a device has been given cannot be called back, so a run that may be stopped stays only this far
    /// ahead. For an Interruption it grows for as long as the device keeps up.
    std::size_t most_steps_ahead = first_steps_ahead;
  };

  Status write_key();
  Result<std::unique_ptr<Plan>> make_plan();
  void evict();
  Status note_copies(const CachedPlan& cached) const;
  Result<Buffer> reserve(ReusedMemory& memory, Space space, std::size_t bytes,
                         MemoryRole role = MemoryRole::activations);
  Status place(Plan& plan);
  std::vector<OperatorName> name_steps(const Plan& plan) const;
  /// These point `current` at the name of each step in turn.
  static Status run_plain(const CachedPlan& cached, const OperatorName*& current);
  Status run_watched(CachedPlan& cached, const OperatorName*& current);
  Status run_observed(const Plan::Entry& entry, const StepRecord& record, std::string_view node);

  const Program& program_;
  const Stage& stage_;
  RunContext& context_;
  std::span<TensorInfo> values_;
  std::vector<Slot*> inputs_;
  std::vector<Slot*> outputs_;
  std::vector<std::int64_t> key_;
  /// The most recently used comes last.
  std::vector<CachedPlan> plans_;
};

}  // namespace inlay::detail
