#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// Some nodes of a graph as a graph of their own. Epilogues become nodes again, so that a compiler which
/// knows Add and Relu need not know Inlay's fusions.
class RegionGraph {
 public:
  explicit RegionGraph(const Graph& whole) : whole_(whole) {}

  void add(const Node& original) {
    Node node{original.name, original.op};
    for (const ValueId input : original.inputs)
      node.inputs.push_back(input == no_value ? input : read(input));
    if (node.op.is<op::MatMul>()) match_weights(node);
    for (const ValueId output : original.outputs) node.outputs.push_back(copy(output));
    graph.nodes.push_back(node);
    if (const auto* binary = node.op.as<op::Binary>(); binary != nullptr && !is_quantized(node.outputs[0])) {
      graph.nodes.back().op = op::Binary{binary->function};
      activate(binary->activation);
    }
    split_product<op::MatMul>(node);
    split_product<op::Conv>(node);
    split_product<op::ConvTranspose>(node);
  }

  void expose(ValueId value) { graph.outputs.push_back({whole_[value].name, copies_.at(value)}); }

  Graph graph;
  /// The values of the whole graph that `graph.inputs` stand for.
  std::vector<ValueId> inputs;

 private:
  bool is_quantized(ValueId value) const { return value != no_value && graph[value].is_quantized(); }

  ValueId copy(ValueId value) {
    graph.values.push_back(whole_[value]);
    return copies_[value] = static_cast<ValueId>(graph.values.size() - 1);
  }

  ValueId read(ValueId value) {
    if (const auto found = copies_.find(value); found != copies_.end()) return found->second;
    const ValueId copied = copy(value);
    if (!whole_[value].is_constant()) {
      graph.inputs.push_back({whole_[value].name, copied});
      inputs.push_back(value);
    }
    return copied;
  }

  /// Other compilers expect both operands of a product to have one type.
  void match_weights(Node& node) {
    ValueId& weights = node.inputs[op::product_weights];
    const Value narrow = graph[weights];
    if (!narrow.is_constant() || !is_half(narrow.type) ||
        graph[node.inputs[op::product_x]].type != DataType::f32)
      return;
    if (!widened_.contains(weights)) {
      const Result<AnyTensor> wide = to_float(narrow);
      if (!wide) return;
      widened_[weights] = static_cast<ValueId>(graph.values.size());
      graph.values.push_back({{DataType::f32, narrow.shape, nullptr, wide->storage()}, narrow.name});
    }
    weights = widened_[weights];
  }

  /// Appends a node that reads the last one's result, and takes over its output.
  void append(const Op& operation, ValueId operand = no_value) {
    const ValueId result = graph.nodes.back().outputs[0];
    const auto between = static_cast<ValueId>(graph.values.size());
    graph.values.push_back({{graph[result].type, graph[result].shape}, {}});
    graph.nodes.back().outputs[0] = between;
    graph.nodes.push_back({graph.nodes.back().name, operation, {between}, {result}});
    if (operand != no_value) graph.nodes.back().inputs.push_back(operand);
  }

  void activate(const Activation& activation) {
    if (!activation.is_identity()) append(op::Unary{activation});
  }

  /// A convolution keeps its bias, as in ONNX. A quantised epilogue rounds once, so it cannot be taken apart.
  template <class Product>
  void split_product(const Node& node) {
    const Product* fused = node.op.as<Product>();
    if (fused == nullptr || is_quantized(node.outputs[0])) return;
    const std::size_t kept = node.op.is<op::MatMul>() ? op::product_bias : op::product_residual;
    for (std::size_t i = kept; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != no_value && graph[node.inputs[i]].type != graph[node.outputs[0]].type) return;
    }
    Product bare = *fused;
    bare.activation = {};
    graph.nodes.back().op = std::move(bare);
    std::vector<ValueId>& operands = graph.nodes.back().inputs;
    operands.resize(std::min(kept, operands.size()));
    if (operands.back() == no_value) operands.pop_back();
    for (std::size_t i = kept; i <= op::product_residual; ++i) {
      if (node.input(i) != no_value) append(op::Binary{}, node.input(i));
    }
    activate(fused->activation);
    if (node.input(op::product_slope) != no_value)
      append(op::Binary{BinaryFunction::prelu}, node.input(op::product_slope));
  }

  const Graph& whole_;
  std::unordered_map<ValueId, ValueId> copies_;
  std::unordered_map<ValueId, ValueId> widened_;
};

}  // namespace inlay::detail
