#pragma once

// Finds what a value was made from, for the rules that look for a pattern.

#include <utility>

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

inline bool only_reshapes(const Op* op) {
  return op != nullptr && op->kind() == OpKind::reshape && !op->is<op::Reinterpret>();
}

/// Both orders of the operands of the operator that computes `value`; none if that is another.
inline std::vector<std::pair<ValueId, ValueId>> commuted(const Rewriter& graph, ValueId value,
                                                         BinaryFunction function) {
  const auto node = graph.producer(value, function);
  if (!node) return {};
  return {{node->inputs[0], node->inputs[1]}, {node->inputs[1], node->inputs[0]}};
}

/// The factor beside `known` in the product that computes `value`, or `no_value`.
inline ValueId other_factor(const Rewriter& graph, ValueId value, ValueId known) {
  for (const auto& [factor, other] : commuted(graph, value, BinaryFunction::mul)) {
    if (factor == known) return other;
  }
  return no_value;
}

/// The 16-bit floats that `value` is the f32 form of, or `no_value`.
inline ValueId before_widening(const Rewriter& graph, ValueId value) {
  const auto cast = graph.producer<op::Cast>(value);
  return cast && graph.is_f32(value) && is_half(graph[cast->inputs[0]].type) ? cast->inputs[0] : no_value;
}

/// The x of which `value` has each slice along `axis` several times in a row, or `no_value`.
inline ValueId before_repeating(Rewriter& graph, ValueId value, int axis) {
  if (const auto moved = transposition(graph, value)) {
    // Transposes have been merged, unless the rules were cut short.
    const ValueId x =
        transposition(graph, moved->source)
            ? no_value
            : before_repeating(graph, moved->source, static_cast<int>(moved->source_axis(axis)));
    return x != no_value ? graph.transposed(x, moved->permutation) : no_value;
  }
  const auto last = graph.producer(value);
  if (!last) return no_value;
  const auto expand =
      graph.producer<op::Expand>(last->op.kind() == OpKind::reshape ? last->inputs[0] : value);
  if (!expand) return no_value;
  const Shape narrow = graph.shape(expand->inputs[0]);
  const Shape wide = graph.shape(expand->outputs[0]);
  if (!narrow.has_rank() || narrow.rank() != wide.rank()) return no_value;

  // The sizes of `narrow` that are not 1, and how many of them lie before the axis that is expanded.
  Axes kept;
  std::int64_t copies = 1;
  std::size_t before = 0;
  for (int i = 0; i < narrow.rank(); ++i) {
    if (narrow[i] == 1 && wide[i] > 1 && copies == 1) {
      copies = wide[i];
      before = kept.size();
    } else if (narrow[i] != wide[i]) {
      return no_value;
    } else if (narrow[i] != 1) {
      kept.push_back(narrow[i]);
    }
  }
  Shape shape = graph.shape(value);
  if (copies == 1 || shape[axis] < copies || shape[axis] % copies != 0) return no_value;
  shape[axis] /= copies;
  Axes wanted;
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape[i] != 1) wanted.push_back(shape[i]);
    if (i == axis && wanted.size() != before) return no_value;
  }
  return wanted == kept ? graph.reshaped(expand->inputs[0], shape) : no_value;
}

}  // namespace inlay::detail
