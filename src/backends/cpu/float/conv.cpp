#include <algorithm>
#include <optional>

#include "kernels/cpu/conv/matrix_conv.hpp"
#include "kernels/cpu/conv/winograd.hpp"
#include "kernels/cpu/depthwise/depthwise.hpp"
#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "src/backends/cpu/general/pooling.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t few_channels = 4;

// One convolution with a constant filter, packed for its method.
struct Layer {
  const Node* node;
  ConvProblem problem;
  GemmEpilogue epilogue;
  std::unique_ptr<ConvMethod> method;
  Memory packed;

  const float* weights() const { return packed.buffer.host<float>(); }
  Result<ConvSizes> sizes(const PlanContext& context) const {
    return problem.sizes(context[node->inputs[op::product_x]].shape);
  }

  // A picture that comes in planes is interleaved as it is padded.
  bool reads_strided(size_t index, const Layout& layout) const {
    return index == op::product_x && method->takes_input_strides() && problem.is_upright() &&
           problem.shape().inputs() <= few_channels && layout.shape.count() > 0;
  }
  // For the layer that reads the step's input.
  Result<ConvSizes> first_sizes(const PlanContext& context) const {
    INLAY_ASSIGN(ConvSizes found, sizes(context));
    const Argument& x = context.inputs[op::product_x];
    if (x.count() > 0 && !Layout{x.shape, x.strides}.is_dense())
      found.input_strides = Shape{x.strides[0], 0, x.strides[1], x.strides[2], x.strides[3]};
    return found;
  }
};

// Runs a plan. `last` is the epilogue whose output and residual are the step's.
class ConvStep final : public Step {
 public:
  ConvStep(std::unique_ptr<ConvPlan> plan, const Layer& layer, const GemmEpilogue& last, std::string name)
      : plan_(std::move(plan)), layer_(layer), last_(last) {
    scratch_bytes = plan_->scratch_floats() * sizeof(float);
    reusable_inputs = last.reusable_inputs();
    algorithm = std::move(name);
  }

  Status run(const StepBuffers& buffers) override {
    plan_->run({buffers.inputs[op::product_x].host<float>(), layer_.weights(), last_.output(buffers),
                layer_.epilogue.bound(buffers), buffers.scratch.host<float>()});
    return {};
  }

 private:
  std::unique_ptr<ConvPlan> plan_;
  const Layer& layer_;
  const GemmEpilogue& last_;
};

class ConvKernel final : public Kernel {
 public:
  ConvKernel(Layer layer, ThreadPool& pool) : layer_(std::move(layer)), pool_(pool) {}

  // A residual is read at the offsets of the output, so that must be dense.
  bool leaves_row_gaps() const override {
    return layer_.method->leaves_output_gaps() && layer_.node->input(op::product_residual) == no_value;
  }

  bool reads_strided(size_t index, const Layout& layout) const override {
    return layer_.reads_strided(index, layout);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    INLAY_ASSIGN(ConvSizes sizes, layer_.first_sizes(context));
    sizes.output_gap = static_cast<size_t>(context.outputs[0].row_gap());
    const auto is_narrow = [](const Argument& tensor) { return tensor.type == DataType::bf16; };
    sizes.narrow = {is_narrow(context.inputs[op::product_x]),
                    layer_.node->input(op::product_residual) != no_value &&
                        is_narrow(context.inputs[op::product_residual]),
                    is_narrow(context.outputs[0])};
    return std::make_unique<ConvStep>(layer_.method->plan(sizes, pool_), layer_, layer_.epilogue,
                                      layer_.method->name());
  }

 private:
  Layer layer_;
  ThreadPool& pool_;
};

// A depthwise convolution with the one before it, the pointwise one or the pool after it, or both.
class BlockKernel final : public Kernel {
 public:
  BlockKernel(std::optional<Layer> expand, Layer depthwise, std::optional<Layer> project, const Node* pooling,
              ThreadPool& pool)
      : expand_(std::move(expand)),
        depthwise_(std::move(depthwise)),
        project_(std::move(project)),
        pooling_(pooling),
        pool_(pool) {}

  bool reads_strided(size_t index, const Layout& layout) const override {
    return expand_ && expand_->reads_strided(index, layout);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    std::string name = "depthwise";
    std::string_view remark;
    std::optional<Expansion> expansion;
    if (expand_) {
      INLAY_ASSIGN(const ConvSizes sizes, expand_->first_sizes(context));
      expansion = {&direct(*expand_), sizes, expand_->weights(), expand_->epilogue.constant()};
      name = "expand + " + name;
      remark = expansion->method->kernel().remark();
    }
    std::optional<Projection> projection;
    if (project_) {
      const FilterShape& shape = project_->problem.shape();
      projection = {{&direct(*project_).kernel(), project_->weights(), shape.inputs(), shape.outputs()},
                    project_->epilogue.constant()};
      name += " + project";
      if (remark.empty()) remark = projection->weights.kernel->remark();
    }
    std::optional<Pooling> pooling;
    if (pooling_ != nullptr) {
      const op::Pool& pool = *pooling_->op.as<op::Pool>();
      pooling = pooling_of(pool, pool.geometry(context[pooling_->inputs[0]].shape));
      name += " + pool";
    }
    name += remark;
    INLAY_ASSIGN(const ConvSizes sizes, depthwise_.sizes(context));
    auto plan = static_cast<const DepthwiseConv&>(*depthwise_.method)
                    .plan_block(expansion, sizes, projection, std::move(pooling), pool_);
    return std::make_unique<ConvStep>(std::move(plan), depthwise_,
                                      (project_ ? *project_ : depthwise_).epilogue, name);
  }

 private:
  static const DirectConv& direct(const Layer& layer) {
    return static_cast<const DirectConv&>(*layer.method);
  }

  std::optional<Layer> expand_;
  Layer depthwise_;
  std::optional<Layer> project_;
  const Node* pooling_;
  ThreadPool& pool_;
};

enum class Use : std::uint8_t { alone, in_block, packed_at_each_run };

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

// A method whose packing allocates nothing and which, in the direct case, has one part for plain convolution.
std::unique_ptr<ConvMethod> plain_method(const ConvProblem& problem, Isa isa, const GemmKernel& gemm) {
  if (problem.is_depthwise()) return std::make_unique<DepthwiseConv>(isa, problem.shape());
  return std::make_unique<DirectConv>(isa, gemm, problem.shape(), false);
}

bool takes_matrix_conv(const ConvProblem& problem, const GemmKernel& gemm) {
  return !problem.has_depth() && suits_matrix_conv(gemm, problem.shape(), problem.typical_sizes());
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

// Packs the filter into scratch memory at each run.
class VaryingFilterStep final : public Step {
 public:
  VaryingFilterStep(const ConvProblem& problem, const ConvSizes& sizes, const GemmEpilogue& epilogue,
                    const Machine& machine)
      : problem_(problem),
        epilogue_(epilogue),
        pool_(machine.pool),
        method_(plain_method(problem, machine.isa, gemm_for(problem, machine, Use::packed_at_each_run))),
        plan_(method_->plan(sizes, pool_)),
        packed_floats_(round_up(method_->packed_floats(), cache_line_floats)) {
    scratch_bytes = (packed_floats_ + plan_->scratch_floats()) * sizeof(float);
    reusable_inputs = epilogue.reusable_inputs();
    algorithm = method_->name() + ", packed at each run";
  }

  Status run(const StepBuffers& buffers) override {
    auto* const packed = buffers.scratch.host<float>();
    method_->pack(problem_.weights(buffers.inputs[op::product_weights].host<float>()), packed, pool_);
    plan_->run({buffers.inputs[op::product_x].host<float>(), packed, epilogue_.output(buffers),
                epilogue_.bound(buffers), packed + packed_floats_});
    return {};
  }

 private:
  ConvProblem problem_;
  const GemmEpilogue& epilogue_;
  ThreadPool& pool_;
  std::unique_ptr<ConvMethod> method_;
  std::unique_ptr<ConvPlan> plan_;
  size_t packed_floats_;
};

class VaryingFilterKernel final : public Kernel {
 public:
  VaryingFilterKernel(const Node& node, GemmEpilogue epilogue, const Machine& machine)
      : node_(node), epilogue_(std::move(epilogue)), machine_(machine) {}

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    const Shape& x = context.inputs[op::product_x].shape;
    const ConvProblem problem(node_, x, context.inputs[op::product_weights].shape);
    INLAY_ASSIGN(const ConvSizes sizes, problem.sizes(x));
    return std::make_unique<VaryingFilterStep>(problem, sizes, epilogue_, machine_);
  }

 private:
  const Node& node_;
  GemmEpilogue epilogue_;
  const Machine& machine_;
};

Status supports_conv(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  if (const auto* transposed = node.op.as<op::ConvTranspose>()) {
    constexpr double most_phases = 65536;
    double phases = 1;
    for (const std::int64_t stride : transposed->window.strides) phases *= static_cast<double>(stride);
    if (phases > most_phases)
      return fail(ErrorCode::unsupported, "the strides multiply to more than ", most_phases);
  }
  return check_float_gemm(graph, node);
}

ConvProblem problem_of(const Graph& graph, const Node& node) {
  return {node, graph[node.inputs[op::product_x]].shape, graph[node.inputs[op::product_weights]].shape};
}

const Activation& activation_of(const Node& node) {
  const auto* conv = node.op.as<op::Conv>();
  return conv != nullptr ? conv->activation : node.op.as<op::ConvTranspose>()->activation;
}

Result<Layer> pack_layer(NodeId id, Lowering& lowering, Use use) {
  const Node& node = lowering.graph().nodes[id];
  const ConvProblem problem = problem_of(lowering.graph(), node);
  INLAY_ASSIGN(GemmEpilogue epilogue,
               GemmEpilogue::of(lowering, node, activation_of(node), problem.shape().outputs()));
  const auto choose = use == Use::alone ? fastest_method : plain_method;
  std::unique_ptr<ConvMethod> method =
      choose(problem, lowering.machine().isa, gemm_for(problem, lowering.machine(), use));
  INLAY_ASSIGN(Memory packed, pack_floats(lowering, text(method->layout(), problem.weights_layout()),
                                          node.inputs[op::product_weights], method->packed_floats(),
                                          [&](const float* elements, float* to) {
                                            method->pack(problem.weights(elements), to,
                                                         lowering.machine().pool);
                                          }));
  return Layer{&node, problem, std::move(epilogue), std::move(method), std::move(packed)};
}

Result<Unit> lower_conv(NodeId id, Lowering& lowering);

// Finds the convolutions that run as one block, from its first node on.
class BlockFinder {
 public:
  struct Block {
    NodeId expand = no_node;
    NodeId depthwise = no_node;
    NodeId project = no_node;
    NodeId pool = no_node;
  };

  explicit BlockFinder(const Lowering& lowering) : lowering_(lowering), graph_(lowering.graph()) {}

  std::optional<Block> from(NodeId first) const {
    Block block{.depthwise = first};
    if (expands(first)) block = {.expand = first, .depthwise = next_of(first)};
    const std::optional<ConvProblem> depthwise = member(block.depthwise);
    if (!depthwise || !depthwise->is_depthwise()) return std::nullopt;
    if (projects(next_of(block.depthwise))) block.project = next_of(block.depthwise);
    if (depthwise->is_upright() && pools(next_of(block.depthwise))) block.pool = next_of(block.depthwise);
    if (block.expand == no_node && block.project == no_node && block.pool == no_node) return std::nullopt;
    return block;
  }

  // Only for a node of this family whose weights, bias and slopes are constants.
  std::optional<ConvProblem> member(NodeId id) const {
    if (id == no_node) return std::nullopt;
    const Node& node = graph_.nodes[id];
    const Result<const Rule*> rule = find_rule(graph_, node, lowering_.machine());
    if (!rule.ok() || (*rule)->lower != lower_conv) return std::nullopt;
    const std::vector<ValueId> inputs = gemm_inputs(graph_, node);
    for (const size_t input : {op::product_weights, op::product_bias, op::product_slope}) {
      if (inputs[input] != no_value) return std::nullopt;
    }
    return problem_of(graph_, node);
  }

 private:
  // The node that could follow `id` in a block: the only reader of its result, which it takes as its image.
  NodeId next_of(NodeId id) const {
    const Node& node = graph_.nodes[id];
    const NodeId reader = lowering_.free_reader(node.outputs[0]);
    const bool feeds_reader =
        reader != no_node && graph_.nodes[reader].input(op::product_x) == node.outputs[0];
    return feeds_reader && node.input(op::product_residual) == no_value ? reader : no_node;
  }

  bool expands(NodeId id) const {
    const std::optional<ConvProblem> problem = member(id);
    if (!problem || problem->shape().groups != 1 || problem->shape().transposed) return false;
    const std::optional<ConvProblem> next = member(next_of(id));
    // A filter of many taps and channels has faster methods of its own.
    return next && next->is_depthwise() && next->shape().group_outputs == 1 &&
           problem->has_same_axes(*next) &&
           (problem->shape().taps() == 1 || problem->shape().inputs() <= few_channels);
  }

  // One that widens the image for a further depthwise convolution does better in that one's block.
  bool projects(NodeId id) const {
    const std::optional<ConvProblem> problem = member(id);
    return problem && problem->is_pointwise() &&
           !(problem->shape().outputs() >= problem->shape().inputs() && expands(id));
  }

  // Its windows take the rows in pairs, and none holds only padding.
  bool pools(NodeId id) const {
    const auto* pool = id != no_node ? graph_.nodes[id].op.as<op::Pool>() : nullptr;
    if (pool == nullptr) return false;
    const Node& node = graph_.nodes[id];
    const Window& window = pool->window;
    const WindowGeometry geometry = pool->geometry(graph_[node.inputs[0]].shape);
    const auto at_most = [](const std::vector<std::int64_t>& pads, std::int64_t most) {
      return std::ranges::all_of(pads, [&](std::int64_t pad) { return pad >= 0 && pad <= most; });
    };
    return node.outputs.size() == 1 && graph_[node.outputs[0]].type == DataType::f32 &&
           window.padding != Padding::same_lower && at_most(window.pads_before, 0) &&
           at_most(window.pads_after, 1) && geometry.height.kernel == 2 && geometry.height.stride == 2 &&
           geometry.height.dilation == 1 && geometry.width.kernel >= 2;
  }

  const Lowering& lowering_;
  const Graph& graph_;
};

Result<Unit> lower_block(const BlockFinder::Block& block, Lowering& lowering) {
  Unit unit;
  const auto add_layer = [&](NodeId id) -> Result<std::optional<Layer>> {
    if (id == no_node) return std::optional<Layer>();
    unit.nodes.push_back(id);
    INLAY_ASSIGN(Layer layer, pack_layer(id, lowering, Use::in_block));
    return std::optional<Layer>(std::move(layer));
  };
  INLAY_ASSIGN(auto expand, add_layer(block.expand));
  INLAY_ASSIGN(auto depthwise, add_layer(block.depthwise));
  INLAY_ASSIGN(auto project, add_layer(block.project));
  const Node& last = lowering.graph().nodes[unit.nodes.back()];
  unit.inputs = gemm_inputs(lowering.graph(), last);
  unit.inputs[op::product_x] = lowering.graph().nodes[unit.nodes.front()].inputs[op::product_x];
  const Node* pooling = block.pool != no_node ? &lowering.node(block.pool) : nullptr;
  if (pooling != nullptr) unit.nodes.push_back(block.pool);
  unit.outputs = lowering.node(unit.nodes.back()).outputs;
  unit.kernel = std::make_unique<BlockKernel>(std::move(expand), std::move(*depthwise), std::move(project),
                                              pooling, lowering.machine().pool);
  return unit;
}

// Whether a node is sure to take make_matrix_conv(). One beside a grouped convolution may join its block.
bool handles_bf16(NodeId id, const Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const GraphIndex& index = lowering.region().index();
  const auto is_grouped = [&](NodeId other) {
    const auto* conv = other != no_node ? graph.nodes[other].op.as<op::Conv>() : nullptr;
    return conv != nullptr && conv->groups > 1;
  };
  const Node& node = graph.nodes[id];
  if (lowering.machine().precision != Precision::bf16 || !node.op.is<op::Conv>() ||
      is_grouped(index.producer(node.inputs[op::product_x])) ||
      is_grouped(index.only_reader(node.outputs[0])))
    return false;
  const std::optional<ConvProblem> problem = BlockFinder(lowering).member(id);
  return problem && takes_matrix_conv(*problem, gemm_for(*problem, lowering.machine(), Use::alone));
}

// Between such convolutions a tensor is stored as bfloat16, which halves the traffic.
bool stores_bf16(NodeId id, const Lowering& lowering) {
  const ValueId output = lowering.node(id).outputs[0];
  return handles_bf16(id, lowering) && !lowering.region().escapes(output) &&
         std::ranges::all_of(lowering.region().index().readers(output),
                             [&](NodeId reader) { return handles_bf16(reader, lowering); });
}

Result<Unit> lower_conv(NodeId id, Lowering& lowering) {
  if (const auto block = BlockFinder(lowering).from(id)) return lower_block(*block, lowering);
  const Node& node = lowering.graph().nodes[id];
  Unit unit{.nodes = {id}, .inputs = gemm_inputs(lowering.graph(), node), .outputs = node.outputs};
  if (unit.inputs[op::product_weights] == no_value) {
    INLAY_ASSIGN(Layer layer, pack_layer(id, lowering, Use::alone));
    unit.kernel = std::make_unique<ConvKernel>(std::move(layer), lowering.machine().pool);
    if (stores_bf16(id, lowering)) unit.storage = {DataType::bf16};
  } else {
    INLAY_ASSIGN(GemmEpilogue epilogue, GemmEpilogue::of(lowering, node, activation_of(node), 0));
    unit.kernel = std::make_unique<VaryingFilterKernel>(node, std::move(epilogue), lowering.machine());
  }
  return unit;
}

}  // namespace

std::span<const Rule> float_conv_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Conv>, supports_conv, lower_conv},
                                   {is_one_of<op::ConvTranspose>, supports_conv, lower_conv}};
  return rules;
}

}  // namespace inlay::detail::cpu
