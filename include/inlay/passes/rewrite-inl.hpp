#pragma once

#include <algorithm>

#include <inlay/ops/control.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/passes/rewriter.hpp>
#include <inlay/support/config.hpp>

namespace inlay::detail {

struct Pass {
  std::span<const Rule> (*rules)();
  /// Whether the graph has anything that the rules look for.
  bool (*applies)(const Graph& graph);
  /// Repeats stop early once nothing changes. A repeat sees the reader counts that the last one left.
  int most_sweeps;
};

inline bool always(const Graph& /*graph*/) { return true; }

inline bool has_halves(const Graph& graph) {
  return std::any_of(graph.values.begin(), graph.values.end(), [](const Value& value) {
    return value.type == DataType::f16 || value.type == DataType::bf16;
  });
}

template <class... Definitions>
bool has_any(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Node& node) { return (node.op.is<Definitions>() || ...); });
}

inline constexpr Pass passes[] = {
    {simplifying_rules, always, 2},
    {widening_rules, has_halves, 1},
    {quantizing_rules, has_any<op::Dequantize, op::Reinterpret>, 3},
    {function_rules, always, 2},
    {layout_rules, has_any<op::Transpose>, 3},
    {epilogue_rules, always, 3},
    {joining_rules, has_any<op::Attention>, 1},
};

inline Result<Graph> rewrite_nested(Graph graph, const RewriteOptions& options,
                                    std::span<const TensorInfo* const> bound, int depth);

inline Status rewrite_subgraphs(Graph& graph, RewriteOptions options, int depth) {
  // The runtime checks assumptions only in the main graph.
  options.optimistic = false;
  for (Node& node : graph.nodes) {
    if (node.op.kind() != OpKind::control) continue;
    const auto* loop = node.op.as<op::Loop>();
    const std::size_t skipped = loop != nullptr ? 0 : 1;
    const std::size_t first_argument = loop != nullptr ? 2 + static_cast<std::size_t>(loop->carried) : 1;
    std::vector<const TensorInfo*> bound(node.inputs.size());
    for (std::size_t i = first_argument; i < node.inputs.size(); ++i) {
      if (graph[node.inputs[i]].is_constant()) bound[i - skipped] = &graph[node.inputs[i]];
    }
    const auto rewritten = [&](const Graph& subgraph) -> Result<std::shared_ptr<const Graph>> {
      INLAY_TRY(validate(subgraph));
      Result<Graph> result = rewrite_nested(subgraph, options, bound, depth + 1);
      // Constant arguments may not fit a branch that never runs with them.
      if (!result && options.optimize && result.error().code == ErrorCode::invalid_model)
        result = rewrite_nested(subgraph, {false, false, options.memory_limit}, {}, depth + 1);
      INLAY_TRY(result);
      return std::make_shared<const Graph>(std::move(*result));
    };
    if (loop != nullptr) {
      INLAY_ASSIGN(auto body, rewritten(*loop->body));
      node.op = op::Loop{std::move(body), loop->carried};
    } else {
      INLAY_ASSIGN(auto then_branch, rewritten(*node.op.as<op::If>()->then_branch));
      INLAY_ASSIGN(auto else_branch, rewritten(*node.op.as<op::If>()->else_branch));
      node.op = op::If{std::move(then_branch), std::move(else_branch)};
    }
  }
  return {};
}

inline Result<Graph> rewrite_nested(Graph graph, const RewriteOptions& options,
                                    std::span<const TensorInfo* const> bound, int depth) {
  constexpr int deepest = 64;
  if (depth > deepest)
    return fail(ErrorCode::limit_exceeded, "subgraphs are nested more than ", deepest, " deep");
  bool changed = true;
  const auto sweep = [&](std::span<const Rule> rules) -> Status {
    INLAY_ASSIGN(Rewriter::Outcome outcome, Rewriter::apply(graph, rules, options, std::exchange(bound, {})));
    graph = std::move(outcome.graph);
    changed = outcome.changed;
    return {};
  };
  for (const Pass& pass : passes) {
    if (!options.optimize || !pass.applies(graph)) continue;
    for (int sweeps = 0; sweeps < pass.most_sweeps && (sweeps == 0 || changed); ++sweeps)
      INLAY_TRY(sweep(pass.rules()));
  }
  // The last sweep that changed something left behind the nodes that it replaced.
  while (changed) INLAY_TRY(sweep({}));
  INLAY_TRY(rewrite_subgraphs(graph, options, depth));
  return graph;
}

INLAY_INLINE Result<Graph> rewrite(Graph graph, const RewriteOptions& options) {
  return rewrite_nested(std::move(graph), options, {}, 0);
}

}  // namespace inlay::detail
