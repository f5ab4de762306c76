#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include <inlay/detail/exec/foreseen_shapes.hpp>
#include <inlay/detail/exec/stage_run.hpp>

namespace inlay::detail {

class DynamicRun;

/// One runner's state for one program: its slots, its plans and those of its subprograms.
class ProgramRun {
 public:
  ProgramRun(const Program& program, RunContext& context);
  ProgramRun(const ProgramRun&) = delete;
  ProgramRun& operator=(const ProgramRun&) = delete;

  const Program& program() const { return program_; }
  /// The caller sets each input's `tensor` before a run, and reads each output's after it.
  Slot& input(std::size_t index) { return *inputs_[index]; }
  Slot& output(std::size_t index) { return *outputs_[index]; }

  /// The steady stages are skipped if they last ran with the same `steady_version`, unless that is 0.
  Status run(std::uint64_t steady_version = 0);
  /// Keeps the float results of the steady stages on a device, and not on the host.
  void keep_steady_results_in(Space space);
  /// Plans the first stage if the inputs' shapes are all that it needs; null otherwise.
  Result<Plan*> plan_ahead();

 private:
  /// A `dynamic` or `control` node.
  struct NodeRun {
    const Node& node;
    /// Null where the node has no such input.
    std::vector<Slot*> inputs;
    std::vector<Slot*> outputs;
    std::vector<std::unique_ptr<ProgramRun>> subprograms;
    /// A loop's second buffer per output: what the next trip reads, or room for a stack to grow into.
    std::vector<ReusedMemory> spare;
    ForeseenShapes foreseen;
    std::shared_ptr<DynamicRun> dynamic;
  };
  /// One of the two is set.
  struct Part {
    std::unique_ptr<StageRun> planned;
    std::unique_ptr<NodeRun> unplanned;
  };

  std::vector<Slot*> slots_of(const std::vector<ValueId>& values);
  Status run_node(NodeRun& run);
  Status run_if(NodeRun& run);
  Status run_assert(NodeRun& run, const std::string& message);
  /// The outputs from `first_joined` on get no new axis.
  Status run_loop(NodeRun& run, std::size_t carried, std::size_t first_joined);
  Status append(Slot& whole, ReusedMemory& spare, const TensorRef& item, bool is_first, bool adds_axis);
  Result<Shape> shape_without_trips(NodeRun& run, std::size_t output, bool adds_axis);
  Result<std::int64_t> scalar(Slot& slot, std::string_view what);

  const Program& program_;
  RunContext& context_;
  std::vector<TensorInfo> values_;
  std::unordered_map<ValueId, Slot> slots_;
  std::vector<Slot*> inputs_;
  std::vector<Slot*> outputs_;
  std::vector<Part> parts_;
  std::uint64_t steady_version_ = 0;
};

}  // namespace inlay::detail
