#include "src/backends/opencl/ops/products/channel_terms.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/products.hpp>

#include "src/backends/opencl/lowering/operands.hpp"

namespace inlay::detail::opencl {
namespace {

enum Term : std::uint8_t { multiplier, bias, slope, zero_point, term_count };

/// The real numbers of a constant list, or a single zero where it is absent.
Result<std::vector<float>> list_of(const Graph& graph, ValueId id) {
  if (id == no_value) return std::vector<float>{0};
  INLAY_ASSIGN(const AnyTensor reals, to_float(graph[id]));
  const auto view = reals.as<float>();
  return std::vector(view.begin(), view.end());
}

}  // namespace

bool has_channel_scales(const Value& weights, int output_axis, std::size_t most_bytes) {
  if (!weights.is_quantized() || size_of(weights.type) > most_bytes) return false;
  const Quantization& scales = *weights.quantization;
  return scales.per_tensor() || (scales.axis == output_axis && scales.block == 0);
}

bool has_whole_operands(const Graph& graph, const Node& node, int output_axis, std::size_t most_bytes) {
  const Value& x = graph[node.inputs[op::product_x]];
  return x.is_quantized() && size_of(x.type) <= most_bytes && x.quantization->per_tensor() &&
         has_channel_scales(graph[node.inputs[op::product_weights]], output_axis, most_bytes);
}

Status check_channel_terms(const Graph& graph, const Node& node) {
  for (const ValueId list : {node.input(op::product_bias), node.input(op::product_slope)}) {
    if (list != no_value && !graph[list].is_constant()) {
      return fail(ErrorCode::unsupported, "the OpenCL kernel needs a constant bias and slope");
    }
  }
  return require_real(graph, {node.input(op::product_residual), node.outputs[0]});
}

Result<ChannelTerms> prepare_channel_terms(const Lowering& lowering, const Node& node,
                                           const Activation& activation, std::int64_t channels,
                                           bool whole_sums, Source& source) {
  const Graph& graph = lowering.graph();
  const ValueId residual = node.input(op::product_residual);
  const TensorInfo unscaled;
  std::array<const TensorInfo*, op::product_slope + 1> inputs{};
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (node.input(input) != no_value) inputs[input] = &graph[node.inputs[input]];
  }
  if (!whole_sums) inputs[op::product_weights] = &unscaled;
  const Quantization plain{{1}, {0}};
  const Quantization& weights = whole_sums ? *inputs[op::product_weights]->quantization : plain;
  const TensorInfo* biases = inputs[op::product_bias];
  INLAY_ASSIGN(const std::vector<float> slopes, list_of(graph, node.input(op::product_slope)));
  const std::int64_t listed = biases != nullptr && biases->is_constant() ? biases->shape.count() : 1;
  channels = std::max<std::int64_t>({channels, listed, std::ssize(slopes), std::ssize(weights.scales)});
  INLAY_ASSIGN(const ProductTerms product,
               product_terms({inputs}, activation, graph[node.outputs[0]], channels));

  // A clamp with open bounds serves for no activation, which saves a program.
  const Activation applied =
      activation.is_identity() ? Activation::clamp(-INFINITY, INFINITY) : product.activation;
  source.file("activations.cl").file("channel_terms.cl");
  source.define("ACTIVATION", function_name(applied.function)).define("SCALED", whole_sums);
  source.define("IN_STEPS", product.in_steps).define("HAS_SLOPE", node.input(op::product_slope) != no_value);
  source.define("HAS_RESIDUAL", residual != no_value).define("RESIDUAL_T", storage_name(lowering, residual));

  const auto fill = [&](float* table) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto pick = [&](const auto& list) { return list[list.size() == 1 ? 0 : channel]; };
      table[multiplier * channels + channel] = product.scales[channel];
      table[bias * channels + channel] = product.biases[channel];
      table[slope * channels + channel] = pick(slopes);
      table[zero_point * channels + channel] = static_cast<float>(pick(weights.zero_points));
    }
  };
  ChannelTerms terms{.argument = {scaling(graph, residual), scaling(graph, node.outputs[0]), applied.alpha,
                                  applied.beta, static_cast<cl_int>(channels)},
                     .in_steps = product.in_steps};
  INLAY_ASSIGN(terms.table,
               lowering.pack<float>({"channel terms"},
                                    listed == 0 || slopes.empty() ? 0 : term_count * channels, fill));
  return terms;
}

}  // namespace inlay::detail::opencl
