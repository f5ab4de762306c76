#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <inlay/detail/exec/slot.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/partition/program.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

/// The shapes that a graph would give if it ran, for a loop that stacks its results and makes no trip.
class ForeseenShapes {
 public:
  /// Whether a shape is likely to be computed from this tensor's elements.
  static bool may_hold_sizes(const TensorInfo& tensor) {
    constexpr std::int64_t most_elements = 16;
    return !is_float(tensor.type) && tensor.shape.is_static() && tensor.shape.count() <= most_elements;
  }

  /// Before `of`: `elements` are those of an input that may hold sizes, on the host, and otherwise null.
  void set_input(std::size_t index, const Shape& shape, const void* elements, std::size_t bytes) {
    if (index >= inputs_.size()) inputs_.resize(index + 1);
    Input& known = inputs_[index];
    const std::span given(static_cast<const std::byte*>(elements), elements != nullptr ? bytes : 0);
    if (known.shape == shape && std::ranges::equal(known.elements, given)) return;
    known = {shape, {given.begin(), given.end()}};
    outputs_.clear();
  }

  /// A size that only a run could tell is no number.
  const Shape& of(const Graph& graph, std::size_t output) {
    if (outputs_.empty()) infer(graph);
    return outputs_[output];
  }

 private:
  struct Input {
    Shape shape;
    std::vector<std::byte> elements;
  };

  INLAY_COLD void infer(const Graph& graph) {
    std::vector<TensorInfo> values(graph.values.begin(), graph.values.end());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      TensorInfo& value = values[graph.inputs[i].value];
      value.shape = inputs_[i].shape;
      if (!inputs_[i].elements.empty()) value.data = {std::shared_ptr<void>(), inputs_[i].elements.data()};
    }
    std::vector<const TensorInfo*> inputs;
    for (const Node& node : graph.nodes) {
      gather_inputs(node, values, inputs);
      std::vector<TensorInfo> outputs;
      for (const ValueId id : node.outputs) outputs.push_back({graph[id].type, {}, graph[id].quantization});
      // What the load knew of a node's outputs still holds.
      if (node.op.kind() == OpKind::control || !infer_outputs(node.op, inputs, outputs)) continue;
      const auto is_known = [](const TensorInfo* input) { return input == nullptr || input->is_constant(); };
      if (node.op.kind() != OpKind::dynamic && node.op.kind() != OpKind::product &&
          !node.op.is<op::Custom>() && std::ranges::all_of(inputs, is_known) &&
          std::ranges::all_of(outputs, may_hold_sizes))
        (void)evaluate_constants(node.op, inputs, outputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = std::move(outputs[i]);
    }
    std::vector<Shape> shapes;
    for (const Port& port : graph.outputs) shapes.push_back(values[port.value].shape);
    outputs_ = std::move(shapes);
  }

  std::vector<Input> inputs_;
  /// Empty until they are inferred for `inputs_`.
  std::vector<Shape> outputs_;
};

}  // namespace inlay::detail
