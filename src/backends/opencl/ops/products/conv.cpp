// Conv and ConvTranspose as GEMMs whose rows are windows of the input.

#include <algorithm>
#include <numeric>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/gemm/winograd.hpp"
#include "src/backends/opencl/ops/products/depthwise.hpp"
#include "src/backends/opencl/ops/products/enlargement.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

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

Result<Unit> lower_enlarged(Lowering& lowering, NodeId id, const Enlargement& enlargement,
                            const std::shared_ptr<PreparedGemm>& prepared) {
  INLAY_ASSIGN(const Packing packing,
               enlargement.packing(Convolution(lowering.graph(), lowering.node(id)), prepared->form()));
  INLAY_TRY(prepared->pack(lowering, packing));
  std::vector<ValueId> inputs = prepared->inputs();
  inputs[op::product_x] = lowering.node(enlargement.resize).inputs[0];
  const auto planner = [=](const PlanContext& plan, LaunchStep& step) -> Status {
    const Argument& x = plan.inputs[op::product_x];
    INLAY_ASSIGN(Gemm gemm, prepared->begin(plan, step, packing));
    gemm.transposed = true;
    describe(gemm, packing,
             enlargement.transposed.as<op::ConvTranspose>()->geometry(x.shape, enlargement.filter), x);
    return prepared->finish(step, gemm);
  };
  return lowering.unit({enlargement.resize, id}, inputs,
                       make_kernel(planner, reads_strided, prepared->leaves_row_gaps()));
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
  if (const auto enlargement = winograd ? std::nullopt : enlargement_before(lowering, node))
    return lower_enlarged(lowering, id, *enlargement, prepared);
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
