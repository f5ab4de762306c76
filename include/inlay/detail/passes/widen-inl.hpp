#pragma once

// A model of 16-bit floats computes in f32, and rounds only where it casts or gives an output.

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// `graph.notes` holds the unrounded f32 value of each result so far.
inline ValueId compute_in_f32(Rewriter& graph, const Node& node) {
  const OpTraits& traits = node.op.traits();
  if (traits.kind == OpKind::control || (traits.numbers == Numbers::stored && traits.kind != OpKind::product))
    return no_value;
  bool narrow = false;
  bool computed = traits.numbers != Numbers::moved;
  for (const ValueId input : node.inputs) {
    narrow |= is_half(graph[input].type);
    computed |= graph.notes.contains(input);
  }
  if (!narrow || !computed) return no_value;
  // Comparisons must see what every other reader of a rounded value sees.
  const DataType type = graph[node.outputs[0]].type;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (!is_half(graph[input].type)) continue;
    const auto wide = is_float(type) ? graph.notes.find(input) : graph.notes.end();
    input = wide != graph.notes.end() ? wide->second : graph.add(op::Cast{DataType::f32}, {input});
  }
  if (!is_half(type)) return graph.repeat(node, inputs);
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
