#include "src/backends/opencl/lowering/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <inlay/ops/blocks.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/lowering/precision.hpp"

namespace inlay::detail::opencl {
namespace {

using Floats = std::span<const float>;

Floats floats_of(const Value& constant) {
  return {constant.as<float>(), static_cast<std::size_t>(constant.shape.count())};
}

// A NaN wins.
float largest_of(Floats numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0F, [](float most, float x) {
    return most >= std::abs(x) || std::isnan(most) ? most : std::abs(x);
  });
}

/// The largest sum(factors * weights^2) of an output.
float most_squares(Floats weights, Floats factors, bool by_rows) {
  const std::size_t outputs = weights.size() / factors.size();
  std::vector<float> sums(outputs);
  const std::size_t inner = by_rows ? factors.size() : outputs;
  for (std::size_t outer = 0; outer < weights.size() / inner; ++outer) {
    const float* const line = &weights[outer * inner];
    if (by_rows) {
      sums[outer] =
          std::transform_reduce(factors.begin(), factors.end(), line, 0.0F, std::plus(),
                                [](float factor, float weight) { return factor * weight * weight; });
    }
    for (std::size_t i = 0; !by_rows && i < inner; ++i) sums[i] += factors[outer] * line[i] * line[i];
  }
  return largest_of(sums);
}

}  // namespace

bool never_enlarges(const Activation& activation) {
  using enum UnaryFunction;
  const UnaryFunction function = activation.function;
  return function == identity || function == silu || function == gelu || function == gelu_tanh ||
         (function == clamp && activation.alpha <= 0 && activation.beta >= 0);
}

float bound_after_norm(const Graph& graph, const Node& norm, const Node& product,
                       FunctionRef<bool(ValueId)> readable) {
  const auto* normalize = norm.op.as<op::Normalize>();
  const auto* plain = product.op.as<op::MatMul>();
  const auto* coded = product.op.as<op::BlockMatMul>();
  if (normalize == nullptr || (plain == nullptr && coded == nullptr) || !(normalize->epsilon >= 0) ||
      !never_enlarges(*product_activation(product.op)))
    return INFINITY;
  const Shape& x = graph[norm.outputs[0]].shape;
  const ValueId weights =
      product.input(coded != nullptr ? std::size_t{op::block_scales} : std::size_t{op::product_weights});
  const ValueId zero_points = coded != nullptr ? product.input(op::block_zero_points) : no_value;
  const auto is_absent = [&](std::size_t input) { return product.input(input) == no_value; };
  const auto is_known = [&](ValueId value) { return value == no_value || readable(value); };
  if (x.rank() < 1 || x.back() < 1 || (normalize->axis != -1 && normalize->axis != x.rank() - 1) ||
      !readable(weights) || !is_known(norm.input(1)) || !is_known(norm.input(2)) ||
      !is_known(product.input(op::product_bias)) || !is_absent(op::product_residual) ||
      !is_absent(op::product_slope) || !is_absent(op::block_levels) ||
      (zero_points != no_value && is_float(graph[zero_points].type)) ||
      (plain != nullptr && graph[weights].shape.rank() != 2) || graph[weights].shape.count() == 0)
    return INFINITY;

  // Cauchy and Schwarz, for x = gain * n + shift * 1, where the squares of n and of the ones each total the
  // depth.
  const auto depth = static_cast<std::size_t>(x.back());
  const std::size_t block = coded != nullptr ? static_cast<std::size_t>(coded->format.block) : 1;
  const bool shifts = norm.input(2) != no_value;
  std::vector<float> factors((depth + block - 1) / block);
  for (std::size_t k = 0; k < depth; ++k) {
    const float gain = norm.input(1) != no_value ? floats_of(graph[norm.inputs[1]])[k] : 1;
    const float shift = shifts ? floats_of(graph[norm.inputs[2]])[k] : 0;
    factors[k / block] += gain * gain + shift * shift;
  }
  const int code_bits =
      coded == nullptr ? 0 : static_cast<int>(coded->format.bits) - (zero_points == no_value ? 1 : 0);
  const float squares =
      most_squares(floats_of(graph[weights]), factors, coded != nullptr || plain->transpose_b);
  const ValueId bias = product.input(op::product_bias);
  return std::ldexp(std::sqrt(squares * static_cast<float>(depth * (shifts ? 2 : 1))), code_bits) +
         (bias != no_value ? largest_of(floats_of(graph[bias])) : 0);
}

}  // namespace inlay::detail::opencl
