#pragma once

// Recognises layer and RMS normalisation that exporters spell out.

#include <algorithm>

#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// A mean of `x` that keeps its axes, over all of them from `axis` on.
struct TrailingMean {
  ValueId x;
  std::int64_t axis;
};

inline ValueId before_reshaping(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer(value);
  return node && node->op.kind() == OpKind::reshape && !graph.is_quantized(node->inputs[0]) ? node->inputs[0]
                                                                                            : value;
}

/// The axes may also be dropped, and come back by a reshape to `used`.
inline std::optional<TrailingMean> trailing_mean(const Rewriter& graph, ValueId value, const Shape& used) {
  const auto node = graph.producer<op::Reduce>(before_reshaping(graph, value));
  if (!node || !graph.is_f32(node->outputs[0]) || !graph.is_f32(node->inputs[0])) return std::nullopt;
  Shape kept = graph.shape(node->inputs[0]);
  std::optional<Axes> axes = graph.axes(node->input(1), kept.rank());
  if (node->op.as<op::Reduce>()->function != op::ReduceFunction::mean || !axes || axes->empty())
    return std::nullopt;
  std::sort(axes->begin(), axes->end());
  const bool trailing = std::adjacent_find(axes->begin(), axes->end()) == axes->end() &&
                        axes->front() + std::ssize(*axes) == kept.rank();
  std::fill(kept.begin() + axes->front(), kept.end(), 1);
  return trailing && kept == used ? std::optional(TrailingMean{node->inputs[0], axes->front()})
                                  : std::nullopt;
}

/// variance(x) + epsilon, or mean(x^2) + epsilon if there is no `mean`.
struct Spread {
  ValueId x = no_value;
  ValueId mean = no_value;
  op::Normalize normalize;
};

inline std::optional<Spread> spread_under(const Rewriter& graph, ValueId value, UnaryFunction root_function) {
  const auto root = graph.producer(value, root_function);
  const auto sum =
      root ? graph.producer(before_reshaping(graph, root->inputs[0]), BinaryFunction::add) : std::nullopt;
  if (!sum) return std::nullopt;
  const int side = graph.number(sum->inputs[0]) ? 0 : 1;
  const std::optional<double> epsilon = graph.number(sum->inputs[side]);
  const auto variance = trailing_mean(graph, sum->inputs[1 - side], graph.shape(value));
  if (!epsilon || !variance) return std::nullopt;

  Spread spread{.normalize = {variance->axis, static_cast<float>(*epsilon), false}};
  const auto square = graph.producer(variance->x, UnaryFunction::square);
  const auto difference = square ? graph.producer(square->inputs[0], BinaryFunction::sub)
                                 : graph.producer(variance->x, BinaryFunction::squared_difference);
  const auto is_centred = [&](const Node& subtraction) {
    const auto mean = trailing_mean(graph, subtraction.inputs[1], graph.shape(subtraction.inputs[1]));
    return mean && mean->x == subtraction.inputs[0] && mean->axis == variance->axis;
  };
  if (difference && is_centred(*difference)) {
    spread.x = difference->inputs[0];
    spread.mean = difference->inputs[1];
  } else if (square) {
    spread.x = square->inputs[0];
    spread.normalize.rms = true;
  } else {
    return std::nullopt;
  }
  return spread;
}

inline ValueId normalize_if_centred(Rewriter& graph, ValueId numerator, const std::optional<Spread>& spread) {
  if (!spread) return no_value;
  const auto difference = graph.producer(numerator, BinaryFunction::sub);
  const bool centred = spread->normalize.rms
                           ? numerator == spread->x
                           : difference && difference->inputs == std::vector{spread->x, spread->mean};
  return centred ? graph.add(spread->normalize, {spread->x}) : no_value;
}

/// Keras writes x * factor + (bias - mean * factor), with factor = rsqrt(variance + epsilon) * scale.
inline ValueId fuse_distributed_normalization(Rewriter& graph, ValueId scaled, ValueId shift) {
  const auto product = graph.producer(scaled, BinaryFunction::mul);
  const auto offset = graph.producer(shift, BinaryFunction::sub);
  if (!product || !offset) return no_value;
  for (const ValueId factor : product->inputs) {
    const auto factors = graph.producer(factor, BinaryFunction::mul);
    for (const ValueId root : factors ? factors->inputs : std::vector{factor}) {
      const auto spread = spread_under(graph, root, UnaryFunction::rsqrt);
      if (!spread || spread->normalize.rms || other_factor(graph, scaled, factor) != spread->x ||
          other_factor(graph, offset->inputs[1], factor) != spread->mean) {
        continue;
      }
      ValueId y = graph.add(spread->normalize, {spread->x});
      if (factors) y = graph.add(op::Binary{BinaryFunction::mul}, {y, other_factor(graph, factor, root)});
      return graph.add(op::Binary{BinaryFunction::add}, {y, offset->inputs[0]});
    }
  }
  return no_value;
}

INLAY_INLINE ValueId fuse_normalization(Rewriter& graph, const Node& node) {
  const ValueId y = node.outputs[0];
  if (!node.op.is<op::Binary>() || !graph.is_f32(y)) return no_value;
  if (graph.producer(y, BinaryFunction::div)) {
    return normalize_if_centred(graph, node.inputs[0],
                                spread_under(graph, node.inputs[1], UnaryFunction::sqrt));
  }
  const bool multiplies = graph.producer(y, BinaryFunction::mul).has_value();
  if (!multiplies && !graph.producer(y, BinaryFunction::add)) return no_value;
  for (const int side : {0, 1}) {
    const ValueId a = node.inputs[side];
    const ValueId b = node.inputs[1 - side];
    const ValueId fused = multiplies
                              ? normalize_if_centred(graph, a, spread_under(graph, b, UnaryFunction::rsqrt))
                              : fuse_distributed_normalization(graph, a, b);
    if (fused != no_value) return fused;
  }
  return no_value;
}

/// Whether `parameter` is a constant that spans exactly the axes of `shape` from `axis` on.
inline bool spans_axes(const TensorInfo& parameter, const Shape& shape, int axis) {
  const int leading = shape.rank() - parameter.shape.rank();
  if (!parameter.is_constant() || parameter.type != DataType::f32 || leading < 0) return false;
  for (int i = 0; i < shape.rank(); ++i) {
    if ((i < leading ? 1 : parameter.shape[i - leading]) != (i < axis ? 1 : shape[i])) return false;
  }
  return true;
}

INLAY_INLINE ValueId fuse_normalization_affine(Rewriter& graph, const Node& node) {
  const ValueId y = node.outputs[0];
  const bool scales = graph.producer(y, BinaryFunction::mul).has_value();
  if (!scales && !graph.producer(y, BinaryFunction::add)) return no_value;
  const std::size_t position = scales ? 1 : 2;
  for (const int side : {0, 1}) {
    const auto normalize = graph.producer<op::Normalize>(node.inputs[side]);
    const Shape shape = graph.shape(node.inputs[side]);
    if (!normalize || normalize->inputs.size() > position || !graph.has_one_reader(node.inputs[side]) ||
        !shape.has_rank())
      continue;
    const TensorInfo parameter = graph[node.inputs[1 - side]];
    const auto axis = axis_from_front(normalize->op.as<op::Normalize>()->axis, shape.rank());
    if (!spans_axes(parameter, shape, axis)) continue;
    std::vector<ValueId> inputs = normalize->inputs;
    inputs.resize(position, no_value);
    inputs.push_back(graph.reshaped(node.inputs[1 - side], {parameter.shape.count()}));
    return graph.repeat(*normalize, inputs);
  }
  return no_value;
}

}  // namespace inlay::detail
