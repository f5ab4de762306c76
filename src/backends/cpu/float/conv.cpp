#include <inlay/detail/ops/epilogue.hpp>

#include "kernels/cpu/conv/bf16_pool.hpp"
#include "src/backends/cpu/float/bf16_storage.hpp"
#include "src/backends/cpu/float/conv_block.hpp"
#include "src/backends/cpu/float/conv_layer.hpp"
#include "src/backends/cpu/general/pooling.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

class ConvKernel final : public Kernel {
 public:
  ConvKernel(Layer layer, const Node* pooling, const Machine& machine)
      : layer_(std::move(layer)), pooling_(pooling), machine_(machine) {}

  // A residual is read at the offsets of the output, so that must be dense.
  bool leaves_row_gaps() const override {
    return layer_.method->leaves_output_gaps() && pooling_ == nullptr &&
           layer_.node->input(op::product_residual) == no_value;
  }

  bool reads_strided(size_t index, const Layout& layout) const override {
    return layer_.reads_strided(index, layout);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    INLAY_ASSIGN(ConvSizes sizes, layer_.first_sizes(context));
    sizes.output_gap = static_cast<size_t>(context.outputs[0].row_gap());
    sizes.narrow = narrow_tensors(*layer_.node, context);
    if (pooling_ == nullptr)
      return std::make_unique<ConvStep>(layer_.method->plan(sizes, machine_.pool), layer_, layer_.epilogue,
                                        layer_.method->name());
    const op::Pool& pool = *pooling_->op.as<op::Pool>();
    auto plan = plan_with_max_pool(machine_.isa, *layer_.method, sizes,
                                   pooling_of(pool, pool.geometry(context[pooling_->inputs[0]].shape)),
                                   machine_.pool);
    return std::make_unique<ConvStep>(std::move(plan), layer_, layer_.epilogue,
                                      layer_.method->name() + " + pool");
  }

 private:
  Layer layer_;
  const Node* pooling_;
  const Machine& machine_;
};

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

Result<Unit> lower_conv(NodeId id, Lowering& lowering) {
  if (const auto block = find_block(id, lowering)) return lower_block(*block, lowering);
  const Node& node = lowering.graph().nodes[id];
  Unit unit{.nodes = {id}, .inputs = gemm_inputs(lowering.graph(), node), .outputs = node.outputs};
  if (unit.inputs[op::product_weights] == no_value) {
    INLAY_ASSIGN(Layer layer, pack_layer(id, lowering, Use::alone));
    const NodeId pool = bf16_pool_after(id, lowering);
    if (pool != no_node) {
      unit.nodes.push_back(pool);
      unit.outputs = lowering.node(pool).outputs;
    }
    unit.kernel = std::make_unique<ConvKernel>(
        std::move(layer), pool != no_node ? &lowering.node(pool) : nullptr, lowering.machine());
    choose_storage(unit, lowering);
  } else {
    INLAY_ASSIGN(GemmEpilogue epilogue, GemmEpilogue::of(lowering, node, *activation_of(node.op), 0));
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
