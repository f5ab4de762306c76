#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/memory/buffer.hpp>
#include <inlay/detail/tensor/layout.hpp>

namespace inlay {

class Stream;

/// One input or output of a kernel, with every size known.
struct Argument {
  DataType type = DataType::f32;  ///< As it is stored, which may be narrower than the value's type.
  Shape shape;
  Shape strides;  ///< In elements. Dense, unless the kernel accepted others.
  const Quantization* quantization = nullptr;
  bool dense = true;

  std::int64_t count() const { return shape.count(); }
  /// For an output: the elements to leave alone after each row. See Kernel::leaves_row_gaps.
  std::int64_t row_gap() const { return dense ? 0 : strides[shape.rank() - 2] - shape.back(); }
};

/// What a kernel is planned with. It lasts only for the call.
struct PlanContext {
  /// In the order of the unit's lists. Where those say `no_value`, the entry is meaningless.
  std::span<const Argument> inputs;
  std::span<const Argument> outputs;
  /// The stream that the step will run on: the one that this back end made for this runner.
  Stream& stream;
  /// Every value of the graph by id, with its size for this plan, and with `data` for each input that an
  /// operator lists in `shape_inputs`.
  std::span<const TensorInfo> values;

  const TensorInfo& operator[](ValueId id) const { return values[id]; }
  /// A node's inputs, in the form that converts to OpInputs.
  std::vector<const TensorInfo*> inputs_of(const Node& node) const {
    std::vector<const TensorInfo*> found(node.inputs.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (node.inputs[i] != no_value) found[i] = &values[node.inputs[i]];
    }
    return found;
  }
};

/// Where a step's arguments are for this run, each at its first element. They may move between runs.
struct StepBuffers {
  const Buffer* inputs = nullptr;
  const Buffer* outputs = nullptr;
  Buffer scratch;
};

/// A kernel planned for one set of shapes. It belongs to one runner, and is destroyed before its kernel and
/// stream.
class Step {
 public:
  virtual ~Step() = default;

  /// Runs, or enqueues, the work. It should allocate nothing.
  virtual Status run(const StepBuffers& buffers) = 0;

  /// Aligned memory that the step needs while it runs; its contents do not last.
  std::size_t scratch_bytes = 0;
  /// Bit i is set if output 0 may be placed exactly over input i. That happens only where the input is dense,
  /// of the same size, and read by nothing later nor through another input.
  std::uint32_t reusable_inputs = 0;
  /// The algorithm, in a few words, for profiles.
  std::string algorithm;
};

/// Prepared nodes: packed weights and whatever else depends on no shape. Shared by all runners of a model, on
/// any thread. The graph and its nodes outlive it, but a large constant that is not among a host unit's
/// inputs loses its `data` after preparing: a kernel that needs the elements later keeps a copy of that
/// shared pointer.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Whether the kernel can read input `index` through `layout`, which saves the copy that would make it
  /// dense.
  virtual bool reads_strided(std::size_t /*index*/, const Layout& /*layout*/) const { return false; }
  /// Whether the kernel can leave a gap after each row, along the last axis, of output 0, and so write its
  /// part of a concatenation in place. Each row then starts on a multiple of 16 bytes.
  virtual bool leaves_row_gaps() const { return false; }

  /// Must be cheap: a decoder plans again at every token. Not called when every output is empty, but inputs
  /// may be empty.
  virtual Result<std::unique_ptr<Step>> plan(const PlanContext& context) const = 0;
};

/// Nodes that run as one step.
///
/// A unit of a single `strided` node is a copy, whatever the operator: its one input is the node's first, and
/// is planned already viewed, with the output's shape and any strides. The planner drops the copy where it
/// can.
struct Unit {
  /// In graph order. No outside node may lie on a path between two of them.
  std::vector<NodeId> nodes;
  /// What the step reads at run time; `no_value` keeps a place. Constants among them are made resident.
  std::vector<ValueId> inputs;
  /// What the step writes, dense unless it leaves row gaps. It covers every value of its nodes that something
  /// else reads.
  std::vector<ValueId> outputs;
  std::unique_ptr<Kernel> kernel;
  /// The type that each output is stored as; empty for the values' own. Views inherit it. Only for values
  /// that do not escape the region.
  std::vector<DataType> storage;
  /// Set if the step may read up to `host_alignment` bytes past an input. The application's buffers are then
  /// copied.
  bool reads_past_inputs = false;
};

}  // namespace inlay
