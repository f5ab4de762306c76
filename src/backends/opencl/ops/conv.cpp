// Conv and ConvTranspose as GEMMs whose rows are windows of the input.

#include <algorithm>
#include <numeric>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/gemm/winograd.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/depthwise.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

// What the two operators have in common.
struct Convolution {
  const op::Conv* forward;
  const op::ConvTranspose* transposed;
  const Window& window;
  const Activation& activation;
  std::int64_t groups;
  op::FilterView filter;

  Convolution(const Graph& graph, const Node& node)
      : forward(node.op.as<op::Conv>()),
        transposed(node.op.as<op::ConvTranspose>()),
        window(forward ? forward->window : transposed->window),
        activation(forward ? forward->activation : transposed->activation),
        groups(forward ? forward->groups : transposed->groups),
        filter(op::FilterView::of(graph[node.inputs[op::product_weights]].shape,
                                  forward ? forward->layout : op::FilterLayout::ohwi)) {}

  WindowAxis axis(int back) const { return axis_from_end(window, filter.kernel, back); }
};

// Narrow groups share a matrix, each on its part of the diagonal, until they fill the narrowest tile.
std::int64_t groups_per_matrix(const Convolution& conv, Form form) {
  const std::int64_t tile_columns = is_tensor(form) ? 32 : 16;
  std::int64_t merged = std::max<std::int64_t>(1, tile_columns * conv.groups / conv.filter.outputs);
  while (conv.groups % merged != 0) --merged;
  return merged;
}

// A transposed convolution is an ordinary one for each phase: each position of the output within a stride.
std::int64_t taps_per_phase(const WindowAxis& axis) {
  return divide_up((axis.kernel - 1) * axis.dilation + 1, axis.stride);
}

Result<Packing> packing_of(const Convolution& conv, Form form) {
  const op::FilterView& filter = conv.filter;
  const WindowAxis x = conv.axis(0);
  const WindowAxis y = conv.axis(1);
  const std::int64_t merged = groups_per_matrix(conv, form);
  const std::int64_t group_outputs = filter.outputs / conv.groups;
  Packing packing{
      .inner_batches = conv.groups / merged,
      .channels = filter.group_inputs * merged,
      .taps_x = x.kernel,
      .group_channels = filter.group_inputs,
      .group_columns = group_outputs,
      .kernel_size = pair(x.kernel, y.kernel),
      .batch_strides = pair(merged * group_outputs * filter.output_stride, 0),
      .group_stride = narrow(group_outputs * filter.output_stride),
      .column_stride = narrow(filter.output_stride),
      .tap_stride = narrow(filter.tap_stride),
      .channel_stride = narrow(filter.input_stride),
  };
  std::int64_t taps = filter.taps;
  if (conv.transposed) {
    packing.taps_x = taps_per_phase(x);
    packing.phases_x = x.stride;
    packing.phases_y = y.stride;
    packing.spacing_x = x.dilation;
    packing.spacing_y = y.dilation;
    taps = taps_per_phase(x) * taps_per_phase(y);
  }
  INLAY_TRY(packing.set_sizes(form, packing.inner_batches * packing.phases_x * packing.phases_y,
                              taps * filter.group_inputs * merged, group_outputs * merged));
  return packing;
}

std::optional<Gaps> gaps_of(const Packing& packing) {
  const std::int64_t slots = packing.depth / packing.channels * packing.phases_x * packing.phases_y;
  const std::int64_t taps = std::int64_t{packing.kernel_size.s[0]} * packing.kernel_size.s[1];
  if (packing.group_columns == packing.columns && slots == taps) return std::nullopt;
  return Gaps{narrow(packing.group_channels), narrow(packing.group_columns), packing.kernel_size,
              pair(packing.spacing_x, packing.spacing_y)};
}

void place_windows(Problem& problem, const WindowAxis& x, const WindowAxis& y) {
  problem.positions_x = x.output;
  problem.positions_y = y.output;
  problem.step = pair(x.stride, y.stride);
  problem.dilation = pair(x.dilation, y.dilation);
  problem.padding = pair(x.before, y.before);
}

// Output o is phase (o + before) % stride of position (o + before) / stride, whose tap t reads input position
// - t.
void place_phases(Problem& problem, const WindowAxis& x, const WindowAxis& y) {
  const auto position = [](const WindowAxis& axis, std::int64_t output) {
    const std::int64_t shifted = output + axis.before;
    return shifted >= 0 ? shifted / axis.stride : -divide_up(-shifted, axis.stride);
  };
  problem.positions_x = position(x, x.output - 1) - position(x, 0) + 1;
  problem.positions_y = position(y, y.output - 1) - position(y, 0) + 1;
  problem.outer_batches = x.stride * y.stride;
  problem.step = pair(1, 1);
  problem.dilation = pair(-1, -1);
  problem.padding = pair(-position(x, 0), -position(y, 0));
  problem.output_size = pair(x.output, y.output);
  problem.output_step = pair(x.stride, y.stride);
  problem.output_origin = pair(position(x, 0) * x.stride - x.before, position(y, 0) * y.stride - y.before);
}

bool is_pointwise(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
}

void describe(Gemm& gemm, const Packing& packing, const WindowGeometry& geometry, const Argument& input) {
  Problem& problem = gemm.problem;
  const WindowAxis& x = geometry.width;
  const WindowAxis& y = geometry.height;
  const int last = input.shape.rank() - 1;
  const auto stride = [&](int axis) {
    return input.shape[axis] == 1 && !input.dense ? 0 : input.strides[axis];
  };
  problem.inner_batches = packing.inner_batches;
  problem.a_channel_stride = narrow(input.strides[last]);
  problem.y_row_stride = narrow(geometry.output_channels);
  problem.channel_batch_stride = packing.columns;
  problem.a_batch_strides = pair(packing.channels * input.strides[last], 0);
  problem.b_batch_strides = pair(packing.matrix_stride(), packing.matrix_stride() * packing.inner_batches);
  problem.y_batch_strides = pair(packing.columns, 0);

  (gemm.transposed ? place_phases : place_windows)(problem, x, y);
  problem.rows = narrow(geometry.batch * problem.positions_x * problem.positions_y);
  gemm.windowed = gemm.transposed || !input.dense || !is_pointwise(x) || !is_pointwise(y);
  problem.a_row_stride = narrow(gemm.windowed ? stride(0) : geometry.input_channels);
  if (gemm.windowed) {
    problem.input_size = pair(x.input, y.input);
    problem.pixel_strides = pair(stride(last - 1), last == 3 ? stride(1) : 0);
  }
}

Status supports(const Graph& graph, const Node& node) {
  INLAY_TRY(check_float_operands(graph, node));
  const Shape& filter = graph[node.inputs[op::product_weights]].shape;
  if (!filter.is_static())
    return fail(ErrorCode::unsupported, "the OpenCL kernel needs the filter's shape in advance");
  if (filter.count() == 0 || filter.count() > INT32_MAX) {
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes no filter of shape ", filter);
  }
  if (filter.rank() > 4) INLAY_TRY(supports_volume(graph, node));
  const Convolution conv(graph, node);
  return check_window(conv.window, conv.filter.kernel);
}

// Channels that lie apart are read one by one, which is only quicker than a copy if they are few.
bool reads_strided(std::size_t input, const Layout& layout) {
  // A chunk that is read at once divides the channels, so the view need start on no coarser boundary.
  return input == op::product_x && is_plain_view(layout, std::gcd(layout.shape.back(), 8)) &&
         (layout.strides.back() == 1 || layout.shape.back() < 8);
}

// The depthwise convolution that alone feeds a pointwise one, if it is better computed while gathering.
NodeId depthwise_before(const Lowering& lowering, const Node& node, const Convolution& pointwise, Form form) {
  const Graph& graph = lowering.graph();
  const Region& region = lowering.region();
  const ValueId between = node.inputs[op::product_x];
  const NodeId id = region.index().producer(between);
  // In a batch, a second launch costs less than the gathering would.
  // A core without local memory cannot share the filter's results.
  const bool is_direct = lowering.device().portable_tiles.front().core->is_direct;
  if (lowering.setup().batches_launches() || is_direct || id == no_node || !region.contains(id) ||
      region.index().only_reader(between) == no_node || region.escapes(between)) {
    return no_node;
  }
  const Node& producer = graph.nodes[id];
  if (!producer.op.is<op::Conv>() || !supports(graph, producer)) return no_node;
  const Convolution depthwise(graph, producer);
  const Shape& shape = graph[between].shape;
  const Shape& input = graph[producer.inputs[op::product_x]].shape;
  if (!pointwise.forward || pointwise.groups != 1 || !shape.is_static() || !input.is_static() ||
      input.count() == 0)
    return no_node;
  const WindowGeometry geometry =
      pointwise.forward->geometry(shape, graph[node.inputs[op::product_weights]].shape);
  const ValueId bias = producer.input(op::product_bias);
  const bool fits =
      is_pointwise(geometry.width) && is_pointwise(geometry.height) && depthwise.groups == shape.back() &&
      depthwise.filter.group_inputs == 1 && depthwise.filter.taps <= 25 &&
      shape.back() % chunk_of(form) == 0 && graph[producer.inputs[op::product_weights]].is_constant() &&
      (bias == no_value || graph[bias].type == DataType::f32) &&
      producer.input(op::product_residual) == no_value && producer.input(op::product_slope) == no_value;
  // Each tile of columns repeats the depthwise work, and shares no loads between neighbouring pixels. That
  // costs less than the launch it saves only while the layer is small.
  const std::int64_t work = shape.count() * depthwise.filter.taps * divide_up(geometry.output_channels, 64);
  constexpr std::int64_t most_work_per_unit = 40000;
  return fits && work <= most_work_per_unit * lowering.device().compute_units ? id : no_node;
}

Result<Unit> lower_pair(Lowering& lowering, NodeId first, NodeId second,
                        const std::shared_ptr<PreparedGemm>& prepared, const Packing& packing) {
  const Node& node = lowering.node(first);
  const Convolution depthwise(lowering.graph(), node);
  const Value& weights = lowering.graph()[node.inputs[op::product_weights]];
  INLAY_ASSIGN(const Memory filter, pack_depthwise_filter(lowering, weights, depthwise.filter, false));
  std::vector<ValueId> inputs = prepared->inputs();
  inputs[op::product_x] = node.inputs[op::product_x];
  inputs.push_back(node.input(op::product_bias));

  const auto planner = [=, &weights](const PlanContext& plan, LaunchStep& step) -> Status {
    const Argument& x = plan.inputs[op::product_x];
    INLAY_ASSIGN(Gemm gemm, prepared->begin(plan, step, packing));
    describe(gemm, packing, depthwise.forward->geometry(x.shape, weights.shape), x);
    gemm.problem.y_row_stride = packing.columns;
    gemm.problem.taps_x = depthwise.axis(0).kernel;
    gemm.problem.depthwise_taps = narrow(depthwise.filter.taps);
    gemm.depthwise = {.filter = {Slot::fixed(filter.buffer), DataType::f32, weights.shape.count()},
                      .bias = inputs.back() == no_value ? Operand() : input_operand(plan, inputs.size() - 1),
                      .activation = depthwise.activation};
    return prepared->finish(step, gemm);
  };
  return lowering.unit({first, second}, inputs, make_kernel(planner, nullptr, prepared->leaves_row_gaps()));
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Convolution conv(lowering.graph(), node);
  if (conv.filter.kernel.rank() > 2) return lower_implicit_gemm(id, lowering);
  const auto prepared = std::make_shared<PreparedGemm>(lowering, node, conv.activation);
  const Shape& input = lowering.graph()[node.inputs[op::product_x]].shape;
  const Shape filter = lowering.graph()[node.inputs[op::product_weights]].shape;
  const bool winograd = conv.forward && conv.groups == 1 && prepared->form() == Form::f32 &&
                        prepared->has_constant_weights() && input.is_static() &&
                        winograd_pays(lowering, conv.forward->geometry(input, filter));
  INLAY_ASSIGN(const Packing packing, winograd ? pack_for_winograd(lowering, *prepared, conv.filter)
                                               : packing_of(conv, prepared->form()));
  if (!winograd && prepared->has_constant_weights()) INLAY_TRY(prepared->pack(lowering, packing));
  const NodeId depthwise = depthwise_before(lowering, node, conv, prepared->form());
  if (depthwise != no_node) return lower_pair(lowering, depthwise, id, prepared, packing);

  const auto planner = [=](const PlanContext& plan, LaunchStep& step) -> Status {
    const Argument& x = plan.inputs[op::product_x];
    INLAY_ASSIGN(Gemm gemm, prepared->begin(plan, step, packing));
    gemm.transposed = conv.transposed != nullptr;
    gemm.gaps = gaps_of(packing);
    describe(
        gemm, packing,
        conv.forward ? conv.forward->geometry(x.shape, filter) : conv.transposed->geometry(x.shape, filter),
        x);
    return winograd ? add_winograd(step, *prepared, gemm) : prepared->finish(step, gemm);
  };
  return lowering.unit({id}, prepared->inputs(),
                       make_kernel(planner, reads_strided, prepared->leaves_row_gaps()));
}

}  // namespace

std::span<const Rule> conv_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Conv, op::ConvTranspose>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl
