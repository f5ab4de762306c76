#pragma once

#include <algorithm>
#include <deque>

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

/// A concat that only adds to an earlier one, as in a dense block, reads that one in place of its many parts.
inline ValueId extend_concat(Rewriter& graph, const Node& node) {
  const auto* concat = node.op.as<op::Concat>();
  // Lists of sizes are followed element by element, and cost nothing.
  if (concat == nullptr || graph.shape(node.outputs[0]).rank() < 2) return no_value;
  const ValueId first = node.inputs[0];
  const auto [note, is_first] = graph.notes.emplace(first, node.outputs[0]);
  const ValueId earlier = std::exchange(note->second, node.outputs[0]);
  if (is_first) return no_value;

  std::deque<ValueId> parts = {earlier};
  while (parts.front() != first && parts.size() < node.inputs.size()) {
    const auto inner = graph.producer<op::Concat>(parts.front());
    if (!inner || inner->op.as<op::Concat>()->axis != concat->axis) return no_value;
    parts.pop_front();
    parts.insert(parts.begin(), inner->inputs.begin(), inner->inputs.end());
  }
  if (parts.size() < 2 || parts.size() >= node.inputs.size() ||
      !std::equal(parts.begin(), parts.end(), node.inputs.begin())) {
    return no_value;
  }
  std::vector<ValueId> inputs = {earlier};
  inputs.insert(inputs.end(), node.inputs.begin() + std::ssize(parts), node.inputs.end());
  const ValueId extended = graph.repeat(node, inputs);
  if (extended != no_value) graph.notes[first] = extended;
  return extended;
}

}  // namespace inlay::detail
