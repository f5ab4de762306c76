#pragma once

// Follows attention's weights back to the product of queries and keys, and notes what is done on the way.

#include <algorithm>
#include <cmath>

#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/passes/sizes.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// A MatMul of two f32 values with no epilogue.
inline std::optional<Node> bare_product(const Rewriter& graph, ValueId value) {
  auto node = graph.producer<op::MatMul>(value);
  const bool bare = node && node->inputs.size() == 2 && node->op.as<op::MatMul>()->activation.is_identity() &&
                    graph.is_f32(value) && graph.is_f32(node->inputs[0]) && graph.is_f32(node->inputs[1]);
  return bare ? node : std::nullopt;
}

/// Steps back from `value` past a product with, or a division by, one number, which goes into `scale`.
inline bool take_scale(const Rewriter& graph, ValueId& value, double& scale) {
  const auto quotient = graph.producer(value, BinaryFunction::div);
  const auto node = quotient ? quotient : graph.producer(value, BinaryFunction::mul);
  if (!node) return false;
  const int side = quotient || graph.number(node->inputs[1]) ? 1 : 0;
  const std::optional<double> number = graph.number(node->inputs[side]);
  if (!number || !std::isnormal(*number) || *number < 0 ||
      !same_shape(graph.shape(value), graph.shape(node->inputs[1 - side])))
    return false;
  scale *= quotient ? 1 / *number : *number;
  value = node->inputs[1 - side];
  return true;
}

/// What lies between q k^T and the softmax.
struct Scores {
  ValueId product = no_value;
  double scale = 1;
  float softcap = 0;
  /// What is added to the scores.
  std::vector<ValueId> masks;
  /// Booleans that say where the masks' sum takes the place of the score.
  ValueId replaced = no_value;
  /// The shape of the scores once they are masked, which is the product's unless they are reshaped.
  Shape view;
  bool is_reshaped = false;
};

/// Windowed attention reshapes its scores, adds a constant mask, and reshapes them back. Gives the scores
/// from before that, and the mask in their shape if it is small enough to be folded.
inline std::optional<std::pair<ValueId, ValueId>> find_reshaped_mask(Rewriter& graph, ValueId value) {
  const auto back = graph.producer<op::Reshape>(value);
  const auto sum = back ? graph.producer(back->inputs[0], BinaryFunction::add) : std::nullopt;
  const auto there = sum ? graph.producer<op::Reshape>(sum->inputs[0]) : std::nullopt;
  if (!there) return std::nullopt;
  const Shape windows = graph.shape(sum->outputs[0]);
  if (!windows.is_static() || windows != graph.shape(there->outputs[0]) ||
      !graph.is_constant(sum->inputs[1]) || !same_shape(graph.shape(there->inputs[0]), graph.shape(value)) ||
      !graph.has_one_reader(sum->outputs[0]) || !graph.has_one_reader(there->outputs[0])) {
    return std::nullopt;
  }
  const ValueId mask =
      graph.add(op::Expand{}, {sum->inputs[1], graph.integers({windows.begin(), windows.end()})});
  if (mask == no_value || !graph.is_constant(mask)) return std::nullopt;
  return std::pair(there->inputs[0], graph.reshaped(mask, graph.shape(value)));
}

/// The input of a reshape of fixed sizes that keeps the rows, or `value` itself.
inline ValueId before_regrouping_rows(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer(value);
  if (!node || node->op.kind() != OpKind::reshape || !graph.has_one_reader(node->inputs[0])) return value;
  const Shape from = graph.shape(node->inputs[0]);
  const Shape to = graph.shape(value);
  return from.is_static() && to.is_static() && row_length(from) == row_length(to) &&
                 graph.is_f32(node->inputs[0])
             ? node->inputs[0]
             : value;
}

/// The f32 value that `value` is a rounding of, or `value` itself.
inline ValueId unrounded(const Rewriter& graph, ValueId value) {
  for (int casts = 0; casts < 2; ++casts) {
    const auto rounded = graph.producer<op::Cast>(before_widening(graph, value));
    if (rounded && graph.is_f32(rounded->inputs[0])) value = rounded->inputs[0];
  }
  return value;
}

inline ValueId additive_mask(Rewriter& graph, const Scores& scores) {
  ValueId total = no_value;
  for (const ValueId mask : scores.masks)
    total = total == no_value ? mask : graph.add(op::Binary{BinaryFunction::add}, {total, mask});
  return total;
}

/// The scores that a Where hides some of, as masked_fill does, or `no_value`.
inline ValueId before_hiding(const Rewriter& graph, ValueId value) {
  // Generation takes a mask of such numbers to hide keys outright.
  constexpr double least_penalty = -1e4;
  const auto select = graph.producer<op::Where>(value);
  for (std::size_t side = 1; select && side <= 2; ++side) {
    if (graph.number(select->inputs[3 - side]).value_or(0) <= least_penalty &&
        !graph.is_constant(select->inputs[side]) && graph.is_f32(select->inputs[side]))
      return select->inputs[side];
  }
  return no_value;
}

/// Applies a Where on `unmasked` to the masks instead, and notes the scores that it replaces.
inline bool take_where(Rewriter& graph, const Node& select, ValueId unmasked, Scores& scores) {
  const bool keeps_if_true = select.inputs[1] == unmasked;
  std::vector<ValueId> inputs = select.inputs;
  inputs[keeps_if_true ? 1 : 2] =
      scores.masks.empty() ? graph.scalar(DataType::f32, 0) : additive_mask(graph, scores);
  scores.masks = {graph.repeat(select, inputs)};
  ValueId replaced =
      keeps_if_true ? graph.add(op::Unary{{UnaryFunction::logical_not}}, {inputs[0]}) : inputs[0];
  if (scores.replaced != no_value)
    replaced = graph.add(op::Binary{BinaryFunction::bitwise_or}, {scores.replaced, replaced});
  scores.replaced = replaced;
  return replaced != no_value && scores.masks[0] != no_value;
}

/// Steps back from `scores.product` past every scale and regrouping, as long as nothing else reads what it
/// passes.
inline bool take_scales(const Rewriter& graph, Scores& scores, bool in_halves) {
  while (graph.has_one_reader(scores.product)) {
    if (take_scale(graph, scores.product, scores.scale)) continue;
    const ValueId regrouped = before_regrouping_rows(graph, scores.product);
    scores.is_reshaped |= regrouped != scores.product;
    const ValueId earlier = in_halves ? unrounded(graph, regrouped) : regrouped;
    if (std::exchange(scores.product, earlier) == earlier) return true;
  }
  return false;
}

/// With `in_halves`, roundings to 16 bits are left out, as they are elsewhere in such a model.
inline std::optional<Scores> find_scores(Rewriter& graph, ValueId value, bool in_halves, int depth = 0) {
  constexpr int most_masks = 3;
  Scores scores{value};
  if (!take_scales(graph, scores, in_halves)) return std::nullopt;
  if (const auto cap = graph.producer(scores.product, UnaryFunction::tanh)) {
    // c * tanh(x) is the cap of c * x.
    scores.product = cap->inputs[0];
    scores.softcap = static_cast<float>(scores.scale);
    if (!std::isnormal(scores.softcap) || !take_scales(graph, scores, in_halves)) return std::nullopt;
  }
  scores.view = graph.shape(scores.product);
  if (bare_product(graph, scores.product)) return scores;
  if (depth == most_masks || scores.softcap > 0) return std::nullopt;
  std::vector<std::pair<ValueId, ValueId>> terms = commuted(graph, scores.product, BinaryFunction::add);
  if (const auto windowed = find_reshaped_mask(graph, value)) {
    terms = {*windowed};
    scores = {.view = graph.shape(value)};
  } else if (const ValueId shown = before_hiding(graph, scores.product); shown != no_value) {
    terms = {{shown, no_value}};
  }
  for (const auto& [unmasked, mask] : terms) {
    std::optional<Scores> inner = find_scores(graph, unmasked, in_halves, depth + 1);
    if (!inner) continue;
    inner->is_reshaped |= scores.is_reshaped;
    if (inner->is_reshaped && !inner->masks.empty() && inner->view != scores.view) continue;
    inner->view = scores.view;
    if (mask != no_value) {
      inner->masks.push_back(mask);
    } else if (const auto select = graph.producer<op::Where>(scores.product);
               !select || !take_where(graph, *select, unmasked, *inner)) {
      continue;
    }
    if (scores.scale == 1) return inner;
    // A scale that comes after the masks applies to them too.
    inner->scale *= scores.scale;
    inner->softcap *= static_cast<float>(scores.scale);
    for (ValueId& added : inner->masks)
      added = graph.add(op::Binary{BinaryFunction::mul}, {added, graph.scalar(DataType::f32, scores.scale)});
    return inner;
  }
  return std::nullopt;
}

/// Whether masking left the scores their shape.
inline bool masks_fit(const Rewriter& graph, const Shape& scores, const Shape& masked) {
  return std::equal(scores.begin(), scores.end(), masked.begin(), masked.end(),
                    [&](std::int64_t a, std::int64_t b) {
                      return a == b || a > 1 || (!is_number(a) && graph.assumes_heads_fit());
                    });
}

/// The x in x - max(x) along the last axis, which changes no softmax; or `value` itself.
inline ValueId before_subtracting_max(const Rewriter& graph, ValueId value) {
  const auto difference = graph.producer(value, BinaryFunction::sub);
  const auto largest = difference ? graph.producer<op::Reduce>(difference->inputs[1]) : std::nullopt;
  if (!largest || largest->inputs[0] != difference->inputs[0]) return value;
  const op::Reduce& reduce = *largest->op.as<op::Reduce>();
  const int rank = graph.shape(value).rank();
  const bool fits = reduce.function == op::ReduceFunction::max && reduce.keep_dims &&
                    graph.axes(largest->input(1), rank) == Axes{rank - 1};
  return fits ? difference->inputs[0] : value;
}

/// The input of a Slice that drops the last of four axes' last element, or `no_value`.
inline ValueId with_last_column(const Rewriter& graph, ValueId value) {
  const auto slice = graph.producer<op::Slice>(value);
  if (!slice || graph.shape(value).rank() != 4 || graph.number(slice->inputs[1]) != 0.0 ||
      graph.axes(slice->input(3), 4) != Axes{3} ||
      (slice->input(4) != no_value && graph.number(slice->inputs[4]) != 1.0))
    return no_value;
  const std::int64_t columns = row_length(graph.shape(slice->inputs[0]));
  const std::optional<double> end = graph.number(slice->inputs[2]);
  return end == -1.0 || (columns > 0 && end == static_cast<double>(columns - 1)) ? slice->inputs[0]
                                                                                 : no_value;
}

/// The number for each head that a column of scores [batch, heads, queries, 1] repeats, or `no_value`.
inline ValueId sinks_in(Rewriter& graph, ValueId column) {
  const Shape shape = graph.shape(column);
  if (shape.rank() != 4 || shape[1] <= 0 || shape[3] != 1 || !graph.is_f32(column)) return no_value;
  const auto cast = graph.producer<op::Cast>(column);
  if (const auto expand = graph.producer<op::Expand>(cast ? cast->inputs[0] : column))
    column = graph.add(op::Cast{DataType::f32}, {expand->inputs[0]});
  const TensorInfo sinks = graph[column];
  if (sinks.shape == Shape{1, shape[1], 1, 1} || sinks.shape == Shape{shape[1], 1, 1})
    return graph.reshaped(column, {shape[1]});
  if (!sinks.is_constant() || sinks.shape != shape || shape.count() == 0) return no_value;
  std::vector<float> list(static_cast<std::size_t>(shape[1]));
  for (std::int64_t i = 0; i < shape.count(); ++i) {
    float& sink = list[i / shape[2] % shape[1]];
    if (i < shape.count(1, 3) && i % shape[2] == 0) sink = sinks.as<float>()[i];
    if (sink != sinks.as<float>()[i]) return no_value;
  }
  return graph.floats(list);
}

/// What lies between the scores and their product with the values.
struct Weighting {
  Node softmax;
  ValueId scores = no_value;
  ValueId sinks = no_value;
  bool zero_nan_rows = false;
};

inline std::optional<Weighting> find_weighting(Rewriter& graph, ValueId weights, bool in_halves) {
  weights = before_regrouping_rows(graph, weights);
  if (in_halves) weights = unrounded(graph, weights);
  const auto select = graph.producer<op::Where>(weights);
  if (select) {
    const auto test = graph.producer(select->inputs[0], UnaryFunction::is_nan);
    if (!test || graph.number(select->inputs[1]) != 0.0) return std::nullopt;
    weights = in_halves ? unrounded(graph, select->inputs[2]) : select->inputs[2];
    ValueId tested = in_halves ? unrounded(graph, test->inputs[0]) : test->inputs[0];
    // Rounding keeps a NaN.
    if (const auto rounded = graph.producer<op::Cast>(tested); rounded && is_half(graph[tested].type))
      tested = rounded->inputs[0];
    if (tested != weights) return std::nullopt;
  }
  const ValueId with_sinks = with_last_column(graph, weights);
  const auto softmax = graph.producer<op::Softmax>(with_sinks != no_value ? with_sinks : weights);
  const int rank = graph.shape(weights).rank();
  if (!softmax || softmax->op.as<op::Softmax>()->log || (rank != 3 && rank != 4) ||
      !graph.is_f32(softmax->inputs[0]) ||
      axis_from_front(softmax->op.as<op::Softmax>()->axis, rank) != rank - 1) {
    return std::nullopt;
  }
  Weighting weighting{*softmax, softmax->inputs[0], no_value, select.has_value()};
  if (with_sinks == no_value) return weighting;
  const auto concat = graph.producer<op::Concat>(before_subtracting_max(graph, weighting.scores));
  if (!concat || concat->inputs.size() != 2 || axis_from_front(concat->op.as<op::Concat>()->axis, 4) != 3)
    return std::nullopt;
  weighting.scores = concat->inputs[0];
  weighting.sinks = sinks_in(graph, concat->inputs[1]);
  return weighting.sinks != no_value ? std::optional(weighting) : std::nullopt;
}

}  // namespace inlay::detail
