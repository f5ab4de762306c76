#pragma once

// A padding mask is the same for every query, yet exporters spell it out for each. Attention then reads it
// again and again, where one row would do.

#include <cstring>

#include <inlay/detail/passes/operands.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail {

inline bool has_equal_rows(const TensorInfo& constant) {
  const int rank = constant.shape.rank();
  const std::int64_t rows = constant.shape[rank - 2];
  const std::size_t bytes = constant.shape.back() * size_of(constant.type);
  for (std::int64_t row = 0; row < constant.shape.count(0, rank - 1); ++row) {
    const char* const own = constant.as<char>() + row * bytes;
    if (row % rows != 0 && std::memcmp(own, own - bytes, bytes) != 0) return false;
  }
  return constant.shape.count() > 0;
}

/// Whether it is `positions >= 0`, which Transformers writes for "every query".
inline bool is_always_true(const Rewriter& graph, ValueId value) {
  const auto test = graph.producer(value, BinaryFunction::greater_equal);
  if (!test || graph.number(test->inputs[1]) != 0.0) return false;
  ValueId positions = test->inputs[0];
  while (only_reshapes(graph.operation(positions))) positions = graph.any_producer(positions)->inputs[0];
  const auto range = graph.producer<op::Range>(positions);
  return range && graph.number(range->inputs[0]) == 0.0 && graph.number(range->inputs[2]) == 1.0;
}

/// What broadcasts to `value` from a single row, or `no_value` if its rows may differ.
inline ValueId as_one_row(Rewriter& graph, ValueId value, int depth = 0) {
  constexpr int deepest = 8;
  const Shape shape = graph.shape(value);
  if (!shape.has_rank() || depth == deepest) return no_value;
  if (shape.rank() < 2 || shape[shape.rank() - 2] == 1) return value;
  if (graph.is_constant(value)) {
    if (graph.is_quantized(value) || !has_equal_rows(graph[value])) return no_value;
    return graph.add(op::Slice{}, {value, graph.integers({0}), graph.integers({1}), graph.integers({-2})});
  }
  if (is_always_true(graph, value)) return graph.scalar(DataType::boolean, 1);
  std::optional<Node> node = graph.producer(value);
  if (!node) return no_value;
  const Op& op = node->op;
  if (op.is<op::Expand>()) return as_one_row(graph, node->inputs[0], depth + 1);
  if (!op.is<op::Unary>() && !op.is<op::Binary>() && !op.is<op::Where>() && !op.is<op::Cast>())
    return no_value;
  std::vector<ValueId> inputs;
  for (const ValueId input : node->inputs) {
    if (inputs.emplace_back(as_one_row(graph, input, depth + 1)) == no_value) return no_value;
  }
  return graph.repeat(*node, inputs);
}

/// The row is expanded last. That is only a view, and Attention still refuses a mask that does not fit.
inline ValueId narrow_padding_mask(Rewriter& graph, const Node& node) {
  const ValueId mask = node.op.is<op::Attention>() ? node.input(3) : no_value;
  if (mask == no_value || graph.is_constant(mask)) return no_value;
  const auto expand = graph.producer<op::Expand>(mask);
  const ValueId spelled_out = expand ? expand->inputs[0] : mask;
  const ValueId row = as_one_row(graph, spelled_out);
  if (row == no_value || row == spelled_out) return no_value;
  std::vector<ValueId> sizes;
  for (const std::int64_t size : graph.shape(mask)) {
    if (sizes.emplace_back(is_number(size) ? graph.integers({size}) : graph.dimension(size)) == no_value)
      return no_value;
  }
  std::vector<ValueId> inputs = node.inputs;
  inputs[3] = graph.add(op::Expand{}, {row, graph.add(op::Concat{0}, sizes)});
  return inputs[3] != no_value ? graph.repeat(node, inputs) : no_value;
}

}  // namespace inlay::detail
