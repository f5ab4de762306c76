#pragma once

// Removes what does nothing, folds constants, and brings equivalent spellings to one form for later passes.

#include <algorithm>
#include <cmath>
#include <limits>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/passes/chosen_tables.hpp>
#include <inlay/detail/passes/operands.hpp>
#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/passes/weights.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>

namespace inlay::detail {

inline bool all_equal(const TensorInfo& constant, double number) {
  if (!constant.is_constant() || constant.is_quantized()) return false;
  for (std::int64_t i = 0; i < constant.shape.count(); ++i) {
    if (constant.real(i) != number) return false;
  }
  return true;
}

/// The input that the node's output would equal, if their shapes and types agree.
inline ValueId unchanged_input(const Rewriter& graph, const Node& node) {
  const Op& op = node.op;
  const ValueId x = node.inputs[0];
  if (op.kind() == OpKind::reshape || op.is<op::Cast>() || op.is<op::Expand>() || op.is<op::Quantize>())
    return x;
  if (op.is<op::Concat>()) return node.inputs.size() == 1 ? x : no_value;
  if (op.is<op::Pad>()) return all_equal(graph[node.inputs[1]], 0) ? x : no_value;
  if (op.is<op::Slice>())
    return node.input(4) == no_value || all_equal(graph[node.inputs[4]], 1) ? x : no_value;
  if (const auto* unary = op.as<op::Unary>()) return unary->function.is_identity() ? x : no_value;
  if (const auto moved = op.is<op::Transpose>() ? transposition(graph, node.outputs[0]) : std::nullopt) {
    return std::is_sorted(moved->permutation.begin(), moved->permutation.end()) ? x : no_value;
  }
  const auto* binary = op.as<op::Binary>();
  if (binary == nullptr || !binary->activation.is_identity()) return no_value;
  const BinaryFunction function = binary->function;
  const bool additive = function == BinaryFunction::add || function == BinaryFunction::sub;
  if (!additive && function != BinaryFunction::mul && function != BinaryFunction::div &&
      function != BinaryFunction::pow)
    return no_value;
  if (all_equal(graph[node.inputs[1]], additive ? 0 : 1)) return x;
  const bool commutes = function == BinaryFunction::add || function == BinaryFunction::mul;
  return commutes && all_equal(graph[x], additive ? 0 : 1) ? node.inputs[1] : no_value;
}

INLAY_INLINE ValueId remove_identity(Rewriter& graph, const Node& node) {
  if (node.input(0) == no_value) return no_value;
  const ValueId x = unchanged_input(graph, node);
  if (x == no_value) return no_value;
  const bool keeps_shape = node.op.is<op::Cast>() || node.op.is<op::Reinterpret>() ||
                           same_shape(graph.shape(x), graph.shape(node.outputs[0]));
  return keeps_shape && same_storage(graph.stored(x), graph.stored(node.outputs[0])) ? x : no_value;
}

INLAY_INLINE ValueId merge_views(Rewriter& graph, const Node& node) {
  const ValueId y = node.outputs[0];
  if (node.op.is<op::Reinterpret>()) {
    const auto inner = graph.producer<op::Reinterpret>(node.inputs[0]);
    return inner ? graph.repeat(node, inner->inputs) : no_value;
  }
  if (only_reshapes(&node.op) && only_reshapes(graph.operation(node.inputs[0]))) {
    return graph.reshaped(graph.producer(node.inputs[0])->inputs[0], graph.shape(y));
  }
  const auto outer = node.op.is<op::Transpose>() ? transposition(graph, y) : std::nullopt;
  const auto inner = outer ? transposition(graph, outer->source) : std::nullopt;
  if (!outer || !inner) return no_value;
  Axes both;
  for (const std::int64_t axis : outer->permutation) both.push_back(inner->permutation[axis]);
  return graph.transposed(inner->source, both);
}

INLAY_INLINE ValueId fold_constant(Rewriter& graph, const Node& node) {
  // Wide enough for dequantised weights. Anything that grows more is cheaper to compute than to keep.
  constexpr std::uint64_t most_growth = 8;
  constexpr std::uint64_t always_folded_bytes = 1 << 20;
  constexpr std::uint64_t always_copied_bytes = 1 << 14;
  constexpr double most_operations = 1e9;
  if (node.op.kind() == OpKind::control || node.op.kind() == OpKind::dynamic || node.op.is<op::Custom>())
    return no_value;
  if (!std::all_of(node.inputs.begin(), node.inputs.end(),
                   [&](ValueId id) { return id == no_value || graph.is_constant(id); }))
    return no_value;
  std::vector<TensorInfo> inputs(node.inputs.size());
  std::vector<const TensorInfo*> present(inputs.size());
  std::uint64_t input_bytes = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == no_value) continue;
    present[i] = &(inputs[i] = graph[node.inputs[i]]);
    input_bytes += inputs[i].view().bytes();
  }
  TensorInfo output = graph[node.outputs[0]];
  const auto bytes = byte_size(output.type, output.shape);
  if (!bytes || *bytes > std::max(always_folded_bytes, most_growth * input_bytes) ||
      node.op.operations({present}, output.shape) > most_operations) {
    return no_value;
  }
  const auto evaluate = [&]() -> std::shared_ptr<const void> {
    return graph.afford_folding(*bytes, input_bytes) && evaluate_constants(node.op, present, {&output, 1})
               ? output.data
               : nullptr;
  };
  if (*bytes <= always_copied_bytes) return evaluate() ? graph.constant(output) : no_value;
  // Each graph has its own copies of small operands, such as axes, so those count by their elements.
  std::string how = to_string(node.op);
  std::vector<TensorInfo> sources = inputs;
  for (TensorInfo& source : sources) {
    const std::size_t size = source.is_constant() ? source.view().bytes() : 0;
    how += text(' ', size, ':');
    if (size == 0 || size > always_copied_bytes) continue;
    how.append(source.as<char>(), size);
    source.data = nullptr;
  }
  sources.push_back(output);
  output.data = graph.derive(how, sources, evaluate);
  return output.is_constant() ? graph.constant(output) : no_value;
}

/// Folded before all else, since every size that comes from it is a name until then.
inline ValueId fold_nonzero(Rewriter& graph, const Node& node) {
  constexpr std::int64_t most_elements = 1024;
  if (!node.op.is<op::NonZero>()) return no_value;
  const TensorInfo x = graph[node.inputs[0]];
  const TensorInfo* const inputs[] = {&x};
  TensorInfo cells = graph[node.outputs[0]];
  const bool folded = x.is_constant() && x.shape.count() <= most_elements &&
                      graph.afford(sizeof(std::int64_t) * x.shape.count() * x.shape.rank()) &&
                      evaluate_constants(node.op, inputs, {&cells, 1});
  return folded ? graph.constant(cells) : no_value;
}

/// Rebuilds a list of sizes from where each first appears, so that later steps are not kept apart to be
/// measured.
INLAY_INLINE ValueId measure_at_origin(Rewriter& graph, const Node& node) {
  const TensorInfo list = graph[node.outputs[0]];
  if (!list.elements || list.type != DataType::i64 || list.shape.rank() != 1 || node.op.is<op::Concat>())
    return no_value;
  if (node.op.is<op::ShapeOf>() && list.elements->size() == 1 &&
      graph.origin(list.elements->front().value) == node.inputs[0])
    return no_value;
  std::vector<ValueId> parts;
  for (const SymbolicElement& element : *list.elements) {
    parts.push_back(element.known ? graph.integers({element.value}) : graph.dimension(element.value));
    if (parts.back() == no_value) return no_value;
  }
  return parts.size() == 1 ? parts[0] : graph.add(op::Concat{0}, parts);
}

/// The same, except where a size first appears in what may be attention's scores, which a second reader would
/// keep from being fused. Those are measured after fusing.
inline ValueId measure_unless_at_scores(Rewriter& graph, const Node& node) {
  const auto elements = graph[node.outputs[0]].elements;
  const auto is_from_scores = [&](const SymbolicElement& element) {
    const ValueId origin = element.known ? no_value : graph.origin(element.value);
    const Op* op =
        graph.is_f32(origin) && graph.shape(origin).rank() == 4 ? graph.operation(origin) : nullptr;
    return op != nullptr && (op->is<op::Binary>() || op->is<op::Where>() || op->is<op::MatMul>());
  };
  return elements && std::none_of(elements->begin(), elements->end(), is_from_scores)
             ? measure_at_origin(graph, node)
             : no_value;
}

/// One constant index is a slice, which the planner can make a view.
inline ValueId gather_as_slice(Rewriter& graph, const Node& node) {
  const auto* gather = node.op.as<op::Gather>();
  if (gather == nullptr || !graph.number(node.inputs[1]) || graph[node.outputs[0]].elements) return no_value;
  const Shape shape = graph.shape(node.inputs[0]);
  if (!shape.has_rank()) return no_value;
  const std::int64_t axis = axis_from_front(gather->axis, shape.rank());
  const std::int64_t size = shape[static_cast<int>(axis)];
  const std::int64_t index = graph[node.inputs[1]].integers()[0];
  if (!is_number(size) || index < -size || index >= size) return no_value;
  const std::int64_t start = index < 0 ? index + size : index;
  const ValueId slice = graph.add(op::Slice{}, {node.inputs[0], graph.integers({start}),
                                                graph.integers({start + 1}), graph.integers({axis})});
  return graph.reshaped(slice, graph.shape(node.outputs[0]));
}

inline ValueId unary(Rewriter& graph, UnaryFunction function, ValueId x) {
  return graph.add(op::Unary{{function}}, {x});
}

/// Powers, squares and reciprocal roots in one spelling each.
inline ValueId respell_powers(Rewriter& graph, const Node& node) {
  const ValueId y = node.outputs[0];
  if (!is_float(graph[y].type)) return no_value;
  if (graph.producer(y, UnaryFunction::reciprocal)) {
    const auto root = graph.producer(node.inputs[0], UnaryFunction::sqrt);
    return root ? unary(graph, UnaryFunction::rsqrt, root->inputs[0]) : no_value;
  }
  if (!node.op.is<op::Binary>()) return no_value;
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  if (a == b && graph.producer(y, BinaryFunction::mul)) return unary(graph, UnaryFunction::square, a);
  if (graph.number(a) == 1.0 && graph.shape(a).rank() <= graph.shape(b).rank() &&
      graph.producer(y, BinaryFunction::div)) {
    return unary(graph, UnaryFunction::reciprocal, b);
  }
  if (!graph.number(b) || graph.shape(b).rank() > graph.shape(a).rank() ||
      !graph.producer(y, BinaryFunction::pow))
    return no_value;
  if (graph.number(b) == 2.0) return unary(graph, UnaryFunction::square, a);
  if (graph.number(b) == 3.0)
    return graph.add(op::Binary{BinaryFunction::mul}, {unary(graph, UnaryFunction::square, a), a});
  return no_value;
}

/// A maximum or minimum with one number is a clamp, which can be an activation.
inline ValueId bound_as_clamp(Rewriter& graph, const Node& node) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const ValueId y = node.outputs[0];
  const bool lower = graph.producer(y, BinaryFunction::max).has_value();
  if (!graph.is_f32(y) || (!lower && !graph.producer(y, BinaryFunction::min))) return no_value;
  for (const int side : {0, 1}) {
    const std::optional<double> number = graph.number(node.inputs[side]);
    const ValueId x = node.inputs[1 - side];
    if (!number || std::isnan(*number) || !same_shape(graph.shape(x), graph.shape(y))) continue;
    const auto bound = static_cast<float>(*number);
    return graph.add(
        op::Unary{lower ? Activation::clamp(bound, infinity) : Activation::clamp(-infinity, bound)}, {x});
  }
  return no_value;
}

inline ValueId merge_clamps(Rewriter& graph, const Node& node) {
  if (!graph.producer(node.outputs[0], UnaryFunction::clamp)) return no_value;
  const auto inner = graph.producer(node.inputs[0], UnaryFunction::clamp);
  if (!inner) return no_value;
  const Activation& first = inner->op.as<op::Unary>()->function;
  const Activation& second = node.op.as<op::Unary>()->function;
  if (!(first.alpha <= first.beta)) return no_value;
  const Activation both =
      Activation::clamp(static_cast<float>(second(first.alpha)), static_cast<float>(second(first.beta)));
  return graph.add(op::Unary{both}, inner->inputs);
}

/// An operator that broadcasts has no need of an Expand in front of it.
inline ValueId skip_expand(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::Binary>()) return no_value;
  for (const int side : {0, 1}) {
    const auto expand = graph.producer<op::Expand>(node.inputs[side]);
    if (!expand || !same_shape(graph.shape(node.inputs[1 - side]), graph.shape(node.outputs[0]))) continue;
    std::vector<ValueId> inputs = node.inputs;
    inputs[side] = expand->inputs[0];
    return graph.repeat(node, inputs);
  }
  return no_value;
}

/// Weights are packed from either orientation, so transposing them first would only cost a copy.
inline ValueId transpose_weights_in_place(Rewriter& graph, const Node& node) {
  const auto* product = node.op.as<op::MatMul>();
  const auto weights = product != nullptr ? transposition(graph, node.inputs[1]) : std::nullopt;
  if (!weights || weights->permutation != Axes{1, 0}) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  inputs[1] = weights->source;
  return graph.add(op::MatMul{!product->transpose_b, product->activation}, inputs,
                   graph.stored(node.outputs[0]));
}

/// A product takes any leading axes, so a reshape of those can go before it, out of the way of its epilogue.
INLAY_INLINE ValueId reshape_before_product(Rewriter& graph, const Node& node) {
  if (!only_reshapes(&node.op) || !graph.has_one_reader(node.inputs[0])) return no_value;
  const auto product = graph.producer<op::MatMul>(node.inputs[0]);
  if (!product || product->input(op::product_residual) != no_value ||
      graph.shape(product->inputs[1]).rank() != 2)
    return no_value;
  const Shape rows = graph.shape(product->inputs[0]);
  Shape shape = graph.shape(node.outputs[0]);
  if (rows.rank() < 2 || shape.rank() < 2 || !is_number(shape.back()) ||
      shape.back() != graph.shape(node.inputs[0]).back())
    return no_value;
  shape[shape.rank() - 1] = rows.back();
  std::vector<ValueId> inputs = product->inputs;
  inputs[0] = graph.reshaped(inputs[0], shape);
  return inputs[0] != no_value ? graph.repeat(*product, inputs) : no_value;
}

INLAY_INLINE std::span<const Rule> simplifying_rules() {
  static constexpr Rule rules[] = {remove_identity,
                                   merge_views,
                                   fold_nonzero,
                                   measure_unless_at_scores,
                                   gather_as_slice,
                                   gather_from_both_branches,
                                   respell_powers,
                                   bound_as_clamp,
                                   merge_clamps,
                                   skip_expand,
                                   transpose_weights_in_place,
                                   reshape_before_product,
                                   multiply_narrow_weights,
                                   gather_before_converting,
                                   read_blocks};
  return rules;
}

}  // namespace inlay::detail
