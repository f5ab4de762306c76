#pragma once

#include <utility>

#include <inlay/detail/passes/rewriter.hpp>

namespace inlay::detail {

/// Both orders of the operands of the operator that computes `value`; none if that is another.
inline std::vector<std::pair<ValueId, ValueId>> commuted(const Rewriter& graph, ValueId value,
                                                         BinaryFunction function) {
  const auto node = graph.producer(value, function);
  if (!node) return {};
  return {{node->inputs[0], node->inputs[1]}, {node->inputs[1], node->inputs[0]}};
}

/// The factor beside `known` in the product that computes `value`, or `no_value`.
inline ValueId other_factor(const Rewriter& graph, ValueId value, ValueId known) {
  for (const auto& [factor, other] : commuted(graph, value, BinaryFunction::mul)) {
    if (factor == known) return other;
  }
  return no_value;
}

}  // namespace inlay::detail
