#pragma once

// Turns Dequantize, operator, Quantize into the operator on quantised values. Dequantize moves down past data
// movement and Quantize moves up, until each meets the arithmetic.

#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// The quantised value that `value` is the real form of, or `no_value`.
inline ValueId quantized_source(const Rewriter& graph, ValueId value) {
  const auto node = graph.producer<op::Dequantize>(value);
  return node && graph.is_f32(value) ? node->inputs[0] : no_value;
}

inline bool is_per_tensor(const Rewriter& graph, ValueId value) {
  return graph.is_quantized(value) && graph[value].quantization->per_tensor();
}

/// Whether the node only picks among the elements of its first input, so that it can as well pick integers.
inline bool picks_elements(const Rewriter& graph, const Node& node) {
  if (const auto* pool = node.op.as<op::Pool>()) return pool->function == op::PoolFunction::max;
  if (node.op.is<op::Pad>()) return node.input(2) == no_value || graph.number(node.inputs[2]) == 0.0;
  return node.op.traits().numbers == Numbers::moved && !node.op.is<op::Concat>();
}

/// Moves a Dequantize, or a Reinterpret that drops the quantisation, after a node that picks elements.
inline ValueId pick_before_converting(Rewriter& graph, const Node& node) {
  if (!picks_elements(graph, node) || graph.is_quantized(node.inputs[0]) ||
      graph.is_quantized(node.outputs[0]))
    return no_value;
  const auto conversion = graph.producer(node.inputs[0]);
  if (!conversion || !(conversion->op.is<op::Dequantize>() || conversion->op.is<op::Reinterpret>()))
    return no_value;
  const ValueId source = conversion->inputs[0];
  if (!graph.is_quantized(source)) return no_value;
  // A plain zero is not the zero point, and another signedness has another order.
  if (conversion->op.is<op::Reinterpret>() &&
      (node.op.is<op::Pad>() || graph[source].type != graph[node.inputs[0]].type))
    return no_value;
  const bool pools = node.op.is<op::Pool>();
  if (pools && !(is_per_tensor(graph, source) && graph[source].quantization->scales[0] > 0)) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = source;
  if (node.op.is<op::Pad>()) inputs.resize(2);
  return graph.repeat(*conversion, {graph.add(node.op, inputs, pools ? graph.stored(source) : StoredAs{})});
}

/// Whether each output channel of a product sees one scale, or the blocks that MatMul kernels take.
inline bool scales_suit_product(const Node& node, const TensorInfo& weights) {
  const Quantization& quantization = *weights.quantization;
  if (size_of(weights.type) != 1) return false;
  if (quantization.per_tensor()) return true;
  if (const auto* product = node.op.as<op::MatMul>()) {
    return weights.shape.rank() == 2 &&
           (quantization.axis == (product->transpose_b ? 0 : 1)) == (quantization.block == 0);
  }
  const auto* conv = node.op.as<op::Conv>();
  const int output_axis =
      conv != nullptr && conv->layout == op::FilterLayout::ihwo ? weights.shape.rank() - 1 : 0;
  return quantization.block == 0 && quantization.axis == output_axis;
}

inline ValueId multiply_integers(Rewriter& graph, const Node& node) {
  if (activation_of(node.op) == nullptr) return no_value;
  std::vector<ValueId> inputs = node.inputs;
  const ValueId x = quantized_source(graph, inputs[op::product_x]);
  const bool integer_x = is_per_tensor(graph, x) && size_of(graph[x].type) <= 2;
  const ValueId weights = quantized_source(graph, inputs[op::product_weights]);
  if (weights != no_value && (graph.is_constant(weights) || integer_x) &&
      scales_suit_product(node, graph[weights])) {
    inputs[op::product_weights] = weights;
  }
  const ValueId used = inputs[op::product_weights];
  if (integer_x && graph.is_quantized(used) && graph[used].quantization->block == 0)
    inputs[op::product_x] = x;
  return inputs != node.inputs ? graph.repeat(node, inputs) : no_value;
}

inline bool has_integer_kernels(const Op& op) {
  if (const auto* binary = op.as<op::Binary>()) return binary->function <= BinaryFunction::mul;
  if (const auto* reduce = op.as<op::Reduce>()) return reduce->function <= op::ReduceFunction::mean;
  return op.is<op::Unary>() || op.is<op::Pool>() || op.is<op::Softmax>() || op.is<op::Resize>();
}

INLAY_INLINE ValueId quantize_at_source(Rewriter& graph, const Node& node) {
  if (!node.op.is<op::Quantize>() || !is_per_tensor(graph, node.outputs[0]) || !graph.is_f32(node.inputs[0]))
    return no_value;
  const auto source = graph.producer(node.inputs[0]);
  if (!source) return no_value;
  const StoredAs stored = graph.stored(node.outputs[0]);
  if (source->op.is<op::Dequantize>()) return graph.repeat(node, source->inputs);
  if (!graph.has_one_reader(node.inputs[0])) return no_value;
  std::vector<ValueId> inputs = source->inputs;
  if (activation_of(source->op) != nullptr) {
    return graph.is_quantized(inputs[op::product_x]) ? graph.add_for(*source, source->op, inputs, stored)
                                                     : no_value;
  }
  const bool joins = source->op.is<op::Concat>();
  if (joins || source->op.is<op::Transpose>() ||
      (source->op.kind() == OpKind::reshape && !source->op.is<op::Reinterpret>())) {
    for (std::size_t i = 0; i < (joins ? inputs.size() : 1); ++i) inputs[i] = graph.repeat(node, {inputs[i]});
    return graph.repeat(*source, inputs);
  }
  if (!has_integer_kernels(source->op)) return no_value;
  for (std::size_t i = 0; i < (source->op.is<op::Binary>() ? 2 : 1); ++i) {
    inputs[i] = quantized_source(graph, inputs[i]);
    if (!is_per_tensor(graph, inputs[i]) || size_of(graph[inputs[i]].type) > 2) return no_value;
  }
  if (size_of(stored.type) > 2) return no_value;
  return graph.add_for(*source, source->op, inputs, stored);
}

/// Folds constants, but leaves a Dequantize until its readers have had the chance to take its integers.
inline ValueId fold_unless_dequantizing(Rewriter& graph, const Node& node) {
  return node.op.is<op::Dequantize>() ? no_value : fold_constant(graph, node);
}

INLAY_INLINE std::span<const Rule> quantizing_rules() {
  static constexpr Rule rules[] = {remove_identity,        merge_views,       fold_unless_dequantizing,
                                   pick_before_converting, multiply_integers, fuse_bias,
                                   fuse_activation,        quantize_at_source};
  return rules;
}

}  // namespace inlay::detail
