#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <inlay/detail/partition/program.hpp>

namespace inlay::detail {

/// A runner's streams, by engine; null for engines that were never opened.
using Streams = std::vector<std::unique_ptr<Stream>>;

/// A place relative to one of a plan's bases.
struct Address {
  std::size_t base = 0;
  std::size_t offset = 0;
};

/// What is kept about a step for errors, profiles and taps.
struct StepRecord {
  const Task* task = nullptr;  ///< Null for transfers and waits.
  std::string_view op;         ///< Empty for a wait, which is not reported.
  int engine = -1;             ///< Whose stream it runs on; -1 for a copy on the host.
  double operations = 0;
  double bytes = 0;
  /// The stored type and shape of each output.
  std::vector<AnyView> outputs;
  std::int64_t row_gap = 0;  ///< Of output 0.
};

/// One stage for one set of input shapes: a flat list of steps, and where their arguments lie.
struct Plan {
  struct Entry {
    std::unique_ptr<Step> step;
    StepBuffers buffers;
  };
  struct Sizes {
    bool used = false;
    std::size_t arena = 0;
    std::size_t scratch = 0;
  };

  /// Memory that the plan owns: the results of shape arithmetic that steps read.
  std::vector<Memory> constants;
  std::vector<Entry> steps;
  std::vector<StepRecord> records;
  std::vector<Shape> output_shapes;
  std::vector<Sizes> sizes;  ///< By space.
  std::size_t peak_live_bytes = 0;
  std::size_t constant_bytes = 0;

  /// The arena of each space, then the stage's inputs, its outputs, and constants. All but those last can
  /// move.
  std::vector<Buffer> bases;
  /// Every argument of every step. `buffers` holds them resolved, and the entries point into it.
  std::vector<Address> addresses;
  std::vector<Buffer> buffers;
  /// The scratch memory, by space, that the entries now point at.
  std::vector<Buffer> scratch;
  /// Whether `buffers` agrees with `bases`.
  bool placed = false;

  std::size_t input_base(std::size_t index) const { return sizes.size() + index; }
};

/// Why preparing, planning or a plan's first run failed, where the caller has another way to try.
struct PlanFault {
  /// The engine that is to blame, or -1.
  int engine = -1;
  /// Set if its device refused work that had been planned and given memory.
  bool at_launch = false;
  /// Set if the shapes do not fit a node that an optimistic rewrite may have made.
  bool assumption = false;
};

struct PlanRequest {
  const Program& program;
  const Stage& stage;
  const Engines& engines;
  const Streams& streams;
  /// By ValueId: the stage's inputs with their shapes and, if keyed, elements. The planner adds the stage's
  /// own.
  std::span<TensorInfo> values;
  std::span<const Space> input_spaces;
  std::span<const Space> output_spaces;
  /// The memory that the model holds already.
  std::uint64_t bytes_in_use = 0;
  PlanFault& fault;
};

/// Works out the shapes of a stage's values, and evaluates its shape arithmetic.
Status infer_stage(const PlanRequest& request);

/// Plans a stage whose shapes infer_stage has worked out.
Result<std::unique_ptr<Plan>> plan_stage(const PlanRequest& request);

}  // namespace inlay::detail
