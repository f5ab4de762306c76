#pragma once

// Moves each Transpose towards the outputs until it meets another and they cancel. This is what leaves a
// channels-first model channels-last inside.

#include <algorithm>

#include <inlay/detail/passes/layout_normalize-inl.hpp>
#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

inline int count_long_axes(const Shape& shape) {
  return static_cast<int>(
      std::count_if(shape.begin(), shape.end(), [](std::int64_t dim) { return dim != 1; }));
}

/// `value`, with axes of 1 added in front to reach the rank, as it would be before `moved` was applied.
inline ValueId untransposed(Rewriter& graph, ValueId value, const Transposition& moved) {
  const int missing = moved.rank() - graph.shape(value).rank();
  if (missing != 0 && count_long_axes(graph.shape(value)) == 0) return value;
  if (missing != 0)
    value = graph.add(op::Unsqueeze{}, {value, graph.integers(identity_permutation(missing))});
  return graph.transposed(value, inverse(moved.permutation));
}

/// Element-wise operators and Concat, whose other inputs must follow the transposed one.
inline ValueId sink_through_many(Rewriter& graph, const Node& node) {
  const Op& op = node.op;
  const auto* concat = op.as<op::Concat>();
  if (concat == nullptr && !op.is<op::Unary>() && !op.is<op::Binary>() && !op.is<op::Where>() &&
      !op.is<op::Cast>() && !op.is<op::Quantize>() && !op.is<op::Dequantize>() && !op.is<op::Reinterpret>()) {
    return no_value;
  }
  const TensorInfo output = graph[node.outputs[0]];
  if (!output.shape.has_rank() || (output.quantization && !output.quantization->per_tensor()))
    return no_value;
  std::optional<Transposition> moved;
  for (const ValueId input : node.inputs) {
    const auto candidate = transposition(graph, input);
    if (!candidate || candidate->rank() != output.shape.rank()) continue;
    if (!moved || count_long_axes(graph.shape(input)) > count_long_axes(graph.shape(moved->source)))
      moved = candidate;
  }
  if (!moved) return no_value;
  // A sink that adds transposes of full-sized values pays only if it removes at least as many.
  int saved = 0;
  for (const ValueId input : node.inputs) {
    const auto own = transposition(graph, input);
    if (own && own->permutation == moved->permutation) {
      ++saved;
    } else if (!graph.shape(input).has_rank()) {
      return no_value;
    } else if (!graph.is_constant(input) && count_long_axes(graph.shape(input)) >=
                                                std::max(2, count_long_axes(graph.shape(moved->source)))) {
      if (concat == nullptr) return no_value;
      --saved;
    }
  }
  if (saved < 0) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) input = untransposed(graph, input, *moved);
  const ValueId y = concat != nullptr ? graph.add(op::Concat{moved->source_axis(concat->axis)}, inputs)
                                      : graph.repeat(node, inputs);
  return graph.transposed(y, moved->permutation);
}

/// The source's axes for a constant list of the result's; all of them, in order, where the list is absent.
inline std::optional<Axes> source_axes(const Rewriter& graph, ValueId list, const Transposition& moved) {
  std::optional<Axes> axes =
      list == no_value ? identity_permutation(moved.rank()) : graph.axes(list, moved.rank());
  if (!axes) return std::nullopt;
  for (std::int64_t& axis : *axes) axis = moved.permutation[axis];
  return axes;
}

/// The permutation that is left when some of the source's axes are dropped.
inline Axes without_axes(const Axes& permutation, const Axes& dropped) {
  Axes left;
  for (const std::int64_t axis : permutation) {
    if (std::find(dropped.begin(), dropped.end(), axis) != dropped.end()) continue;
    left.push_back(axis - std::count_if(dropped.begin(), dropped.end(),
                                        [&](std::int64_t other) { return other < axis; }));
  }
  return left;
}

/// Whether the node works on each row of its first input alone, and the transposition keeps rows whole.
inline bool works_on_rows(const Rewriter& graph, const Node& node, const Transposition& moved) {
  const int last = moved.rank() - 1;
  if (moved.permutation.back() != last) return false;
  if (const auto* normalize = node.op.as<op::Normalize>())
    return axis_from_front(normalize->axis, moved.rank()) == last;
  return node.op.is<op::MatMul>() && graph.shape(node.inputs[1]).rank() == 2 &&
         node.input(op::product_residual) == no_value;
}

/// Operators with one tensor input, whose axes are renumbered.
inline ValueId sink_through_one(Rewriter& graph, const Node& node) {
  const auto moved = transposition(graph, node.input(0));
  const TensorInfo output = graph[node.outputs[0]];
  if (!moved || moved->rank() == 0 || (output.quantization && !output.quantization->per_tensor()))
    return no_value;
  Op op = node.op;
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = moved->source;
  Axes after = moved->permutation;
  if (const auto* softmax = op.as<op::Softmax>()) {
    op = op::Softmax{moved->source_axis(softmax->axis), softmax->log};
  } else if (const auto* reduce = op.as<op::Reduce>()) {
    const auto axes = source_axes(graph, node.input(1), *moved);
    if (!axes) return no_value;
    inputs = {moved->source, graph.integers(*axes)};
    if (!reduce->keep_dims) after = without_axes(after, *axes);
  } else if (const auto* search = op.as<op::ArgReduce>()) {
    op::ArgReduce renumbered = *search;
    renumbered.axis = moved->source_axis(search->axis);
    if (!search->keep_dims) after = without_axes(after, {renumbered.axis});
    op = renumbered;
  } else if (op.is<op::Slice>()) {
    auto axes = source_axes(graph, node.input(3), *moved);
    const Shape starts = graph.shape(inputs[1]);
    if (!axes || !starts.is_static()) return no_value;
    axes->resize(static_cast<std::size_t>(starts.count()));
    inputs.resize(std::max<std::size_t>(inputs.size(), 4), no_value);
    inputs[3] = graph.integers(*axes);
  } else if (op.is<op::Pad>()) {
    Axes order = inverse(after);
    for (int axis = 0; axis < moved->rank(); ++axis) order.push_back(order[axis] + moved->rank());
    inputs[1] = graph.add(op::Gather{0}, {inputs[1], graph.integers(order)});
  } else if (const auto* resize = op.as<op::Resize>()) {
    op::Resize renumbered = *resize;
    if (renumbered.axes.empty()) renumbered.axes = identity_permutation(moved->rank());
    for (std::int64_t& axis : renumbered.axes) axis = moved->source_axis(axis);
    op = renumbered;
  } else if (const auto* gather = op.as<op::Gather>();
             gather != nullptr && graph.shape(inputs[1]).rank() == 1) {
    op = op::Gather{moved->source_axis(gather->axis)};
  } else if (!works_on_rows(graph, node, *moved)) {
    return no_value;
  }
  const ValueId y = graph.add(op, inputs, graph.stored(node.outputs[0]));
  return after.empty() ? y : graph.transposed(y, after);
}

INLAY_INLINE std::span<const Rule> layout_rules() {
  static constexpr Rule rules[] = {fold_constant,
                                   remove_identity,
                                   merge_views,
                                   sink_through_many,
                                   sink_through_one,
                                   sink_transpose_through_normalization,
                                   sink_transpose_through_reshape};
  return rules;
}

}  // namespace inlay::detail
