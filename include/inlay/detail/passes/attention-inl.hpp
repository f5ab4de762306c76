#pragma once

// Recognises softmax(scale * q k^T + mask) v, and joins the products that feed it.

#include <algorithm>
#include <cmath>

#include <inlay/detail/passes/rewriter.hpp>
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
  /// What is added to the scores. A Where that replaces scores is no such mask: it also hides NaNs.
  std::vector<ValueId> masks;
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

inline std::optional<Scores> find_scores(Rewriter& graph, ValueId value, int depth = 0) {
  constexpr int most_masks = 3;
  if (!graph.has_one_reader(value)) return std::nullopt;
  Scores scores{value};
  while (take_scale(graph, scores.product, scores.scale)) {
    if (!graph.has_one_reader(scores.product)) return std::nullopt;
  }
  if (bare_product(graph, scores.product)) return scores;
  if (depth == most_masks) return std::nullopt;
  std::vector<std::pair<ValueId, ValueId>> terms;
  if (const auto sum = graph.producer(value, BinaryFunction::add)) {
    terms = {{sum->inputs[0], sum->inputs[1]}, {sum->inputs[1], sum->inputs[0]}};
  } else if (const auto windowed = find_reshaped_mask(graph, value)) {
    terms = {*windowed};
  }
  for (const auto& [unmasked, mask] : terms) {
    std::optional<Scores> inner = find_scores(graph, unmasked, depth + 1);
    if (!inner) continue;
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
                      return a == b || a > 1 || (!is_number(a) && graph.is_optimistic());
                    });
}

INLAY_INLINE ValueId fuse_attention(Rewriter& graph, const Node& node) {
  if (!bare_product(graph, node.outputs[0]) || !graph.has_one_reader(node.inputs[0])) return no_value;
  op::Attention attention;
  ValueId weights = node.inputs[0];
  if (const auto select = graph.producer<op::Where>(weights)) {
    const auto test = graph.producer(select->inputs[0], UnaryFunction::is_nan);
    weights = select->inputs[2];
    if (!test || test->inputs[0] != weights || graph.number(select->inputs[1]) != 0.0) return no_value;
    attention.zero_nan_rows = true;
  }
  const auto softmax = graph.producer<op::Softmax>(weights);
  const int rank = graph.shape(weights).rank();
  if (!softmax || softmax->op.as<op::Softmax>()->log || (rank != 3 && rank != 4) ||
      !graph.is_f32(softmax->inputs[0]) ||
      axis_from_front(softmax->op.as<op::Softmax>()->axis, rank) != rank - 1) {
    return no_value;
  }
  std::optional<Scores> scores = find_scores(graph, softmax->inputs[0]);
  if (!scores || !masks_fit(graph, graph.shape(scores->product), graph.shape(weights))) return no_value;
  const Node product = *graph.producer(scores->product);
  std::vector<ValueId> inputs = {product.inputs[0], product.inputs[1], node.inputs[1]};
  for (const int side : {0, 1}) take_scale(graph, inputs[side], scores->scale);
  attention.scale = static_cast<float>(scores->scale);
  if (!std::isnormal(attention.scale)) return no_value;

  const bool features_last[] = {true, product.op.as<op::MatMul>()->transpose_b,
                                !node.op.as<op::MatMul>()->transpose_b};
  const ValueId first_axis = graph.integers({0});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (graph.shape(inputs[i]).rank() != rank) return no_value;
    if (rank == 3) inputs[i] = graph.add(op::Unsqueeze{}, {inputs[i], first_axis});
    inputs[i] = graph.transposed(inputs[i], features_last[i] ? Axes{0, 2, 1, 3} : Axes{0, 3, 1, 2});
  }
  inputs.push_back(additive_mask(graph, *scores));
  const ValueId y = graph.transposed(graph.add_for(*softmax, attention, inputs), {0, 2, 1, 3});
  return rank == 3 ? graph.add(op::Squeeze{}, {y, first_axis}) : y;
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
