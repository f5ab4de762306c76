#pragma once

// Recognises softmax(cap(scale * q k^T) + mask) v, and joins the products that feed it.

#include <algorithm>
#include <cmath>

#include <inlay/detail/passes/attention/causal.hpp>
#include <inlay/detail/passes/attention/grouped_heads.hpp>
#include <inlay/detail/passes/attention/padding.hpp>
#include <inlay/detail/passes/attention/scores.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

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
  const bool in_halves = graph.is_generating() || before_widening(graph, node.inputs[1]) != no_value;
  const std::optional<Weighting> weighting = find_weighting(graph, node.inputs[0], in_halves);
  std::optional<Scores> scores = weighting ? find_scores(graph, weighting->scores, in_halves) : std::nullopt;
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
  ValueId y =
      attend_in_groups(graph, weighting->softmax, grouped, inputs, weighting->sinks, scores->replaced);
  if (y == no_value && grouped.softcap == 0 && weighting->sinks == no_value && scores->replaced == no_value) {
    // A head as wide as an autoencoder's makes products that are large enough by themselves.
    constexpr std::int64_t widest_head = 256;
    if (inputs[2] != no_value && graph.shape(inputs[2]).rank() == 4 &&
        graph.shape(inputs[2]).back() > widest_head)
      return no_value;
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
  // An encoder's attention is a GroupQueryAttention if it replaces scores.
  if (!node.op.is<op::Attention>() &&
      !(node.op.is<op::GroupQueryAttention>() && node.input(op::attention_replaced) != no_value))
    return no_value;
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
  static constexpr Rule rules[] = {fold_constant, merge_views, drop_causal_mask, narrow_padding_mask,
                                   join_projections};
  return rules;
}

}  // namespace inlay::detail
