#include "src/backends/cpu/float/conv_layer.hpp"

#include <inlay/detail/ops/epilogue.hpp>

#include "kernels/cpu/conv/matrix_conv.hpp"
#include "kernels/cpu/conv/winograd.hpp"
#include "kernels/cpu/depthwise/depthwise.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

ConvProblem problem_of(const Graph& graph, const Node& node) {
  return {node, graph[node.inputs[op::product_x]].shape, graph[node.inputs[op::product_weights]].shape};
}

// Winograd would magnify the rounding of narrow numbers, so it competes in float32.
std::unique_ptr<ConvMethod> fastest_method(const ConvProblem& problem, Isa isa, const GemmKernel& gemm) {
  if (problem.is_depthwise()) return plain_method(problem, isa, gemm);
  if (takes_matrix_conv(problem, gemm)) return make_matrix_conv(isa, gemm, problem.shape());
  auto direct = std::make_unique<DirectConv>(isa, gemm, problem.shape(), true);
  if (problem.has_depth()) return direct;
  const ConvSizes& sizes = problem.typical_sizes();
  auto winograd = make_winograd_if_faster(isa, problem.shape(), sizes, direct->cycles(sizes.output_pixels()));
  if (winograd) return winograd;
  return direct;
}

}  // namespace

Result<ConvSizes> Layer::sizes(const PlanContext& context) const {
  return problem.sizes(context[node->inputs[op::product_x]].shape);
}

bool Layer::reads_strided(size_t index, const Layout& layout) const {
  return index == op::product_x && method->takes_input_strides() && problem.is_upright() &&
         problem.shape().inputs() <= few_channels && layout.shape.count() > 0;
}

Result<ConvSizes> Layer::first_sizes(const PlanContext& context) const {
  INLAY_ASSIGN(ConvSizes found, sizes(context));
  const Argument& x = context.inputs[op::product_x];
  if (x.count() > 0 && !Layout{x.shape, x.strides}.is_dense())
    found.input_strides = Shape{x.strides[0], 0, x.strides[1], x.strides[2], x.strides[3]};
  return found;
}

ConvStep::ConvStep(std::unique_ptr<ConvPlan> plan, const PackedFilter& filter, const GemmEpilogue& last,
                   std::string name)
    : plan_(std::move(plan)), filter_(filter), last_(last) {
  scratch_bytes = plan_->scratch_floats() * sizeof(float);
  reusable_inputs = last.reusable_inputs();
  algorithm = std::move(name);
}

Status ConvStep::run(const StepBuffers& buffers) {
  plan_->run({buffers.inputs[op::product_x].host<float>(), filter_.weights(), last_.output(buffers),
              filter_.epilogue.bound(buffers), buffers.scratch.host<float>(), filter_.next.start<float>()});
  return {};
}

std::optional<ConvProblem> constant_conv(NodeId id, const Lowering& lowering) {
  if (id == no_node) return std::nullopt;
  const Graph& graph = lowering.graph();
  const Node& node = graph.nodes[id];
  const Result<const Rule*> rule = find_rule(graph, node, lowering.machine());
  if (!rule.ok() || (*rule)->lower != float_conv_rules()[0].lower) return std::nullopt;
  const std::vector<ValueId> inputs = gemm_inputs(graph, node);
  for (const size_t input : {op::product_weights, op::product_bias, op::product_slope}) {
    if (inputs[input] != no_value) return std::nullopt;
  }
  return problem_of(graph, node);
}

const GemmKernel& gemm_for(const ConvProblem& problem, const Machine& machine, Use use) {
  const FilterShape& shape = problem.shape();
  size_t taps = 1;  // that one output meets
  for (const FilterAxis& axis : shape.axes)
    taps *= shape.transposed ? ceil_div(axis.taps, axis.stride) : axis.taps;
  // A filter over one channel is usually a bank of frequencies, whose quiet ones a logarithm will magnify.
  // Short runs cost more to round than to multiply.
  constexpr size_t least_run = 16;
  const FilterAxis& along = shape.axes[width_axis];
  const bool joins_taps = shape.groups == 1 && along.dilation == 1 && !shape.transposed;
  const size_t run = shape.group_inputs * (joins_taps ? along.taps : 1);
  if (shape.inputs() == 1 || run < least_run) return gemm_kernel(machine.isa);
  return choose_gemm(machine,
                     {problem.typical_sizes().output_pixels(), taps * shape.group_inputs, shape.group_outputs,
                      use == Use::packed_at_each_run, use == Use::alone && !shape.transposed ? run : 0});
}

std::unique_ptr<ConvMethod> plain_method(const ConvProblem& problem, Isa isa, const GemmKernel& gemm) {
  if (problem.is_depthwise()) return std::make_unique<DepthwiseConv>(isa, problem.shape());
  return std::make_unique<DirectConv>(isa, gemm, problem.shape(), false);
}

bool takes_matrix_conv(const ConvProblem& problem, const GemmKernel& gemm) {
  return !problem.has_depth() && suits_matrix_conv(gemm, problem.shape(), problem.typical_sizes());
}

Result<Layer> pack_layer(NodeId id, Lowering& lowering, Use use) {
  const Node& node = lowering.graph().nodes[id];
  const ConvProblem problem = problem_of(lowering.graph(), node);
  INLAY_ASSIGN(GemmEpilogue epilogue,
               GemmEpilogue::of(lowering, node, *activation_of(node.op), problem.shape().outputs()));
  const auto choose = use == Use::alone ? fastest_method : plain_method;
  std::unique_ptr<ConvMethod> method =
      choose(problem, lowering.machine().isa, gemm_for(problem, lowering.machine(), use));
  INLAY_ASSIGN(Memory packed, pack_floats(lowering, text(method->layout(), problem.weights_layout()),
                                          node.inputs[op::product_weights], method->packed_floats(),
                                          [&](const float* elements, float* to) {
                                            method->pack(problem.weights(elements), to,
                                                         lowering.machine().pool);
                                          }));
  return Layer{
      {std::move(epilogue), std::move(method), std::move(packed), lowering.next_weights()}, &node, problem};
}

}  // namespace inlay::detail::cpu
