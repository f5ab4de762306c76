#pragma once

// Proves sizes equal that have different names, such as the lengths of two caches that grew by the same
// tokens.

#include <algorithm>

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

/// A size as the sum of the dimensions that it was added or concatenated from.
class SizeTerms {
 public:
  explicit SizeTerms(const Rewriter& graph) : graph_(graph) {}

  SizeTerms& add_dimension(std::int64_t dim) {
    const ValueId origin = graph_.origin(dim);
    const auto concat = steps_++ < most_steps ? graph_.producer<op::Concat>(origin) : std::nullopt;
    const Shape shape = graph_.shape(origin);
    const int axis = concat ? axis_from_front(concat->op.as<op::Concat>()->axis, shape.rank()) : 0;
    if (concat && shape[axis] == dim) {
      for (const ValueId part : concat->inputs)
        add_dimension(with_rank(graph_.shape(part), shape.rank())[axis]);
    } else if (dim != 0) {
      terms_.insert(std::upper_bound(terms_.begin(), terms_.end(), dim), dim);
      is_known_ &= dim != unknown_dim;
    }
    return *this;
  }

  /// Adds an element of a list of sizes.
  SizeTerms& add_entry(ValueId list, std::int64_t index) {
    const auto elements = elements_of(graph_[list]);
    if (elements && index < std::ssize(*elements) && graph_.shape(list).rank() <= 1 &&
        steps_++ < most_steps) {
      const SymbolicElement element = (*elements)[index];
      if (element.known ? element.value >= 0 : element.value != unknown_dim)
        return add_dimension(element.value);
      const auto node = graph_.producer(list);
      if (node && node->op.kind() == OpKind::reshape) return add_entry(node->inputs[0], index);
      if (node && elements->size() == 1 && graph_.producer(list, BinaryFunction::add))
        return add_entry(node->inputs[0], 0).add_entry(node->inputs[1], 0);
      for (std::size_t i = 0; node && node->op.is<op::Concat>() && i < node->inputs.size(); ++i) {
        const Shape part = graph_.shape(node->inputs[i]);
        if (!part.is_static()) break;
        if (index < part.count()) return add_entry(node->inputs[i], index);
        index -= part.count();
      }
    }
    is_known_ = false;
    return *this;
  }

  bool equals(const SizeTerms& other) const { return is_known_ && other.is_known_ && terms_ == other.terms_; }

 private:
  static constexpr int most_steps = 16;

  const Rewriter& graph_;
  Axes terms_;
  int steps_ = 0;
  bool is_known_ = true;
};

/// A Reshape or an Expand that is told the length of a concatenation in other terms measures it instead, so
/// that the length keeps its name.
inline ValueId measure_concatenation(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::Reshape>() && !node.op.is<op::Expand>()) return no_value;
  const ValueId list = node.inputs[1];
  const Shape source = graph.shape(node.inputs[0]);
  const Shape result = graph.shape(node.outputs[0]);
  if (graph[list].type != DataType::i64 || graph.shape(list) != Shape{result.rank()}) return no_value;
  for (const std::int64_t dim : source) {
    if (!graph.producer<op::Concat>(graph.origin(dim)) ||
        std::find(result.begin(), result.end(), dim) != result.end())
      continue;
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (is_number(result[axis]) || std::find(source.begin(), source.end(), result[axis]) != source.end() ||
          !SizeTerms(graph).add_entry(list, axis).equals(SizeTerms(graph).add_dimension(dim)))
        continue;
      const auto entries = [&](int start, int end) {
        return graph.add(op::Slice{}, {list, graph.integers({start}), graph.integers({end})});
      };
      const ValueId sizes = graph.add(
          op::Concat{0}, {entries(0, axis), graph.dimension(dim), entries(axis + 1, result.rank())});
      return graph.repeat(node, {node.inputs[0], sizes});
    }
  }
  return no_value;
}

/// The last dimension, if there is one.
inline std::int64_t row_length(const Shape& shape) { return shape.rank() > 0 ? shape.back() : unknown_dim; }

/// Whether two dimensions of a decoder's operator are equal, or may be assumed to be.
inline bool heads_agree(const Rewriter& graph, std::int64_t a, std::int64_t b) {
  return a == b || (may_equal(a, b) && graph.assumes_heads_fit());
}

}  // namespace inlay::detail
