#pragma once

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/tensor/limits.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail {

/// Visits the nodes of a graph and of its branches and loops, as far as the limits on nodes and nesting go.
inline void for_each_node(const Graph& graph, FunctionRef<void(const Graph&, const Node&)> visit) {
  std::int64_t budget = max_nodes;
  const auto walk = [&](const auto& self, const Graph* nested, int depth) -> void {
    if (nested == nullptr || depth > max_nesting) return;
    for (const Node& node : nested->nodes) {
      if (--budget < 0) return;
      visit(*nested, node);
      if (const auto* loop = node.op.as<op::Loop>()) self(self, loop->body.get(), depth + 1);
      if (const auto* choice = node.op.as<op::If>()) {
        self(self, choice->then_branch.get(), depth + 1);
        self(self, choice->else_branch.get(), depth + 1);
      }
    }
  };
  walk(walk, &graph, 0);
}

}  // namespace inlay::detail
