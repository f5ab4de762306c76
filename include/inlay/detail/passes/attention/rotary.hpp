#pragma once

// Recognises rotary embedding. Exporters spell it as x * cos + quarter_turn(x) * sin with each angle given
// twice, or as the two coordinates (a * cos - b * sin, b * cos + a * sin).

#include <cstring>

#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/passes/sizes.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Every `step`th element of the rows of `source`, from `start` on.
struct RowSlice {
  ValueId source = no_value;
  std::int64_t start = 0;
  std::int64_t step = 1;
};

inline bool same_leading_axes(const Shape& a, const Shape& b, int count) {
  return count >= 0 && a.rank() >= count && b.rank() >= count &&
         std::equal(a.begin(), a.begin() + count, b.begin());
}

inline std::optional<RowSlice> row_slice(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer<op::Slice>(value);
  if (!node) return std::nullopt;
  const Shape whole = graph.shape(node->inputs[0]);
  const int last = whole.rank() - 1;
  const ValueId steps = node->input(4);
  const auto axes = node->input(3) != no_value ? graph.axes(node->inputs[3], whole.rank())
                                               : identity_permutation(std::max(whole.rank(), 0));
  if (!axes || !same_leading_axes(whole, graph.shape(value), last) || !is_number(whole.back()) ||
      !graph.is_constant(node->inputs[1]) || (steps != no_value && !graph.is_constant(steps)))
    return std::nullopt;
  const Axes starts = graph[node->inputs[1]].integers();
  const Axes strides = steps != no_value ? graph[steps].integers() : Axes(starts.size(), 1);
  RowSlice slice{node->inputs[0]};
  for (std::size_t i = 0; i < std::min({starts.size(), axes->size(), strides.size()}); ++i) {
    if ((*axes)[i] == last) {
      slice = {slice.source, starts[i] < 0 ? starts[i] + whole.back() : starts[i], strides[i]};
    } else if (strides[i] != 1) {
      return std::nullopt;
    }
  }
  return slice;
}

inline ValueId row_start(Rewriter& graph, ValueId x, std::int64_t end, std::int64_t step = 1) {
  return graph.add(op::Slice{}, {x, graph.integers({0}), graph.integers({end}), graph.integers({-1}),
                                 graph.integers({step})});
}

/// The input of a reshape that only adds or drops a fifth axis of size 1, or `no_value`.
inline ValueId across_fifth_axis(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer(value);
  const bool fits = node && node->op.kind() == OpKind::reshape &&
                    graph.shape(value).rank() + graph.shape(node->inputs[0]).rank() == 4 + 5 &&
                    same_leading_axes(graph.shape(value), graph.shape(node->inputs[0]), 4);
  return fits ? node->inputs[0] : no_value;
}

/// The heads whose pairs have the coordinates a and b, or `no_value`.
inline ValueId split_into(Rewriter& graph, ValueId a, ValueId b, bool interleaved) {
  Shape shape = graph.shape(a);
  if (shape.rank() != 4 || shape != graph.shape(b) || shape.back() <= 0) return no_value;
  const std::int64_t pairs = shape.back();
  const bool stacked = interleaved && across_fifth_axis(graph, a) != no_value;
  const auto first = row_slice(graph, stacked ? across_fifth_axis(graph, a) : a);
  const auto second = row_slice(graph, stacked ? across_fifth_axis(graph, b) : b);
  if (!first || !second || first->source != second->source || first->start != 0 ||
      second->start != (interleaved ? 1 : pairs))
    return no_value;
  if (stacked) {
    shape[3] = 2 * pairs;
    return graph.shape(first->source).back() == 2 ? graph.reshaped(first->source, shape) : no_value;
  }
  const std::int64_t step = interleaved ? 2 : 1;
  if (first->step != step || second->step != step) return no_value;
  return graph.shape(first->source).back() == 2 * pairs ? first->source
                                                        : row_start(graph, first->source, 2 * pairs);
}

struct Coordinates {
  ValueId a = no_value;
  ValueId b = no_value;
  bool interleaved = false;
};

inline std::optional<Node> row_concat(const Rewriter& graph, ValueId value) {
  auto node = graph.producer<op::Concat>(value);
  const int rank = graph.shape(value).rank();
  return node && rank > 0 && axis_from_front(node->op.as<op::Concat>()->axis, rank) == rank - 1
             ? node
             : std::nullopt;
}

/// The coordinates that heads are put together from.
inline std::optional<Coordinates> joined_from(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer(value);
  if (!node || graph.shape(value).rank() != 4) return std::nullopt;
  const bool interleaved = node->op.kind() == OpKind::reshape;
  const auto concat = row_concat(graph, interleaved ? node->inputs[0] : value);
  if (!concat || concat->inputs.size() != 2) return std::nullopt;
  if (!interleaved) return Coordinates{concat->inputs[0], concat->inputs[1], false};
  const Shape stack = graph.shape(node->inputs[0]);
  if (stack.rank() != 5 || !same_leading_axes(stack, graph.shape(value), 3)) return std::nullopt;
  return Coordinates{across_fifth_axis(graph, concat->inputs[0]), across_fifth_axis(graph, concat->inputs[1]),
                     true};
}

inline bool has_each_angle_twice(const TensorInfo& table, bool interleaved) {
  const std::size_t run = size_of(table.type) * (interleaved ? 1 : table.shape.back() / 2);
  for (std::size_t at = 0; at < table.view().bytes(); at += 2 * run) {
    if (std::memcmp(table.as<char>() + at, table.as<char>() + at + run, run) != 0) return false;
  }
  return true;
}

/// Whether each row of the node's result comes from one row of its first input, element for element.
inline bool keeps_rows(const Rewriter& graph, const Node& node) {
  const Op& op = node.op;
  const Shape x = graph.shape(node.inputs[0]);
  if (x.rank() < 1 || x.back() != graph.shape(node.outputs[0]).back()) return false;
  if (op.is<op::Binary>()) return graph.number(node.inputs[1]).has_value();
  if (const auto* gather = op.as<op::Gather>())
    return axis_from_front(gather->axis, x.rank()) != x.rank() - 1;
  if (const auto* gather = op.as<op::GatherND>())
    return gather->batch_dims == 0 && x.rank() > 1 && row_length(graph.shape(node.inputs[1])) == 1;
  if (op.is<op::Slice>()) return node.input(4) == no_value || graph.number(node.inputs[4]) == 1.0;
  return op.is<op::Unary>() || op.is<op::Cast>();
}

/// Cosines or sines with one element for each pair, from some that are sure to have it twice; or `no_value`.
inline ValueId one_per_pair(Rewriter& graph, ValueId value, bool interleaved, int depth = 0) {
  constexpr int deepest = 12;
  Shape shape = graph.shape(value);
  if (depth == deepest || shape.rank() < 1 || shape.back() <= 0 || shape.back() % 2 != 0 ||
      graph.is_quantized(value))
    return no_value;
  const std::int64_t pairs = shape[shape.rank() - 1] /= 2;
  if (graph.is_constant(value)) {
    // Every layer asks about the same long table.
    const ValueId key = 2 * value + (interleaved ? 1 : 0);
    if (graph.notes.emplace(key, no_value).second && has_each_angle_twice(graph[value], interleaved))
      graph.notes[key] = interleaved ? row_start(graph, value, 2 * pairs, 2) : row_start(graph, value, pairs);
    return graph.notes[key];
  }
  const auto node = graph.producer(value);
  if (!node) return no_value;
  std::vector<ValueId> inputs = node->inputs;
  const Shape x = graph.shape(inputs[0]);
  if (row_concat(graph, value))
    return inputs == std::vector{inputs[0], inputs[0]} && (!interleaved || pairs == 1) ? inputs[0] : no_value;
  if (const ValueId once = interleaved ? before_repeating(graph, value, shape.rank() - 1) : no_value;
      once != no_value)
    return graph.shape(once) == shape ? once : no_value;
  const bool reshapes = node->op.kind() == OpKind::reshape;
  if (reshapes ? !interleaved && row_length(x) != 2 * pairs : !keeps_rows(graph, *node)) return no_value;
  inputs[0] = one_per_pair(graph, inputs[0], interleaved, depth + 1);
  if (inputs[0] == no_value) return no_value;
  return reshapes ? graph.reshaped(inputs[0], shape) : graph.repeat(*node, inputs);
}

/// PyTorch spells repeat_interleave with a GatherND of every cell of two axes in turn, which only merges
/// them.
inline ValueId gather_of_all_as_reshape(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::GatherND>() || node.op.as<op::GatherND>()->batch_dims != 0) return no_value;
  const TensorInfo cells = graph[node.inputs[1]];
  const Shape x = graph.shape(node.inputs[0]);
  if (!cells.is_constant() || x.rank() < 2 || cells.shape != Shape{multiply_dims(x[0], x[1]), 2})
    return no_value;
  const Axes coordinates = cells.integers();
  for (std::int64_t i = 0; i < cells.shape[0]; ++i) {
    if (coordinates[2 * i] != i / x[1] || coordinates[2 * i + 1] != i % x[1]) return no_value;
  }
  return graph.reshaped(node.inputs[0], graph.shape(node.outputs[0]));
}

/// Rotary on heads in either layout, with the angles that broadcast against one coordinate of them.
inline ValueId rotated(Rewriter& graph, ValueId x, ValueId cos, ValueId sin, bool interleaved) {
  const Shape heads = graph.shape(x);
  const Shape given = graph.shape(cos);
  if (!graph.is_f32(x) || !graph.is_f32(cos) || !graph.is_f32(sin) || given.rank() < 1 || given.rank() > 4 ||
      given.back() != heads[3] / 2)
    return no_value;
  const Shape angles = joined(Shape::filled(4 - given.rank(), 1), given);
  const auto has_tokens_on = [&](int axis) {
    return angles[3 - axis] == 1 &&
           (angles[axis] == 1 ? heads[axis] == 1 : heads_agree(graph, angles[axis], heads[axis]));
  };
  const int tokens = has_tokens_on(2) ? 2 : 1;
  const Shape sines = graph.shape(sin);
  if (!has_tokens_on(tokens) || (angles[0] != 1 && !heads_agree(graph, angles[0], heads[0])) ||
      !std::equal(
          given.begin(), given.end(), sines.begin(), sines.end(),
          [&](std::int64_t a, std::int64_t b) { return (a == 1) == (b == 1) && heads_agree(graph, a, b); }))
    return no_value;
  const auto table = [&](ValueId value) {
    const Shape shape = joined(Shape::filled(4 - given.rank(), 1), graph.shape(value));
    return graph.reshaped(value, {shape[0], shape[tokens], shape[3]});
  };
  const Axes order = {0, tokens, 3 - tokens, 3};
  return graph.transposed(
      graph.add(op::Rotary{interleaved}, {graph.transposed(x, order), table(cos), table(sin)}), order);
}

/// The x in -x, or `no_value`.
inline ValueId negated(const Rewriter& graph, ValueId value) {
  for (const auto& [factor, x] : commuted(graph, value, BinaryFunction::mul)) {
    if (graph.number(factor) == -1.0 && graph.shape(x) == graph.shape(value)) return x;
  }
  const auto node = graph.producer(value, UnaryFunction::neg);
  return node ? node->inputs[0] : no_value;
}

/// x * cos + (-b, a) * sin
inline ValueId fuse_quarter_turn(Rewriter& graph, const Node& node) {
  for (const auto& [straight, across] : commuted(graph, node.outputs[0], BinaryFunction::add)) {
    for (const auto& [turned, sin] : commuted(graph, across, BinaryFunction::mul)) {
      const auto parts = joined_from(graph, turned);
      const ValueId x =
          parts ? split_into(graph, parts->b, negated(graph, parts->a), parts->interleaved) : no_value;
      if (x == no_value) continue;
      const bool interleaved = parts->interleaved;
      const ValueId cos = one_per_pair(graph, other_factor(graph, straight, x), interleaved);
      return rotated(graph, x, cos, one_per_pair(graph, sin, interleaved), interleaved);
    }
  }
  return no_value;
}

/// (a * cos - b * sin, b * cos + a * sin)
inline ValueId fuse_turned_coordinates(Rewriter& graph, const Node& node) {
  const auto parts = joined_from(graph, node.outputs[0]);
  const auto difference = parts ? graph.producer(parts->a, BinaryFunction::sub) : std::nullopt;
  if (!difference) return no_value;
  for (const auto& [a, cos] : commuted(graph, difference->inputs[0], BinaryFunction::mul)) {
    for (const auto& [b, sin] : commuted(graph, difference->inputs[1], BinaryFunction::mul)) {
      for (const auto& [straight, across] : commuted(graph, parts->b, BinaryFunction::add)) {
        if (other_factor(graph, straight, b) != cos || other_factor(graph, across, a) != sin) continue;
        const ValueId x = split_into(graph, a, b, parts->interleaved);
        if (x != no_value) return rotated(graph, x, cos, sin, parts->interleaved);
      }
    }
  }
  return no_value;
}

/// Rotary itself passes on the part of a head that is not turned.
inline ValueId fuse_unturned_rest(Rewriter& graph, const Node& node) {
  if (node.inputs.size() != 2 || !row_concat(graph, node.outputs[0])) return no_value;
  const auto after = transposition(graph, node.inputs[0]);
  const auto rotary = graph.producer<op::Rotary>(after ? after->source : node.inputs[0]);
  if (!rotary) return no_value;
  const auto before = transposition(graph, rotary->inputs[0]);
  const Axes order = after ? after->permutation : identity_permutation(4);
  if (order[3] != 3 || inverse(order) != (before ? before->permutation : identity_permutation(4)))
    return no_value;
  const auto front = row_slice(graph, before ? before->source : rotary->inputs[0]);
  const auto rest = row_slice(graph, node.inputs[1]);
  if (!front || !rest || front->source != rest->source || front->start != 0 || front->step != 1 ||
      rest->step != 1 || rest->start != graph.shape(node.inputs[0]).back() ||
      graph.shape(rest->source).back() != graph.shape(node.outputs[0]).back())
    return no_value;
  std::vector<ValueId> inputs = rotary->inputs;
  inputs[0] = graph.transposed(rest->source, inverse(order));
  return graph.transposed(graph.repeat(*rotary, inputs), order);
}

}  // namespace inlay::detail
