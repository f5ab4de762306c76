#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

/// By value: whether its elements or its shape may change with these inputs.
inline std::vector<char> depends_on(const Graph& graph, std::span<const Port> inputs) {
  std::vector<char> depends(graph.values.size());
  for (const Port& port : inputs) depends[port.value] = 1;
  for (const Node& node : graph.nodes) {
    const bool reads = std::any_of(node.inputs.begin(), node.inputs.end(),
                                   [&](ValueId input) { return input != no_value && depends[input] != 0; });
    for (const ValueId output : node.outputs) depends[output] = reads ? 1 : 0;
  }
  return depends;
}

/// By value: whether it is among `results`, or its elements go into one of them.
inline std::vector<char> feeds_elements(const Graph& graph, std::span<const ValueId> results) {
  std::vector<char> feeds(graph.values.size());
  for (const ValueId result : results) feeds[result] = 1;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op.kind() == OpKind::shape ||
        std::none_of(node->outputs.begin(), node->outputs.end(), [&](ValueId id) { return feeds[id] != 0; }))
      continue;
    for (const ValueId output : node->outputs) feeds[output] = 1;
    for (const ValueId input : node->inputs) {
      if (input != no_value) feeds[input] = 1;
    }
  }
  return feeds;
}

}  // namespace inlay::detail
