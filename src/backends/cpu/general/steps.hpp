#pragma once

#include <inlay/detail/ops/rules.hpp>

#include "kernels/cpu/reduce/axis_kernels.hpp"
#include "src/backends/cpu/lowering.hpp"

// The frame for kernels that have nothing to prepare: a function plans one node, and gives a lambda to run.

namespace inlay::detail::cpu {

using Planned = Result<std::unique_ptr<Step>>;

// `run` takes the StepBuffers, and returns a Status if it can fail.
template <class Run>
std::unique_ptr<Step> make_step(const char* algorithm, size_t scratch_bytes, Run run) {
  class Lambda final : public Step {
   public:
    explicit Lambda(Run&& body) : body_(std::move(body)) {}

    Status run(const StepBuffers& buffers) override {
      if constexpr (std::is_void_v<decltype(body_(buffers))>) {
        body_(buffers);
        return {};
      } else {
        return body_(buffers);
      }
    }

   private:
    Run body_;
  };
  auto step = std::make_unique<Lambda>(std::move(run));
  step->algorithm = algorithm;
  step->scratch_bytes = scratch_bytes;
  return step;
}

// Lets a step write its result over its first input.
inline std::unique_ptr<Step> in_place(std::unique_ptr<Step> step) {
  step->reusable_inputs = 1;
  return step;
}

struct NodePlanning {
  const Node& node;
  const PlanContext& context;
  const Machine& machine;

  template <class Definition>
  const Definition& op() const {
    return *node.op.as<Definition>();
  }
  bool has(size_t index) const { return node.input(index) != no_value; }
  const Argument& input(size_t index) const { return context.inputs[index]; }
  const Argument& output(size_t index = 0) const { return context.outputs[index]; }
  // With the elements, for a shape input.
  const TensorInfo& value(size_t index) const { return context[node.inputs[index]]; }
};

using Planner = Planned (*)(const NodePlanning& planning);

enum class Inputs : std::uint8_t { dense, any_strides };

Unit planned_unit(NodeId node, const Lowering& lowering, Planner planner, Inputs inputs);

template <Planner Plan, Inputs Kind = Inputs::dense>
Result<Unit> lower_with(NodeId node, Lowering& lowering) {
  return planned_unit(node, lowering, Plan, Kind);
}

// Refuses a node that reads or writes quantised values.
Status supports_plain(const Graph& graph, const Node& node, const Machine& machine);
// The same, and all its data must be f32.
Status supports_f32(const Graph& graph, const Node& node, const Machine& machine);
inline Status supports_always(const Graph& /*graph*/, const Node& /*node*/, const Machine& /*machine*/) {
  return {};
}

Status no_kernel_for(const Node& node, DataType type);

inline size_t count_of(const Shape& shape, int first, int last) {
  return static_cast<size_t>(shape.count(first, last));
}

// The lines along one axis of a dense tensor, shared out between threads.
class LineSplit {
 public:
  LineSplit(size_t outer, size_t size, size_t inner, size_t cycles_per_vector, ThreadPool& pool);
  LineSplit(const Shape& shape, std::int64_t axis, size_t cycles_per_vector, ThreadPool& pool);

  size_t size() const { return size_; }
  size_t inner() const { return inner_; }
  size_t count() const { return outer_ * inner_; }
  size_t threads() const { return threads_; }

  // Calls task(lines, the first's first element, the first's number, worker) on groups that cover all lines.
  template <class Task>
  void for_each(const Task& task) const {
    if (inner_ == 1) {
      pool_->for_ranges(outer_, threads_, [&](size_t begin, size_t end, size_t worker) {
        task(Lines{end - begin, size_, 1}, begin * size_, begin, worker);
      });
      return;
    }
    pool_->for_each(outer_ * bands_, threads_, [&](size_t index, size_t worker) {
      const size_t block = bands_ == 1 ? index : index / bands_;
      const size_t first = (index - block * bands_) * band_;
      const size_t count = inner_ - first < band_ ? inner_ - first : band_;
      task(Lines{count, size_, inner_}, block * size_ * inner_ + first, block * inner_ + first, worker);
    });
  }

 private:
  size_t outer_;
  size_t size_;
  size_t inner_;
  size_t threads_;
  size_t band_;
  size_t bands_;
  ThreadPool* pool_;
};

}  // namespace inlay::detail::cpu
