#pragma once

#include <span>
#include <string_view>

#include <inlay/detail/backend/region.hpp>

namespace inlay::detail {

/// One way to run some operators. `Machine` is whatever else a back end must know to accept a node.
template <class Lowering, class... Machine>
struct BasicRule {
  bool (*matches)(const Node& node);
  /// Why a node that matches is refused all the same.
  Status (*supports)(const Graph& graph, const Node& node, const Machine&... machine);
  /// Only for a node that `supports` accepted. The unit may also cover other nodes that are still free.
  Result<Unit> (*lower)(NodeId node, Lowering& lowering);
};

/// The rules of one source file. A back end's rule table is a list of these, in order of preference.
template <class Rule>
using RuleFamily = std::span<const Rule> (*)();

template <class... Operators>
bool is_one_of(const Node& node) {
  return (node.op.is<Operators>() || ...);
}

/// The first rule of `table` that supports a node, or the reason that the last one to match it gave. Special
/// cases therefore come before the general rule for the same operator.
template <class Rule, class... Machine>
Result<const Rule*> first_rule(std::span<const RuleFamily<Rule>> table, std::string_view backend,
                               const Graph& graph, const Node& node, const Machine&... machine) {
  Status refusal;
  for (const RuleFamily<Rule> family : table) {
    for (const Rule& rule : family()) {
      if (!rule.matches(node)) continue;
      refusal = rule.supports(graph, node, machine...);
      if (refusal.ok()) return &rule;
    }
  }
  if (!refusal.ok()) return refusal;
  return fail(ErrorCode::unsupported, "there is no ", backend, " kernel for ", node.op.label());
}

}  // namespace inlay::detail
