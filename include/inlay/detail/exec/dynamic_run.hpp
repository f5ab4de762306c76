#pragma once

#include <span>
#include <vector>

#include <inlay/detail/exec/step_reports.hpp>
#include <inlay/detail/infer/evaluate.hpp>

namespace inlay::detail {

/// One runner's state for a node whose output sizes depend on the data. Its memory only grows.
class DynamicRun {
 public:
  DynamicRun(const Program& program, const Task& task, RunContext& context)
      : program_(program),
        node_(program.graph.nodes[task.main_node]),
        engine_(context.engines[task.engine]),
        kernel_(engine_.target->dynamic_kernel(program.graph, node_)),
        context_(context),
        inputs_(node_.inputs.size()),
        present_(node_.inputs.size()),
        inferred_(node_.outputs.size()),
        views_(node_.outputs.size()),
        quantizations_(node_.outputs.size()) {}

  /// An input's slot is null where the node has no such input.
  Status run(std::span<Slot* const> inputs, std::span<Slot* const> outputs) {
    const double start = context_.observer != nullptr ? context_.seconds() : 0;
    INLAY_TRY(describe(inputs));
    const auto allocate = [&](int index, const Shape& shape) -> Result<void*> {
      Slot& slot = *outputs[index];
      const auto bytes = byte_size(slot.tensor.type, shape);
      if (!bytes) return fail(ErrorCode::limit_exceeded, "the result is too large: ", shape);
      INLAY_ASSIGN(const Buffer buffer, slot.memory.reserve(context_.engines, host_space, *bytes));
      slot.tensor = {slot.tensor.type, shape, host_space, buffer};
      return buffer.host();
    };
    const auto scratch = [&](std::size_t bytes) -> Result<void*> {
      INLAY_ASSIGN(const Buffer buffer, scratch_.reserve(context_.engines, host_space, bytes));
      return buffer.host();
    };
    INLAY_TRY(kernel_(node_.op, {present_}, {views_, quantizations_, allocate}, scratch));
    if (context_.observer == nullptr) return {};
    return report_step(context_, program_,
                       {node_.name, node_.op.label(), engine_.id, {}, start, context_.seconds() - start},
                       node_.outputs, [&](std::size_t output) { return outputs[output]->tensor; });
  }

 private:
  /// Brings the inputs to the host, and has the operator check them.
  Status describe(std::span<Slot* const> inputs) {
    const Graph& graph = program_.graph;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) continue;
      INLAY_ASSIGN(const AnyView input, context_.on_host(inputs[i]->tensor, inputs[i]->host_copy));
      inputs_[i] = {input.type,
                    input.shape,
                    graph[node_.inputs[i]].quantization,
                    {std::shared_ptr<void>(), input.data}};
      present_[i] = &inputs_[i];
    }
    for (std::size_t i = 0; i < inferred_.size(); ++i)
      inferred_[i] = {graph[node_.outputs[i]].type, {}, graph[node_.outputs[i]].quantization};
    INLAY_TRY(blame(infer_outputs(node_.op, present_, inferred_), node_, present_));
    for (std::size_t i = 0; i < inferred_.size(); ++i) {
      views_[i] = {inferred_[i].type, inferred_[i].shape, nullptr};
      quantizations_[i] = inferred_[i].quantization.get();
    }
    return {};
  }

  const Program& program_;
  const Node& node_;
  const Engine& engine_;
  DynamicKernel kernel_;
  RunContext& context_;
  std::vector<TensorInfo> inputs_;
  std::vector<const TensorInfo*> present_;
  std::vector<TensorInfo> inferred_;
  std::vector<AnyMutableView> views_;
  std::vector<const Quantization*> quantizations_;
  ReusedMemory scratch_;
};

}  // namespace inlay::detail
