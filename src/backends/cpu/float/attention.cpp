#include "kernels/cpu/attention/attention.hpp"

#include <inlay/ops/products.hpp>

#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

enum AttentionInput : std::uint8_t { query, key, value, mask };

// Counted from the last axis, which is 1. Absent axes and those of size 1 are broadcast.
ptrdiff_t stride_from_end(const Argument& argument, int position) {
  const int axis = argument.shape.rank() - position;
  return axis < 0 || argument.shape[axis] == 1 ? 0 : argument.strides[axis];
}

HeadStrides strides_of(const Argument& argument, int head_position, int row_position) {
  return {stride_from_end(argument, 4), stride_from_end(argument, head_position),
          stride_from_end(argument, row_position), stride_from_end(argument, 1)};
}

class AttentionStep final : public Step {
 public:
  AttentionStep(const Machine& machine, const AttentionShape& shape, bool masked)
      : plan_(machine.isa, shape, machine.pool), masked_(masked) {
    scratch_bytes = plan_.scratch_floats() * sizeof(float);
    algorithm = "fused attention";
  }

  Status run(const StepBuffers& buffers) override {
    const Buffer* in = buffers.inputs;
    plan_.run({in[query].host<float>(), in[key].host<float>(), in[value].host<float>(),
               masked_ ? in[mask].host<float>() : nullptr, buffers.outputs[0].host<float>(),
               buffers.scratch.host<float>()});
    return {};
  }

 private:
  AttentionPlan plan_;
  bool masked_;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Node& node, const Machine& machine)
      : op_(*node.op.as<op::Attention>()), masked_(node.input(mask) != no_value), machine_(machine) {}

  bool reads_strided(std::size_t index, const Layout& layout) const override {
    if (index == key || index == value || layout.shape.rank() == 0 || layout.shape.back() == 1) return true;
    return layout.strides.back() == 1 || (index == mask && layout.strides.back() == 0);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    const std::span<const Argument> in = context.inputs;
    const Shape& out = context.outputs[0].shape;
    const AttentionShape shape{.batch = to_size(out[0]),
                               .heads = to_size(out[2]),
                               .queries = to_size(out[1]),
                               .keys = to_size(in[key].shape[1]),
                               .key_depth = to_size(in[key].shape[3]),
                               .value_depth = to_size(out[3]),
                               .q = strides_of(in[query], 2, 3),
                               .k = strides_of(in[key], 2, 3),
                               .v = strides_of(in[value], 2, 3),
                               .mask = masked_ ? strides_of(in[mask], 3, 2) : HeadStrides{},
                               .scale = op_.scale,
                               .zero_masked_rows = op_.zero_masked_rows || op_.zero_nan_rows,
                               .zero_nan_rows = op_.zero_nan_rows};
    return std::make_unique<AttentionStep>(machine_, shape, masked_);
  }

 private:
  op::Attention op_;
  bool masked_;
  const Machine& machine_;
};

Status supports_attention(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  for (const ValueId id :
       {node.inputs[query], node.inputs[key], node.inputs[value], node.input(mask), node.outputs[0]}) {
    if (id != no_value && graph[id].type != DataType::f32) {
      return fail(ErrorCode::unsupported, "the CPU's Attention does not take ", graph[id].type);
    }
  }
  return {};
}

Result<Unit> lower_attention(NodeId id, Lowering& lowering) {
  return lowering.unit_of(id,
                          std::make_unique<AttentionKernel>(lowering.graph().nodes[id], lowering.machine()));
}

}  // namespace

std::span<const Rule> attention_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Attention>, supports_attention, lower_attention}};
  return rules;
}

}  // namespace inlay::detail::cpu
