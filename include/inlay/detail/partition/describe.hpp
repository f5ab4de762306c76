#pragma once

#include <algorithm>
#include <string>

#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/detail/partition/program.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// A node's ONNX name, then those of the operators in its epilogue.
inline std::string fused_label(const Node& node) {
  std::string label(node.op.label());
  const Activation* activation = activation_of(node.op);
  if (activation != nullptr && node.input(op::product_residual) != no_value) label += "+Add";
  if (const auto* binary = node.op.as<op::Binary>()) activation = &binary->activation;
  if (const auto* norm = node.op.as<op::GroupNormalize>()) activation = &norm->activation;
  if (activation != nullptr && !activation->is_identity()) label += text('+', activation->label());
  if (activation != nullptr && node.input(op::product_slope) != no_value) label += "+PRelu";
  return label;
}

/// Sets the task's main node, which is its first product or else its first node that computes, and its `op`.
inline void describe(Task& task, const Graph& graph) {
  constexpr std::size_t longest_label = 80;
  const auto weight = [&](NodeId id) {
    const OpKind kind = graph.nodes[id].op.kind();
    return kind == OpKind::product ? 3 : kind == OpKind::compute ? 2 : kind == OpKind::strided ? 1 : 0;
  };
  task.main_node = *std::max_element(task.nodes.begin(), task.nodes.end(),
                                     [&](NodeId a, NodeId b) { return weight(a) < weight(b); });
  task.op = fused_label(graph.nodes[task.main_node]);
  for (const NodeId id : task.nodes) {
    if (id == task.main_node || weight(id) == 0) continue;
    if (task.op.size() > longest_label) {
      task.op += "+...";
      break;
    }
    task.op += '+' + fused_label(graph.nodes[id]);
  }
}

}  // namespace inlay::detail
