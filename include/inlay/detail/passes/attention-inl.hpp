#pragma once

// Recognises softmax(cap(scale * q k^T) + mask) v, and joins the products that feed it.

#include <algorithm>
#include <cmath>

#include <inlay/detail/passes/grouped_heads.hpp>
#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/support/config.hpp>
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

/// A model of 16-bit floats rounds on both sides of its softmax, which generation does without.
inline ValueId unrounded(const Rewriter& graph, ValueId value) {
  const auto widened = graph.is_generating() ? graph.producer<op::Cast>(value) : std::nullopt;
  const auto rounded = widened ? graph.producer<op::Cast>(widened->inputs[0]) : std::nullopt;
  return rounded && is_half(graph[rounded->outputs[0]].type) && graph.is_f32(rounded->inputs[0])
             ? rounded->inputs[0]
             : value;
}

/// The scores that a Where hides some of, and the mask to add instead. Unlike a sum, the Where also hides
/// NaNs, and evens out a row that is all hidden. So this is only for generation, where neither arises.
inline std::optional<std::pair<ValueId, ValueId>> find_replacing_mask(Rewriter& graph, ValueId value) {
  constexpr double least_penalty = -1e4;
  const auto select = graph.is_generating() ? graph.producer<op::Where>(value) : std::nullopt;
  for (std::size_t side = 1; select && side <= 2; ++side) {
    if (!(graph.number(select->inputs[3 - side]).value_or(0) <= least_penalty)) continue;
    std::vector<ValueId> inputs = select->inputs;
    const ValueId scores = std::exchange(inputs[side], graph.scalar(DataType::f32, 0));
    if (!graph.is_constant(scores)) return std::pair(scores, graph.repeat(*select, inputs));
  }
  return std::nullopt;
}

/// Steps back from `scores.product` past every scale and regrouping, as long as nothing else reads what it
/// passes.
inline bool take_scales(const Rewriter& graph, Scores& scores) {
  while (graph.has_one_reader(scores.product)) {
    if (take_scale(graph, scores.product, scores.scale)) continue;
    const ValueId earlier = before_regrouping_rows(graph, scores.product);
    if (std::exchange(scores.product, earlier) == earlier) return true;
    scores.is_reshaped = true;
  }
  return false;
}

inline std::optional<Scores> find_scores(Rewriter& graph, ValueId value, int depth = 0) {
  constexpr int most_masks = 3;
  Scores scores{value};
  if (!take_scales(graph, scores)) return std::nullopt;
  if (const auto cap = graph.producer(scores.product, UnaryFunction::tanh)) {
    // c * tanh(x) is the cap of c * x.
    scores.product = cap->inputs[0];
    scores.softcap = static_cast<float>(scores.scale);
    if (!std::isnormal(scores.softcap) || !take_scales(graph, scores)) return std::nullopt;
  }
  scores.view = graph.shape(scores.product);
  if (bare_product(graph, scores.product)) return scores;
  if (depth == most_masks) return std::nullopt;
  std::vector<std::pair<ValueId, ValueId>> terms;
  ValueId masked = value;
  if (const auto windowed = find_reshaped_mask(graph, value)) {
    terms = {*windowed};
  } else if (const auto replacing = find_replacing_mask(graph, value)) {
    terms = {*replacing};
  } else {
    masked = before_regrouping_rows(graph, value);
    terms = commuted(graph, masked, BinaryFunction::add);
  }
  for (const auto& [unmasked, mask] : terms) {
    std::optional<Scores> inner = find_scores(graph, unmasked, depth + 1);
    if (!inner) continue;
    inner->is_reshaped |= masked != value;
    if (inner->is_reshaped && !inner->masks.empty() && inner->view != graph.shape(masked)) continue;
    inner->view = graph.shape(masked);
    inner->masks.push_back(mask);
    return inner;
  }
  return std::nullopt;
}

inline ValueId additive_mask(Rewriter& graph, const Scores& scores) {
  ValueId total = no_value;
  for (const ValueId mask : scores.masks)
    total = total == no_value ? mask : graph.add(op::Binary{BinaryFunction::add}, {total, mask});
  return total;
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
  if (const auto expand = graph.producer<op::Expand>(column)) column = expand->inputs[0];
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

inline std::optional<Weighting> find_weighting(Rewriter& graph, ValueId weights) {
  weights = unrounded(graph, before_regrouping_rows(graph, weights));
  const auto select = graph.producer<op::Where>(weights);
  if (select) {
    const auto test = graph.producer(select->inputs[0], UnaryFunction::is_nan);
    weights = select->inputs[2];
    if (!test || test->inputs[0] != weights || graph.number(select->inputs[1]) != 0.0) return std::nullopt;
  }
  const ValueId with_sinks = with_last_column(graph, weights);
  const auto softmax = graph.producer<op::Softmax>(with_sinks != no_value ? with_sinks : weights);
  const int rank = graph.shape(weights).rank();
  if (!softmax || softmax->op.as<op::Softmax>()->log || (rank != 3 && rank != 4) ||
      !graph.is_f32(softmax->inputs[0]) ||
      axis_from_front(softmax->op.as<op::Softmax>()->axis, rank) != rank - 1) {
    return std::nullopt;
  }
  Weighting weighting{*softmax, unrounded(graph, softmax->inputs[0]), no_value, select.has_value()};
  if (with_sinks == no_value) return weighting;
  const auto concat = graph.producer<op::Concat>(before_subtracting_max(graph, weighting.scores));
  if (!concat || concat->inputs.size() != 2 || axis_from_front(concat->op.as<op::Concat>()->axis, 4) != 3)
    return std::nullopt;
  weighting.scores = concat->inputs[0];
  weighting.sinks = sinks_in(graph, concat->inputs[1]);
  return weighting.sinks != no_value ? std::optional(weighting) : std::nullopt;
}

/// Exporters transpose keys and then reshape their stack of matrices. This puts the transposition last.
inline ValueId with_transpose_last(Rewriter& graph, ValueId keys) {
  const auto reshape = graph.producer<op::Reshape>(keys);
  const auto moved = reshape ? transposition(graph, reshape->inputs[0]) : std::nullopt;
  const bool swaps = moved && (moved->permutation == Axes{0, 2, 1} || moved->permutation == Axes{0, 1, 3, 2});
  const ValueId sunk = swaps ? sink_transpose_through_reshape(graph, *reshape) : no_value;
  return sunk != no_value ? sunk : keys;
}

/// Queries, keys and values as [batch, tokens, heads, size], from products on heads of rank 3 or 4.
inline std::vector<ValueId> plain_heads(Rewriter& graph, const Node& mixing, Scores& scores) {
  const Node product = *graph.producer(scores.product);
  const int rank = scores.view.rank();
  if ((rank != 3 && rank != 4) || !masks_fit(graph, graph.shape(scores.product), scores.view)) return {};
  std::vector<ValueId> inputs = {product.inputs[0], product.inputs[1], mixing.inputs[1]};
  for (const int side : {0, 1}) take_scale(graph, inputs[side], scores.scale);
  if (rank == 4) inputs[1] = with_transpose_last(graph, inputs[1]);
  const bool features_last[] = {true, product.op.as<op::MatMul>()->transpose_b,
                                !mixing.op.as<op::MatMul>()->transpose_b};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (graph.shape(inputs[i]).rank() != rank) return {};
    if (rank == 3) inputs[i] = graph.add(op::Unsqueeze{}, {inputs[i], graph.integers({0})});
    inputs[i] = graph.transposed(inputs[i], features_last[i] ? Axes{0, 2, 1, 3} : Axes{0, 3, 1, 2});
  }
  return inputs;
}

/// The same from products on stacks of matrices of fixed sizes, as TFLite's converters write them. Each
/// matrix of queries has the rows of all the heads that share a matrix of keys.
inline std::vector<ValueId> stacked_heads(Rewriter& graph, const Node& mixing, Scores& scores) {
  const Node product = *graph.producer(scores.product);
  const Shape stack = graph.shape(scores.product);
  const Shape weights = graph.shape(mixing.inputs[0]);
  if (!stack.is_static() || !scores.view.is_static() || !weights.is_static() || stack.count() == 0 ||
      scores.view.count() != stack.count() || scores.view.rank() > 4 || stack.rank() < 2 ||
      weights.rank() < 2)
    return {};
  Shape view = joined(Shape::filled(4 - scores.view.rank(), 1), scores.view);
  // Masks that serve every head leave the choice of a batch free, and the operands' own needs no transposes.
  const auto serves_all = [&](ValueId mask) {
    const Shape shape = graph.shape(mask);
    return shape.is_static() && shape.count(0, std::max(shape.rank() - 2, 0)) == 1;
  };
  if (stack.rank() == 4 && view.count(0, 2) % stack[0] == 0 &&
      std::all_of(scores.masks.begin(), scores.masks.end(), serves_all))
    view = {stack[0], view.count(0, 2) / stack[0], view[2], view[3]};
  const std::int64_t rows = stack[stack.rank() - 2];
  if (view[3] != stack.back() || weights[weights.rank() - 2] != rows || rows % view[2] != 0 ||
      view[1] % (rows / view[2]) != 0)
    return {};
  std::vector<ValueId> inputs = {product.inputs[0], product.inputs[1], mixing.inputs[1]};
  const bool features_last[] = {true, product.op.as<op::MatMul>()->transpose_b,
                                !mixing.op.as<op::MatMul>()->transpose_b};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (i < 2) take_scale(graph, inputs[i], scores.scale);
    if (!features_last[i]) inputs[i] = with_transpose_last(graph, inputs[i]);
    const Shape given = graph.shape(inputs[i]);
    if (!given.is_static() || given.rank() < 2) return {};
    Axes order = identity_permutation(given.rank());
    if (!features_last[i]) std::iter_swap(order.end() - 2, order.end() - 1);
    const std::int64_t size = given[static_cast<int>(order.back())];
    const Shape heads = i == 0 ? Shape{view[0], view[1], view[2], size}
                               : Shape{view[0], view[1] / (rows / view[2]), view[3], size};
    // An operand that is broadcast has fewer elements.
    if (given.count() != heads.count()) return {};
    inputs[i] = graph.reshaped(graph.transposed(inputs[i], order), heads);
    if (i < 2) take_scale(graph, inputs[i], scores.scale);
    inputs[i] = graph.transposed(inputs[i], {0, 2, 1, 3});
  }
  return inputs;
}

INLAY_INLINE ValueId fuse_attention(Rewriter& graph, const Node& node) {
  if (!bare_product(graph, node.outputs[0]) || !graph.has_one_reader(node.inputs[0])) return no_value;
  const std::optional<Weighting> weighting = find_weighting(graph, node.inputs[0]);
  std::optional<Scores> scores = weighting ? find_scores(graph, weighting->scores) : std::nullopt;
  if (!scores) return no_value;
  const bool stacked = scores->is_reshaped || graph.shape(scores->product).rank() != scores->view.rank() ||
                       before_regrouping_rows(graph, node.inputs[0]) != node.inputs[0];
  if (stacked && weighting->sinks != no_value) return no_value;
  std::vector<ValueId> inputs =
      stacked ? stacked_heads(graph, node, *scores) : plain_heads(graph, node, *scores);
  const op::GroupQueryAttention grouped{.scale = static_cast<float>(scores->scale),
                                        .softcap = scores->softcap,
                                        .zero_masked_rows = false,
                                        .zero_nan_rows = weighting->zero_nan_rows};
  if (inputs.empty() || !std::isnormal(grouped.scale)) return no_value;
  inputs.push_back(additive_mask(graph, *scores));
  ValueId y = attend_in_groups(graph, weighting->softmax, grouped, inputs, weighting->sinks);
  if (y == no_value && grouped.softcap == 0 && weighting->sinks == no_value) {
    const op::Attention plain{.scale = grouped.scale, .zero_nan_rows = grouped.zero_nan_rows};
    y = graph.add_for(weighting->softmax, plain, inputs);
  }
  y = graph.transposed(y, {0, 2, 1, 3});
  if (stacked) return graph.reshaped(y, graph.shape(node.outputs[0]));
  return scores->view.rank() == 3 ? graph.add(op::Squeeze{}, {y, graph.integers({0})}) : y;
}

/// A product with constant float weights and bias, and the views that lead from it to an input of Attention.
struct Projection {
  Node product;
  std::vector<Node> views;

  bool transposed() const { return product.op.as<op::MatMul>()->transpose_b; }
};

inline std::optional<Projection> find_projection(const Rewriter& graph, ValueId value) {
  std::vector<Node> views;
  for (auto node = graph.producer(value); node && graph.has_one_reader(node->outputs[0]);
       node = graph.producer(node->inputs[0])) {
    if (node->op.kind() == OpKind::reshape || node->op.is<op::Transpose>()) {
      views.insert(views.begin(), *node);
      continue;
    }
    const auto* product = node->op.as<op::MatMul>();
    const auto plain_constant = [&](ValueId id) { return graph.is_constant(id) && graph.is_f32(id); };
    if (product == nullptr || !product->activation.is_identity() || node->inputs.size() > 3 ||
        !graph.is_f32(node->inputs[0]) || !graph.is_f32(node->outputs[0]) ||
        !graph.is_constant(node->inputs[1]) || !is_float(graph[node->inputs[1]].type) ||
        !std::all_of(node->inputs.begin() + 2, node->inputs.end(), plain_constant) ||
        graph.shape(node->inputs[1]).rank() != 2) {
      break;
    }
    return Projection{*node, std::move(views)};
  }
  return std::nullopt;
}

/// One wide product in place of those for q, k and v, whose slices Attention reads through strides.
inline ValueId join_projections(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::Attention>()) return no_value;
  std::vector<std::pair<std::size_t, Projection>> joined;
  for (const std::size_t input : {2, 1, 0}) {
    std::optional<Projection> projection = find_projection(graph, node.inputs[input]);
    if (!projection) continue;
    const Projection& first = joined.empty() ? *projection : joined.front().second;
    if (first.product.inputs[0] == projection->product.inputs[0] &&
        first.transposed() == projection->transposed()) {
      joined.insert(joined.begin(), {input, std::move(*projection)});
    }
  }
  if (joined.size() < 2) return no_value;
  // Joining copies the weights, which the other branch of a merged decoder still has as they were.
  const std::size_t most_bytes = graph.is_optimistic() ? 4 << 20 : 256 << 10;
  if (graph[joined.front().second.product.inputs[1]].view().bytes() > most_bytes) return no_value;

  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  for (const auto& [input, projection] : joined) {
    const ValueId bias = projection.product.input(op::product_bias);
    const auto columns = static_cast<std::size_t>(graph.shape(projection.product.outputs[0]).back());
    weights.push_back(projection.product.inputs[1]);
    biases.push_back(bias != no_value ? bias : graph.floats(std::vector<float>(columns)));
  }
  const Projection& first = joined.front().second;
  const ValueId all = graph.repeat(
      first.product, {first.product.inputs[0], graph.add(op::Concat{first.transposed() ? 0 : 1}, weights),
                      graph.add(op::Concat{0}, biases)});
  std::vector<ValueId> inputs = node.inputs;
  std::int64_t start = 0;
  for (const auto& [input, projection] : joined) {
    const std::int64_t end = start + graph.shape(projection.product.outputs[0]).back();
    inputs[input] =
        graph.add(op::Slice{}, {all, graph.integers({start}), graph.integers({end}), graph.integers({-1})});
    for (const Node& view : projection.views) {
      std::vector<ValueId> arguments = view.inputs;
      arguments[0] = inputs[input];
      inputs[input] = graph.repeat(view, arguments);
    }
    start = end;
  }
  return graph.repeat(node, inputs);
}

INLAY_INLINE std::span<const Rule> joining_rules() {
  static constexpr Rule rules[] = {fold_constant, join_projections};
  return rules;
}

}  // namespace inlay::detail
