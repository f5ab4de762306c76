#pragma once

// Turns attention whose heads are repeated, or come from a cache, into GroupQueryAttention, which reads the
// keys and values where they lie.

#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/passes/sizes.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Drops the copies from the keys and values among `inputs`, which have their heads along `axis`, if both
/// have as many.
inline bool drop_repeated_heads(Rewriter& graph, std::vector<ValueId>& inputs, int axis) {
  std::vector<ValueId> distinct = inputs;
  for (const int input : {op::attention_keys, op::attention_values}) {
    ValueId& heads = distinct[input];
    if (graph.shape(heads).rank() != 4 || graph.shape(heads)[axis] != graph.shape(inputs[1])[axis])
      return false;
    heads = before_repeating(graph, heads, axis);
    if (heads == no_value) return false;
  }
  if (with_rank(graph.shape(distinct[1]), 4)[axis] != with_rank(graph.shape(distinct[2]), 4)[axis])
    return false;
  inputs = std::move(distinct);
  return true;
}

/// Keys and values that are both widened from one type of 16-bit floats are read in that type.
inline void skip_widening(Rewriter& graph, std::vector<ValueId>& inputs) {
  const auto narrow = [&](ValueId heads) {
    const auto moved = transposition(graph, heads);
    const ValueId halves = before_widening(graph, moved ? moved->source : heads);
    return moved && halves != no_value ? graph.transposed(halves, moved->permutation) : halves;
  };
  const ValueId keys = narrow(inputs[op::attention_keys]);
  const ValueId values = narrow(inputs[op::attention_values]);
  if (keys == no_value || values == no_value || graph[keys].type != graph[values].type) return;
  inputs[op::attention_keys] = keys;
  inputs[op::attention_values] = values;
}

enum class HeadSource : std::uint8_t { computed, input, extended_input };

/// Where heads [batch, tokens, heads, size] come from, if they are a view of the layout of a cache.
inline HeadSource head_source(const Rewriter& graph, ValueId heads) {
  constexpr int most_steps = 8;
  const auto moved = transposition(graph, heads);
  if (!moved || moved->permutation != Axes{0, 2, 1, 3}) return HeadSource::computed;
  HeadSource source = HeadSource::input;
  ValueId value = moved->source;
  for (int step = 0; step < most_steps && !graph.is_constant(value); ++step) {
    const auto node = graph.producer(value);
    if (!node) return source;
    const Op& op = node->op;
    if (op.is<op::Concat>() || op.is<op::CacheAppend>()) {
      source = HeadSource::extended_input;
    } else if (op.kind() != OpKind::reshape && !op.is<op::Cast>() && !op.is<op::Slice>()) {
      break;
    }
    value = node->inputs[0];
  }
  return HeadSource::computed;
}

/// `attention` on the inputs that Attention takes, or `no_value` if they would be broadcast, or if Attention
/// serves as well.
inline ValueId attend_in_groups(Rewriter& graph, const Node& original,
                                const op::GroupQueryAttention& attention, std::vector<ValueId> inputs,
                                ValueId sinks = no_value, ValueId replaced = no_value) {
  for (const int input : {0, 1, 2}) {
    if (!graph.is_f32(inputs[input]) || graph.shape(inputs[input]).rank() != 4) return no_value;
  }
  const Shape q = graph.shape(inputs[0]);
  skip_widening(graph, inputs);
  if (q[2] == graph.shape(inputs[1])[2]) drop_repeated_heads(graph, inputs, 2);
  const Shape k = graph.shape(inputs[1]);
  const Shape v = graph.shape(inputs[2]);
  const bool grouped = k[2] > 0 && k[2] < q[2];
  const HeadSource source = std::min(head_source(graph, inputs[1]), head_source(graph, inputs[2]));
  // A graph that is given its queries too is a bare attention, and no decoder.
  const bool cached = source == HeadSource::extended_input ||
                      (source == HeadSource::input && head_source(graph, inputs[0]) == HeadSource::computed);
  if (!grouped && !cached && attention.softcap == 0 && sinks == no_value && replaced == no_value)
    return no_value;
  if (!heads_agree(graph, q[0], k[0]) || !heads_agree(graph, k[0], v[0]) || !heads_agree(graph, k[2], v[2]) ||
      !(grouped || heads_agree(graph, q[2], k[2])))
    return no_value;

  const ValueId keys = graph.transposed(inputs[1], {0, 2, 1, 3});
  ValueId mask = inputs.size() > 3 ? inputs[3] : no_value;
  const std::int64_t length = row_length(graph.shape(mask));
  // The operator would let a mask that is too short hide keys, where the model refuses it.
  if (mask != no_value && length != 1 && length != k[1])
    mask = graph.add(op::Expand{}, {mask, graph.add(op::ShapeOf{2, 3}, {keys})});
  if (replaced != no_value) {
    if (mask == no_value) return no_value;
    if (!same_shape(graph.shape(replaced), graph.shape(mask)))
      replaced = graph.add(op::Expand{}, {replaced, graph.add(op::ShapeOf{}, {mask})});
    if (replaced == no_value) return no_value;
  }
  return graph.add_for(
      original, attention,
      {inputs[0], keys, graph.transposed(inputs[2], {0, 2, 1, 3}), no_value, mask, sinks, replaced});
}

inline ValueId group_heads(Rewriter& graph, const Node& node) {
  if (const auto* plain = node.op.as<op::Attention>()) {
    const op::GroupQueryAttention attention{.scale = plain->scale,
                                            .zero_masked_rows = plain->zero_masked_rows,
                                            .zero_nan_rows = plain->zero_nan_rows};
    return attend_in_groups(graph, node, attention, node.inputs);
  }
  // An importer's own node may still be given repeated heads.
  if (!node.op.is<op::GroupQueryAttention>()) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  return drop_repeated_heads(graph, inputs, 1) ? graph.repeat(node, inputs) : no_value;
}

}  // namespace inlay::detail
