#include "src/backends/cpu/flushing.hpp"

#include <algorithm>

#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>

#include "kernels/cpu/common/float_mode.hpp"

namespace inlay::detail::cpu {
namespace {

bool is_gemm(const Op& op) { return activation_of(op) != nullptr; }
bool is_attention(const Op& op) { return op.is<op::Attention>() || op.is<op::GroupQueryAttention>(); }

// Whether an input that small disappears in the node's sums.
bool absorbs(const Node& node, size_t input) {
  if (is_gemm(node.op)) return input == op::product_x || input == op::product_weights;
  if (node.op.is<op::Recurrent>()) return input == op::recurrent_x;
  return is_attention(node.op) || node.op.is<op::Softmax>() || node.op.kind() == OpKind::shape;
}

// Whether a tiny change to an input makes only a tiny change to the results.
bool passes_on(const Op& op) {
  if (const auto* unary = op.as<op::Unary>()) return unary->function.is_fusable();
  if (const auto* binary = op.as<op::Binary>())
    return binary->function <= BinaryFunction::mul || binary->function == BinaryFunction::prelu;
  if (const auto* reduce = op.as<op::Reduce>())
    return reduce->function == op::ReduceFunction::sum || reduce->function == op::ReduceFunction::mean;
  if (const auto* normalize = op.as<op::Normalize>()) return normalize->epsilon > 1e-20F;
  if (const auto* normalize = op.as<op::GroupNormalize>()) return normalize->epsilon > 1e-20F;
  return is_gemm(op) || op.is<op::Rotary>() || op.is<op::Pool>() || op.is<op::Resize>() ||
         op.traits().numbers == Numbers::moved;
}

class FlushingStep final : public Step {
 public:
  explicit FlushingStep(std::unique_ptr<Step> step) : Step(*step), step_(std::move(step)) {}

  Status run(const StepBuffers& buffers) override {
    const FloatMode mode(Subnormals::flushed);
    return step_->run(buffers);
  }

 private:
  std::unique_ptr<Step> step_;
};

class FlushingKernel final : public Kernel {
 public:
  FlushingKernel(std::unique_ptr<Kernel> kernel, const Node& node)
      : kernel_(std::move(kernel)), node_(node) {}

  bool reads_strided(std::size_t index, const Layout& layout) const override {
    return kernel_->reads_strided(index, layout);
  }
  bool leaves_row_gaps() const override { return kernel_->leaves_row_gaps(); }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    INLAY_ASSIGN(std::unique_ptr<Step> step, kernel_->plan(context));
    if (is_brief(context)) return step;
    return std::make_unique<FlushingStep>(std::move(step));
  }

 private:
  bool is_brief(const PlanContext& context) const {
    if (!is_gemm(node_.op)) return false;
    const Shape& result = context[node_.outputs[0]].shape;
    const auto rows = static_cast<double>(result.count(0, result.rank() - 1));
    return rows * static_cast<double>(context[node_.inputs[op::product_weights]].shape.count()) <
           least_flushed_multiplications;
  }

  std::unique_ptr<Kernel> kernel_;
  const Node& node_;
};

}  // namespace

FlushPolicy::FlushPolicy(const Region& region) : graph_(region.graph()), hidden_(graph_.values.size()) {
  const auto is_hidden = [&](ValueId value) { return value == no_value || hidden_[value]; };
  const auto hides = [&](NodeId id, ValueId value) {
    const Node& reader = graph_.nodes[id];
    if (passes_on(reader.op) && std::all_of(reader.outputs.begin(), reader.outputs.end(), is_hidden))
      return true;
    for (size_t input = 0; input < reader.inputs.size(); ++input) {
      if (reader.inputs[input] == value && !absorbs(reader, input)) return false;
    }
    return true;
  };
  // Values outside the region count as seen.
  const std::span<const NodeId> nodes = region.nodes();
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    for (const ValueId value : graph_.nodes[*id].outputs) {
      if (value == no_value || region.index().is_output(value)) continue;
      hidden_[value] = std::ranges::all_of(region.index().readers(value),
                                           [&](NodeId reader) { return hides(reader, value); });
    }
  }
}

void FlushPolicy::apply(Unit& unit) const {
  const Node& node = graph_.nodes[unit.nodes.front()];
  const bool multiplies_floats =
      (is_gemm(node.op) || is_attention(node.op)) && graph_[node.inputs[0]].type == DataType::f32;
  if (multiplies_floats && std::ranges::all_of(unit.outputs, [&](ValueId value) { return hidden_[value]; }))
    unit.kernel = std::make_unique<FlushingKernel>(std::move(unit.kernel), node);
}

}  // namespace inlay::detail::cpu
