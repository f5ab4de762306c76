// Convolutions with one input channel per group, over one or two axes.

#include "src/backends/opencl/ops/products/depthwise.hpp"

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/products.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/ops/products/depthwise_launch.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using op::FilterView;

// 256 products of two bytes stay below 2^24, where floats still hold every integer.
constexpr std::int64_t most_taps = 256;

Status supports(const Graph& graph, const Node& node) {
  const auto& conv = *node.op.as<op::Conv>();
  const Value& x = graph[node.inputs[op::product_x]];
  const Value& weights = graph[node.inputs[op::product_weights]];
  if (!weights.is_constant() || weights.shape.rank() > 4) {
    return fail(ErrorCode::unsupported, "the depthwise kernel needs a constant filter of one or two axes");
  }
  const FilterView filter = FilterView::of(weights.shape, conv.layout);
  if (conv.groups == 1 || filter.group_inputs != 1 || filter.taps > most_taps || weights.shape.count() == 0) {
    return fail(ErrorCode::unsupported, "the convolution is not a small depthwise one");
  }
  if (x.is_quantized() ? !has_whole_operands(graph, node, filter.output_axis, 1) : !is_real(x))
    return refuse_type(x);
  INLAY_TRY(check_window(conv.window, filter.kernel));
  return check_channel_terms(graph, node);
}

/// The largest tile whose sums and one line of inputs stay in registers.
DepthwiseTile choose_tile(const WindowAxis& down, const WindowAxis& across) {
  constexpr std::int64_t most_tiled_taps = 49;
  if (down.kernel * across.kernel > most_tiled_taps) return {};
  const auto overlaps = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride < axis.kernel;
  };
  return {overlaps(down) ? 2 : 1, !overlaps(across) ? 1 : across.stride == 1 ? 4 : 2};
}

/// [tap][channel], and with `whole` unscaled.
Result<std::vector<float>> by_taps(const Value& weights, const FilterView& filter, bool whole) {
  TensorInfo numbers = weights;
  if (whole) {
    Quantization unscaled = *weights.quantization;
    std::fill(unscaled.scales.begin(), unscaled.scales.end(), 1.0F);
    numbers.quantization = std::make_shared<const Quantization>(std::move(unscaled));
  }
  INLAY_ASSIGN(const AnyTensor reals, to_float(numbers));
  const auto from = reals.as<float>();
  std::vector<float> ordered;
  for (std::int64_t tap = 0; tap < filter.taps; ++tap) {
    for (std::int64_t channel = 0; channel < filter.outputs; ++channel)
      ordered.push_back(from[channel * filter.output_stride + tap * filter.tap_stride]);
  }
  return ordered;
}

Result<Memory> pack_bytes(const Lowering& lowering, const Value& weights, const FilterView& filter,
                          const DepthwiseBytes& bytes, const Value& x) {
  INLAY_ASSIGN(const std::vector<float> numbers, by_taps(weights, filter, true));
  const auto zero_point = static_cast<int>(x.quantization->zero_points[0]);
  const PackName name{text("bytes by lines of ", bytes.line_taps, ", from strides ", filter.output_stride,
                           ' ', filter.tap_stride, ", for ", x.type, " around ", zero_point,
                           bytes.multiplies_signed ? ", as signed" : ""),
                      {weights}};
  return lowering.pack<std::uint32_t>(name, bytes.filter_words(filter.outputs),
                                      [&](std::uint32_t* to) { bytes.pack(numbers, zero_point, to); });
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& conv = *node.op.as<op::Conv>();
  const Value& weights = lowering.graph()[node.inputs[op::product_weights]];
  const FilterView filter = FilterView::of(weights.shape, conv.layout);
  const bool whole = lowering.graph()[node.inputs[op::product_x]].is_quantized();
  const int width = filter.outputs == conv.groups ? vector_width({filter.outputs}) : 1;
  const WindowAxis down = axis_from_end(conv.window, filter.kernel, 1);
  const WindowAxis across = axis_from_end(conv.window, filter.kernel, 0);
  const DepthwiseTile largest = choose_tile(down, across);

  Source source = real_source(lowering, node.inputs[op::product_x], node.outputs[0], width);
  INLAY_ASSIGN(const ChannelTerms terms,
               prepare_channel_terms(lowering, node, conv.activation, filter.outputs, whole, source));
  const Value& x = lowering.graph()[node.inputs[op::product_x]];
  const std::optional<DepthwiseBytes> bytes =
      whole && width == 4 ? DepthwiseBytes::of(lowering.setup(), x.type, weights, down.kernel, across.kernel)
                          : std::nullopt;
  if (bytes)
    add_byte_dot(source, lowering.device(), bytes->multiplies_signed, x.type).file("depthwise_bytes.cl");
  source.define("BYTE_DOTS", bytes.has_value());
  source.file("window.cl").file("depthwise.cl").define("MULTIPLIER", filter.outputs / conv.groups);
  source.define("TAPS_Y", down.kernel).define("STRIDE_Y", down.stride).define("TILE_Y", largest.rows);
  source.define("TAPS_X", across.kernel).define("STRIDE_X", across.stride).define("TILE_X", largest.columns);
  const bool tall = down.kernel >= 5 && down.kernel <= 8;
  if (tall) source.define("TEAMS", depthwise_teams);
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  const std::int64_t team_items = depthwise_teams * down.kernel;
  const bool has_lines =
      tall && Launch(lowering.context(), program, "depthwise_lines").over({1}, {team_items}).status();
  INLAY_ASSIGN(const Memory packed, bytes ? pack_bytes(lowering, weights, filter, *bytes, x)
                                          : pack_depthwise_filter(lowering, weights, filter, whole));
  const cl_float2 x_scaling{{1, scaling(lowering.graph(), node.inputs[op::product_x]).s[1]}};

  const ValueId residual = node.input(op::product_residual);
  const DepthwiseKernel built{
      .source = source,
      .program = program,
      .largest = largest,
      .width = width,
      .x_type = lowering.storage(node.inputs[op::product_x]),
      .y_type = lowering.storage(node.outputs[0]),
      .residual_type = residual == no_value ? std::nullopt : std::optional(lowering.storage(residual)),
      .has_slope = node.input(op::product_slope) != no_value,
      .in_steps = terms.in_steps,
      .activation = conv.activation,
      .bytes = bytes};

  const auto planner = [=, &node, &conv, &weights, &setup = lowering.setup()](const PlanContext& plan,
                                                                              LaunchStep& step) -> Status {
    const WindowGeometry geometry = conv.geometry(plan.inputs[0].shape, weights.shape);
    const std::int64_t vectors = plan.outputs[0].count() / width;
    DepthwiseKernel kernel = built;
    // Tiles save loads, but only pay once the device is full without them. A batch has room for two groups
    // on each unit at a time.
    if (vectors > resident_items(step.device()) / 2 && geometry.height.output >= largest.rows &&
        geometry.width.output >= largest.columns) {
      kernel.method = DepthwiseKernel::Method::tiles;
    } else if (has_lines &&
               (!setup.batches_launches() || vectors <= 2 * depthwise_teams * step.device().compute_units)) {
      kernel.method = DepthwiseKernel::Method::lines;
    }
    INLAY_TRY(verify_depthwise(setup.context, kernel, geometry));
    add_depthwise(step, kernel, geometry,
                  {Slot::input(0), x_scaling, Slot::fixed(packed.buffer), terms.argument,
                   Slot::fixed(terms.table.buffer), input_slot(node, op::product_residual), Slot::output(0)});
    return {};
  };
  return lowering.unit({id},
                       {node.inputs[op::product_x], no_value, no_value, node.input(op::product_residual)},
                       make_kernel(planner));
}

}  // namespace

Result<Memory> pack_depthwise_filter(const Lowering& lowering, const Value& weights, const FilterView& filter,
                                     bool whole) {
  INLAY_ASSIGN(const std::vector<float> numbers, by_taps(weights, filter, whole));
  const PackName name{text("floats by taps, from strides ", filter.output_stride, ' ', filter.tap_stride,
                           whole ? ", unscaled" : ""),
                      {weights}};
  return lowering.pack<float>(name, std::ssize(numbers), [&](float* to) { std::ranges::copy(numbers, to); });
}

std::span<const Rule> depthwise_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Conv>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
