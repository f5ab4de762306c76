// Attention and GroupQueryAttention.

#include <algorithm>
#include <cmath>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/attention_launch.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

std::vector<Placed> placed_inputs(const PlanContext& plan) {
  std::vector<Placed> inputs;
  for (const Argument& input : plan.inputs) inputs.push_back({input, Slot::input(inputs.size())});
  return inputs;
}

/// What the two operators have in common, with k and v as [batch, keys, heads, size].
template <class Operator>
Attention describe(const Node& node, std::span<const Placed> inputs, const Placed& result,
                   std::size_t mask_input) {
  const Operator& op = *node.op.as<Operator>();
  const Shape& y = result.argument.shape;
  const Shape& k = inputs[1].argument.shape;
  const bool masked = node.input(mask_input) != no_value && inputs[mask_input].argument.count() > 0;
  return {
      .problem = {.heads = y[2],
                  .q_strides = strides_of(inputs[0].argument),
                  .k_strides = strides_of(inputs[1].argument),
                  .v_strides = strides_of(inputs[2].argument),
                  .mask_strides = masked ? strides_of(inputs[mask_input].argument) : cl_int4{},
                  .queries = narrow(y[1]),
                  .keys = narrow(k[1]),
                  .key_width = narrow(k[3]),
                  .value_width = narrow(y[3]),
                  .scale = op.scale,
                  .empty_row = op.zero_masked_rows || op.zero_nan_rows || k[1] == 0 ? 0 : NAN,
                  .zero_nan_rows = op.zero_nan_rows ? 1 : 0},
      .batch = y[0],
      .q = operand_of(inputs[0]),
      .k = operand_of(inputs[1]),
      .v = operand_of(inputs[2]),
      .mask = masked ? operand_of(inputs[mask_input]) : Operand(),
      .y = {result.slot, result.argument.type, y.count()},
      .masked = masked,
  };
}

bool has_fixed_sizes(const Graph& graph, const Node& node) {
  return graph[node.outputs[0]].shape.is_static() && graph[node.inputs[1]].shape.is_static();
}

Status supports(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) {
    if (input == no_value || graph[input].type == DataType::f32 || graph[input].type == DataType::f16)
      continue;
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes no ", graph[input].type);
  }
  return check_head_sizes(graph, node);
}

Status supports_grouped(const Graph& graph, const Node& node) {
  const Value& queries = graph[node.inputs[op::attention_queries]];
  if (queries.type != DataType::f32 && queries.type != DataType::f16) return refuse_type(queries);
  INLAY_TRY(require_plain_floats(graph, {node.inputs[op::attention_keys]}));
  return check_head_sizes(graph, node);
}

// The kernels read a mask one element at a time, and q, k and v along their channels.
template <std::size_t mask_input>
bool reads_strided(std::size_t input, const Layout& layout) {
  return input == mask_input || (input < 3 && is_plain_view(layout) && layout.strides.back() == 1);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto planner = [&node, &setup = lowering.setup(), fixed = has_fixed_sizes(lowering.graph(), node)](
                           const PlanContext& plan, LaunchStep& step) {
    return add_attention(
        setup, step,
        describe<op::Attention>(node, placed_inputs(plan), {plan.outputs[0], Slot::output(0)}, 3), fixed);
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner, reads_strided<3>));
}

Result<Unit> lower_grouped(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto planner = [&node, &setup = lowering.setup(), fixed = has_fixed_sizes(lowering.graph(), node)](
                           const PlanContext& plan, LaunchStep& step) -> Status {
    INLAY_ASSIGN(const Attention attention,
                 describe_grouped(node, placed_inputs(plan), {plan.outputs[0], Slot::output(0)}, step));
    return add_attention(setup, step, attention, fixed);
  };
  // The flags of replaced scores are read at the mask's offsets, so then both are dense.
  const bool replaces = node.input(op::attention_replaced) != no_value;
  return lowering.unit(
      {id}, node.inputs,
      make_kernel(planner, replaces ? reads_strided<SIZE_MAX> : reads_strided<op::attention_mask>));
}

}  // namespace

Result<Attention> describe_grouped(const Node& node, std::span<const Placed> inputs, const Placed& result,
                                   LaunchStep& step) {
  const auto& op = *node.op.as<op::GroupQueryAttention>();
  const Shape& y = result.argument.shape;
  const Shape& cache = inputs[op::attention_keys].argument.shape;
  Attention attention = describe<op::GroupQueryAttention>(node, inputs, result, op::attention_mask);
  attention.grouped = true;
  AttentionProblem& p = attention.problem;
  for (cl_int4* strides : {&p.k_strides, &p.v_strides}) std::swap(strides->s[1], strides->s[2]);
  p.heads = cache[1];
  p.group = y[2] / cache[1];
  p.queries = narrow(y[1] * p.group);
  p.keys = narrow(cache[2]);
  p.softcap = op.softcap;
  p.causal = op.causal ? 1 : 0;
  p.window = narrow(std::min<std::int64_t>(op.window, INT32_MAX));
  if (node.input(op::attention_mask) != no_value) {
    const Shape& mask = inputs[op::attention_mask].argument.shape;
    if (mask.rank() > 0 && mask.back() != 1) p.mask_keys = narrow(mask.back());
  }
  if (attention.masked && node.input(op::attention_replaced) != no_value)
    attention.replaced = inputs[op::attention_replaced].slot;
  if (node.input(op::attention_sinks) != no_value) {
    p.has_sinks = 1;
    attention.sinks = inputs[op::attention_sinks].slot;
  }
  if (node.input(op::attention_starts) != no_value) {
    INLAY_ASSIGN(
        const Fault fault,
        step.fault(node, text(y[1], " tokens from their start on do not fit a cache of ", cache[2])));
    p.has_starts = 1;
    p.starts_stride = inputs[op::attention_starts].argument.count() > 1 ? 1 : 0;
    p.fault_code = fault.code;
    attention.starts = inputs[op::attention_starts].slot;
    attention.fault = Slot::fixed(fault.flag);
  }
  return attention;
}

std::span<const Rule> attention_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Attention>, supports, lower},
                                   {is_one_of<op::GroupQueryAttention>, supports_grouped, lower_grouped}};
  return rules;
}

}  // namespace inlay::detail::opencl
