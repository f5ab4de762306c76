#include "src/backends/cpu/float/conv_block.hpp"

#include <algorithm>

#include "kernels/cpu/depthwise/depthwise.hpp"
#include "src/backends/cpu/float/conv_layer.hpp"
#include "src/backends/cpu/general/pooling.hpp"

namespace inlay::detail::cpu {
namespace {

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

// Finds the convolutions that run as one block, from its first node on.
class BlockFinder {
 public:
  explicit BlockFinder(const Lowering& lowering) : lowering_(lowering), graph_(lowering.graph()) {}

  std::optional<ConvBlock> from(NodeId first) const {
    ConvBlock block{.depthwise = first};
    if (expands(first)) block = {.expand = first, .depthwise = next_of(first)};
    const std::optional<ConvProblem> depthwise = member(block.depthwise);
    if (!depthwise || !depthwise->is_depthwise()) return std::nullopt;
    if (projects(next_of(block.depthwise))) block.project = next_of(block.depthwise);
    if (depthwise->is_upright() && pools(next_of(block.depthwise))) block.pool = next_of(block.depthwise);
    if (block.expand == no_node && block.project == no_node && block.pool == no_node) return std::nullopt;
    return block;
  }

 private:
  std::optional<ConvProblem> member(NodeId id) const { return constant_conv(id, lowering_); }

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

}  // namespace

std::optional<ConvBlock> find_block(NodeId first, const Lowering& lowering) {
  return BlockFinder(lowering).from(first);
}

Result<Unit> lower_block(const ConvBlock& block, Lowering& lowering) {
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

}  // namespace inlay::detail::cpu
