#pragma once

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/limits.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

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

inline bool has_arctangent(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    const auto* unary = node.op.as<op::Unary>();
    return unary != nullptr && unary->function.function == UnaryFunction::atan;
  });
}

template <class... Definitions>
bool has_any(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Node& node) { return (node.op.is<Definitions>() || ...); });
}

inline constexpr Pass passes[] = {
    {simplifying_rules, always, 2},  {arctangent_rules, has_arctangent, 1},
    {widening_rules, has_halves, 1}, {quantizing_rules, has_any<op::Dequantize, op::Reinterpret>, 3},
    {function_rules, always, 2},     {layout_rules, has_any<op::Transpose>, 3},
    {epilogue_rules, always, 3},     {joining_rules, has_any<op::Attention, op::GroupQueryAttention>, 1},
};

struct GraphSize {
  std::int64_t nodes = 0;
  std::uint64_t constant_bytes = 0;
};

/// Validates the subgraphs of a valid graph, and holds the whole to the limits, before anything walks it.
inline Status survey(const Graph& graph, int depth, GraphSize& size) {
  if (depth > max_nesting)
    return fail(ErrorCode::limit_exceeded, "subgraphs are nested more than ", max_nesting, " deep");
  if ((size.nodes += std::ssize(graph.nodes)) > max_nodes)
    return fail(ErrorCode::limit_exceeded, "the model expands to more than ", max_nodes, " nodes");
  for (const Value& value : graph.values)
    size.constant_bytes += value.is_constant() ? value.view().bytes() : 0;
  const auto descend = [&](const std::shared_ptr<const Graph>& subgraph) -> Status {
    if (!subgraph) return fail(ErrorCode::invalid_model, "a control-flow node lacks its subgraph");
    INLAY_TRY(validate(*subgraph));
    return survey(*subgraph, depth + 1, size);
  };
  for (const Node& node : graph.nodes) {
    if (node.op.kind() != OpKind::control) continue;
    if (const auto* loop = node.op.as<op::Loop>()) INLAY_TRY(descend(loop->body));
    if (const auto* choice = node.op.as<op::If>()) {
      INLAY_TRY(descend(choice->then_branch));
      INLAY_TRY(descend(choice->else_branch));
    }
  }
  return {};
}

inline Status check_input_names(const Graph& graph) {
  std::unordered_set<std::string_view> names;
  for (std::size_t i = 0; i + graph.initial_state.size() < graph.inputs.size(); ++i) {
    if (!names.insert(graph.inputs[i].name).second)
      return fail(ErrorCode::invalid_model, "two inputs are named '", graph.inputs[i].name, '\'');
  }
  return {};
}

inline Result<Graph> rewrite_nested(Graph graph, const RewriteOptions& options,
                                    std::span<const TensorInfo* const> bound);

inline Status rewrite_subgraphs(Graph& graph, RewriteOptions options) {
  // The runtime checks the other assumptions only in the main graph.
  options.assumes_heads_fit |= std::exchange(options.optimistic, false);
  for (Node& node : graph.nodes) {
    const auto* loop = node.op.as<op::Loop>();
    if (loop == nullptr && !node.op.is<op::If>()) continue;
    const std::size_t skipped = loop != nullptr ? 0 : 1;
    const std::size_t first_argument = loop != nullptr ? 2 + static_cast<std::size_t>(loop->carried) : 1;
    std::vector<const TensorInfo*> bound(node.inputs.size());
    for (std::size_t i = first_argument; i < node.inputs.size(); ++i) {
      if (graph[node.inputs[i]].is_constant()) bound[i - skipped] = &graph[node.inputs[i]];
    }
    const auto rewritten = [&](const Graph& subgraph) -> Result<std::shared_ptr<const Graph>> {
      Result<Graph> result = rewrite_nested(subgraph, options, bound);
      // Constant arguments may not fit a branch that never runs with them.
      if (!result && options.optimize && result.error().code == ErrorCode::invalid_model)
        result = rewrite_nested(subgraph, {false, false, options.memory_limit}, {});
      INLAY_TRY(result);
      return std::make_shared<const Graph>(std::move(*result));
    };
    if (loop != nullptr) {
      INLAY_ASSIGN(auto body, rewritten(*loop->body));
      node.op = op::Loop{std::move(body), loop->carried, loop->joined};
    } else {
      INLAY_ASSIGN(auto then_branch, rewritten(*node.op.as<op::If>()->then_branch));
      INLAY_ASSIGN(auto else_branch, rewritten(*node.op.as<op::If>()->else_branch));
      node.op = op::If{std::move(then_branch), std::move(else_branch)};
    }
  }
  return {};
}

inline Result<Graph> rewrite_nested(Graph graph, const RewriteOptions& options,
                                    std::span<const TensorInfo* const> bound) {
  bool changed = true;
  std::span<const Pass> later = options.optimize ? passes : std::span<const Pass>();
  const auto skip_idle_passes = [&](Rewriter& swept) {
    while (!later.empty() && !(later[0].applies(swept.graph()) && swept.might_change(later[0].rules())))
      later = later.subspan(1);
  };
  const auto sweep = [&](std::span<const Rule> rules) -> Status {
    INLAY_ASSIGN(Rewriter::Outcome outcome,
                 Rewriter::apply(graph, rules, options, std::exchange(bound, {}), skip_idle_passes));
    graph = std::move(outcome.graph);
    changed = outcome.changed;
    return {};
  };
  while (!later.empty()) {
    const Pass& pass = std::exchange(later, later.subspan(1)).front();
    if (!pass.applies(graph)) continue;
    for (int sweeps = 0; sweeps < pass.most_sweeps && (sweeps == 0 || changed); ++sweeps)
      INLAY_TRY(sweep(pass.rules()));
  }
  // The last sweep that changed something left behind the nodes that it replaced.
  while (changed) INLAY_TRY(sweep({}));
  INLAY_TRY(rewrite_subgraphs(graph, options));
  return graph;
}

INLAY_INLINE Result<Graph> rewrite(Graph graph, const RewriteOptions& options) {
  GraphSize size;
  INLAY_TRY(survey(graph, 0, size));
  INLAY_TRY(check_input_names(graph));
  // Set once, or each pass would multiply what the last one made.
  RewriteOptions bounded = options;
  bounded.memory_limit = std::min(options.memory_limit / 2, constant_allowance(size.constant_bytes));
  DerivedConstants derived;
  derived.room = options.memory_limit - std::min<std::uint64_t>(options.memory_limit, size.constant_bytes);
  bounded.derived = &derived;
  return rewrite_nested(std::move(graph), bounded, {});
}

}  // namespace inlay::detail
