#pragma once

// Lets products and gathers read large weights as the file has them, so that no wider or transposed copy is
// made.

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

/// Whether `value` is a constant matrix, or its transpose, that is too large for the nearest caches as f32.
inline bool is_large_matrix(const Rewriter& graph, ValueId value) {
  constexpr std::int64_t least_elements = 1 << 14;
  const auto moved = transposition(graph, value);
  const TensorInfo matrix = graph[moved ? moved->source : value];
  return matrix.is_constant() && matrix.shape.rank() == 2 && matrix.shape.count() >= least_elements;
}

inline bool is_narrow_matrix(const Rewriter& graph, ValueId value) {
  return is_half(graph[value].type) && is_large_matrix(graph, value);
}

/// The matrix of 16-bit floats that `value` is the f32 form of, or `no_value`.
inline ValueId narrow_source(const Rewriter& graph, ValueId value) {
  const auto cast = graph.producer<op::Cast>(value);
  return cast && graph.is_f32(value) && is_narrow_matrix(graph, cast->inputs[0]) ? cast->inputs[0] : no_value;
}

inline ValueId multiply_narrow_weights(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::MatMul>()) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  inputs[op::product_weights] = narrow_source(graph, inputs[op::product_weights]);
  return inputs[op::product_weights] != no_value ? graph.repeat(node, inputs) : no_value;
}

/// An embedding table that is widened, or is the transpose of a product's weights, is read where it lies.
inline ValueId gather_before_converting(Rewriter& graph, const Node& node) {
  const auto* gather = node.op.as<op::Gather>();
  if (gather == nullptr) return no_value;
  const ValueId indices = node.inputs[1];
  if (const ValueId table = narrow_source(graph, node.inputs[0]); table != no_value)
    return graph.add(op::Cast{DataType::f32}, {graph.repeat(node, {table, indices})});
  const auto moved = transposition(graph, node.inputs[0]);
  if (!moved || moved->permutation != Axes{1, 0} || !is_large_matrix(graph, moved->source) ||
      graph.has_one_reader(moved->source) || axis_from_front(gather->axis, 2) != 0 ||
      !graph.shape(indices).has_rank())
    return no_value;
  Axes order = identity_permutation(graph.shape(indices).rank() + 1);
  std::rotate(order.begin(), order.begin() + 1, order.end());
  return graph.transposed(graph.add(op::Gather{1}, {moved->source, indices}), order);
}

/// A value that is all of a block-quantised matrix, in any type of float.
struct WholeMatrix {
  Node gather;
  bool transposed;

  const op::BlockFormat& format() const { return gather.op.as<op::BlockGather>()->format; }
};

inline std::optional<WholeMatrix> whole_matrix(const Rewriter& graph, ValueId value) {
  constexpr int most_conversions = 4;
  bool transposed = false;
  for (int step = 0; step <= most_conversions && is_float(graph[value].type); ++step) {
    if (const auto gather = graph.producer<op::BlockGather>(value)) {
      const TensorInfo rows = graph[gather->inputs[0]];
      const Shape codes = graph.shape(gather->inputs[op::block_codes]);
      if (!rows.is_constant() || codes.rank() != 2 || rows.shape != Shape{codes[0]}) break;
      for (std::int64_t row = 0; row < codes[0]; ++row) {
        if (element_as_integer(rows.type, rows.data.get(), row) != row) return std::nullopt;
      }
      return WholeMatrix{*gather, transposed};
    }
    if (const auto moved = transposition(graph, value)) {
      transposed ^= moved->permutation == Axes{1, 0};
      value = moved->source;
    } else if (const auto cast = graph.producer<op::Cast>(value)) {
      value = cast->inputs[0];
    } else {
      break;
    }
  }
  return std::nullopt;
}

/// A product or a gather of dequantised blocks reads the blocks.
inline ValueId read_blocks(Rewriter& graph, const Node& node) {
  const auto* product = node.op.as<op::MatMul>();
  const auto* gather = node.op.as<op::Gather>();
  if ((product == nullptr && gather == nullptr) || graph.is_quantized(node.outputs[0])) return no_value;
  const auto matrix = whole_matrix(graph, node.inputs[product != nullptr ? op::product_weights : 0]);
  if (!matrix) return no_value;
  std::vector<ValueId> inputs = matrix->gather.inputs;
  if (gather != nullptr) {
    if (axis_from_front(gather->axis, 2) != 0 || matrix->transposed) return no_value;
    inputs[0] = node.inputs[1];
    return graph.add(op::Cast{graph[node.outputs[0]].type}, {graph.add(matrix->gather.op, inputs)});
  }
  if (product->transpose_b == matrix->transposed) return no_value;
  for (const std::size_t input : {op::product_x, op::product_bias, op::product_residual, op::product_slope})
    inputs[input] = node.input(input);
  return graph.add(op::BlockMatMul{.format = matrix->format(), .activation = product->activation}, inputs);
}

}  // namespace inlay::detail
