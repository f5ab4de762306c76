#pragma once

// LongRoPE has an If choose between constant tables. Looking rows up in both costs less than the If, which
// would end a stage and copy a table.

#include <algorithm>

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

inline ValueId gather_from_both_branches(Rewriter& graph, const Node& node) {
  const auto* gather = node.op.as<op::Gather>();
  const Node* source = gather != nullptr && gather->axis == 0 ? graph.any_producer(node.inputs[0]) : nullptr;
  if (source == nullptr || !source->op.is<op::If>()) return no_value;
  const auto output =
      std::find(source->outputs.begin(), source->outputs.end(), node.inputs[0]) - source->outputs.begin();
  const auto table_of = [&](const Graph& branch) -> TensorInfo {
    return branch[branch.outputs[output].value];
  };
  const TensorInfo a = table_of(*source->op.as<op::If>()->then_branch);
  const TensorInfo b = table_of(*source->op.as<op::If>()->else_branch);
  const ValueId condition = source->inputs[0];
  for (const TensorInfo* table : {&a, &b}) {
    if (!table->is_constant() || table->is_quantized() || table->shape.rank() != 2 || table->shape[0] == 0)
      return no_value;
  }
  if (a.shape[1] != b.shape[1] || !same_shape(graph.shape(condition), {})) return no_value;
  // The table that is not chosen may be too short for the indices.
  const ValueId indices = node.inputs[1];
  const ValueId zero = graph.scalar(graph[indices].type, 0);
  const ValueId from_a =
      graph.repeat(node, {graph.constant(a), graph.add(op::Where{}, {condition, indices, zero})});
  const ValueId from_b =
      graph.repeat(node, {graph.constant(b), graph.add(op::Where{}, {condition, zero, indices})});
  return graph.add(op::Where{}, {condition, from_a, from_b});
}

}  // namespace inlay::detail
