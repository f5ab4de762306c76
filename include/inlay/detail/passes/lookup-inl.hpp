#pragma once

// A product with one-hot rows is a lookup, and arithmetic on what is looked up can be done on the table,
// once.

#include <algorithm>
#include <cmath>

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// The integers [..., 1] that `value` compares with 0, 1, ... `depth` - 1 along its last axis; or `no_value`.
inline ValueId one_hot_source(const Rewriter& graph, ValueId value, std::int64_t depth) {
  const auto cast = graph.producer<op::Cast>(value);
  const auto equal = cast ? graph.producer(cast->inputs[0], BinaryFunction::equal) : std::nullopt;
  if (!equal) return no_value;
  const int side = graph.is_constant(equal->inputs[0]) ? 0 : 1;
  const TensorInfo positions = graph[equal->inputs[side]];
  const TensorInfo indices = graph[equal->inputs[1 - side]];
  if (!positions.is_constant() || (indices.type != DataType::i32 && indices.type != DataType::i64) ||
      positions.shape.rank() == 0 || indices.shape.rank() < std::max(2, positions.shape.rank()) ||
      indices.shape.back() != 1 || positions.shape.back() != depth) {
    return no_value;
  }
  return positions.integers() == identity_permutation(static_cast<int>(depth)) ? equal->inputs[1 - side]
                                                                               : no_value;
}

INLAY_INLINE ValueId look_up_one_hot(Rewriter& graph, const Node& node) {
  constexpr std::int64_t deepest = 1 << 24;
  const auto* product = node.op.as<op::MatMul>();
  if (product == nullptr || product->transpose_b || !product->activation.is_identity() ||
      node.inputs.size() != 2)
    return no_value;
  const TensorInfo table = graph[node.inputs[1]];
  if (!table.is_constant() || table.type != DataType::f32 || table.shape.rank() != 2 ||
      table.shape[0] > deepest)
    return no_value;
  ValueId indices = one_hot_source(graph, node.inputs[0], table.shape[0]);
  const TensorView<const float> entries = table.view().as<float>();
  if (indices == no_value ||
      !std::all_of(entries.begin(), entries.end(), [](float entry) { return std::isfinite(entry); }))
    return no_value;

  // An index outside the table matches no position, so it picks an added row of zeros: the last, or row -1.
  const DataType type = graph[indices].type;
  indices = graph.add(op::Binary{BinaryFunction::min},
                      {indices, graph.scalar(type, static_cast<double>(table.shape[0]))});
  indices = graph.add(op::Binary{BinaryFunction::max}, {indices, graph.scalar(type, -1)});
  const ValueId padded = graph.add(op::Pad{}, {node.inputs[1], graph.integers({0, 0, 1, 0})});
  return graph.add(op::Gather{0}, {padded, graph.add(op::Squeeze{}, {indices, graph.integers({-1})})});
}

INLAY_INLINE ValueId compute_on_table(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::Unary>() && !node.op.is<op::Binary>()) return no_value;
  const auto gather = graph.producer<op::Gather>(node.inputs[0]);
  if (!gather || gather->op.as<op::Gather>()->axis != 0 || !graph.is_f32(node.inputs[0]) ||
      !graph.is_f32(node.outputs[0]))
    return no_value;
  const TensorInfo table = graph[gather->inputs[0]];
  // A large table stays in the mapped file, where only the rows that are used take memory.
  constexpr std::int64_t most_entries = 1 << 16;
  if (!table.is_constant() || table.shape.rank() != 2 || table.shape.count() > most_entries) return no_value;

  std::vector<ValueId> inputs = {gather->inputs[0]};
  if (node.inputs.size() == 2) {
    const Shape other = graph.shape(node.inputs[1]);
    if (!graph.is_constant(node.inputs[1]) ||
        !same_shape(graph.shape(node.inputs[0]), graph.shape(node.outputs[0])) ||
        (other.rank() != 0 && other.count() != other.back())) {
      return no_value;
    }
    inputs.push_back(graph.reshaped(node.inputs[1], {other.count()}));
  }
  return graph.repeat(*gather, {graph.repeat(node, inputs), gather->inputs[1]});
}

}  // namespace inlay::detail
