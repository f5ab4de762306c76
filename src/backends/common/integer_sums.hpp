#pragma once

#include <algorithm>

#include <inlay/detail/backend/region.hpp>
#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// Whether the results of a product of quantised operands are its int32 sums themselves, as ConvInteger's
/// are.
inline bool gives_sums(const Graph& graph, const Node& node) {
  const Value& x = graph[node.inputs[op::product_x]];
  const Value& weights = graph[node.inputs[op::product_weights]];
  const Value& y = graph[node.outputs[0]];
  const auto is_per_tensor = [](const Value& value) {
    return value.is_quantized() && value.quantization->per_tensor();
  };
  if (y.type != DataType::i32 || !is_per_tensor(y) || !is_per_tensor(x) || !weights.is_quantized())
    return false;
  const auto is_unit = [&](float scale) {
    return double{x.quantization->scales[0]} * scale == y.quantization->scales[0];
  };
  return y.quantization->zero_points[0] == 0 && activation_of(node.op)->is_identity() &&
         std::all_of(node.inputs.begin() + op::product_bias, node.inputs.end(),
                     [](ValueId id) { return id == no_value; }) &&
         std::ranges::all_of(weights.quantization->scales, is_unit);
}

}  // namespace inlay::detail
