#pragma once

// A model of 16-bit floats computes in f32, and rounds only where it casts or gives an output.

#include <inlay/detail/passes/weights.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Large weights and caches keep their width, and kernels convert them as they read.
inline bool stays_narrow(const Rewriter& graph, const Node& node, std::size_t input) {
  if (node.op.is<op::MatMul>())
    return input == op::product_weights && is_narrow_matrix(graph, node.inputs[input]);
  if (node.op.is<op::BlockMatMul>()) return input >= op::block_scales;
  if (node.op.is<op::ExpertMatMul>()) return true;
  if (node.op.is<op::GroupQueryAttention>())
    return input == op::attention_keys || input == op::attention_values;
  return node.op.is<op::CacheAppend>() && input == 0;
}

/// Whether the node adds to a cache that the graph is given, which would be converted both ways in every run.
inline bool extends_cache(const Rewriter& graph, const Node& node) {
  const auto* concat = node.op.as<op::Concat>();
  return concat != nullptr && graph.shape(node.inputs[0]).rank() == 4 &&
         axis_from_front(concat->axis, 4) == 2 && graph.operation(node.inputs[0]) == nullptr &&
         !graph.is_constant(node.inputs[0]);
}

/// `graph.notes` holds the unrounded f32 value of each result so far.
inline ValueId compute_in_f32(Rewriter& graph, const Node& node) {
  const OpTraits& traits = node.op.traits();
  const bool appends = node.op.is<op::CacheAppend>();
  if (traits.kind == OpKind::control || extends_cache(graph, node) ||
      (traits.numbers == Numbers::stored && traits.kind != OpKind::product && !appends))
    return no_value;
  std::vector<std::size_t> narrow;
  bool computed = traits.numbers != Numbers::moved;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (is_half(graph[node.inputs[i]].type) && !stays_narrow(graph, node, i)) narrow.push_back(i);
    computed |= graph.notes.contains(node.inputs[i]);
  }
  if (narrow.empty() || !computed) return no_value;
  // Comparisons must see what every other reader of a rounded value sees.
  const DataType type = graph[node.outputs[0]].type;
  std::vector<ValueId> inputs = node.inputs;
  for (const std::size_t i : narrow) {
    const auto wide = is_float(type) ? graph.notes.find(inputs[i]) : graph.notes.end();
    inputs[i] = wide != graph.notes.end() ? wide->second : graph.add(op::Cast{DataType::f32}, {inputs[i]});
  }
  if (!is_half(type) || appends) return graph.repeat(node, inputs);
  const ValueId wide = graph.add(node.op, inputs);
  const ValueId rounded = graph.add(op::Cast{type}, {wide});
  graph.notes[rounded] = wide;
  return rounded;
}

INLAY_INLINE std::span<const Rule> widening_rules() {
  static constexpr Rule rules[] = {compute_in_f32};
  return rules;
}

}  // namespace inlay::detail
