#pragma once

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/detail/plan/plan.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail {

/// Whether the shape rule has already seen all that it could see in a plan.
inline bool is_settled(const Graph& graph, const Node& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == no_value) continue;
    const Value& input = graph[node.inputs[i]];
    if (!input.shape.is_static() || (feeds_shape(node, i) && !input.is_constant())) return false;
  }
  return std::all_of(node.outputs.begin(), node.outputs.end(),
                     [&](ValueId id) { return graph[id].shape.is_static(); });
}

/// Later nodes rely on what the application's shape rule said at load.
inline Status check_custom_outputs(const Graph& graph, const Node& node,
                                   std::span<const TensorInfo> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Value& promised = graph[node.outputs[i]];
    const Shape& shape = outputs[i].shape;
    const auto kept = [](std::int64_t before, std::int64_t now) {
      return !is_number(before) || before == now;
    };
    if (shape.is_static() && outputs[i].type == promised.type &&
        (!promised.shape.has_rank() ||
         std::equal(promised.shape.begin(), promised.shape.end(), shape.begin(), shape.end(), kept))) {
      continue;
    }
    return fail(ErrorCode::invalid_argument, "the shape rule gives output ", i, " as ", outputs[i].type, ' ',
                shape, "; it must give every size, and fit the ", promised.type, ' ', promised.shape,
                " that it gave at load");
  }
  return {};
}

/// Refuses a plan that cannot hold the constants still to come, before time goes into making the first.
inline Status check_constants_ahead(const PlanRequest& request, NodeId first, std::uint64_t bytes_in_use) {
  const Graph& graph = request.program.graph;
  for (NodeId id = first; id < request.stage.end; ++id) {
    if (request.program.evaluated_in_plan[id] == 0) continue;
    for (const ValueId output : graph.nodes[id].outputs) {
      const std::uint64_t bytes = byte_size(graph[output].type, graph[output].shape).value_or(0);
      INLAY_TRY(request.engines.check_limit(bytes, bytes_in_use));
      bytes_in_use += bytes;
    }
  }
  return {};
}

inline Status infer_node(const PlanRequest& request, NodeId id, std::span<const TensorInfo* const> inputs,
                         std::span<TensorInfo> outputs, std::uint64_t& bytes_in_use) {
  const Op& op = request.program.graph.nodes[id].op;
  INLAY_TRY(infer_outputs(op, inputs, outputs));
  if (op.is<op::Custom>())
    INLAY_TRY(check_custom_outputs(request.program.graph, request.program.graph.nodes[id], outputs));
  for (const TensorInfo& output : outputs) {
    if (!output.shape.is_static())
      return fail(ErrorCode::internal, "the shape rule left a size unknown: ", output.shape);
  }
  if (request.program.evaluated_in_plan[id] == 0) {
    for (TensorInfo& output : outputs) output = {output.type, output.shape, output.quantization};
    return {};
  }
  if (std::all_of(outputs.begin(), outputs.end(),
                  [](const TensorInfo& output) { return output.is_constant(); }))
    return {};
  const std::uint64_t before = bytes_in_use;
  for (const TensorInfo& output : outputs) {
    INLAY_TRY(request.engines.check_limit(output.view().bytes(), bytes_in_use));
    bytes_in_use += output.view().bytes();
  }
  const std::uint64_t much = request.bytes_in_use + (std::uint64_t{16} << 20);
  if (before < much && bytes_in_use >= much) INLAY_TRY(check_constants_ahead(request, id + 1, bytes_in_use));
  return evaluate_constants(op, inputs, outputs);
}

INLAY_INLINE Status infer_stage(const PlanRequest& request) {
  const Graph& graph = request.program.graph;
  std::vector<const TensorInfo*> inputs;
  std::vector<TensorInfo> outputs;
  std::uint64_t bytes_in_use = request.bytes_in_use;
  for (NodeId id = request.stage.first; id < request.stage.end; ++id) {
    const Node& node = graph.nodes[id];
    if (request.program.evaluated_in_plan[id] == 0 && is_settled(graph, node)) {
      for (const ValueId output : node.outputs) request.values[output].data = nullptr;
      continue;
    }
    gather_inputs(node, request.values, inputs);
    outputs.clear();
    for (const ValueId output : node.outputs)
      outputs.push_back({graph[output].type, {}, graph[output].quantization});
    if (const Status inferred = infer_node(request, id, inputs, outputs, bytes_in_use); !inferred) {
      request.fault.assumption =
          node.op.is<op::Attention>() || node.op.is<op::GroupQueryAttention>() || node.op.is<op::Rotary>() ||
          (node.op.is<op::Reshape>() && inputs[0]->shape.count() == 0) ||
          (activation_of(node.op) != nullptr && node.input(op::product_residual) != no_value);
      // The model passed the same rule when it was loaded, so it is these inputs that do not fit it.
      Error error = blame(inferred, node, inputs).error();
      if (error.code == ErrorCode::invalid_model) error.code = ErrorCode::invalid_argument;
      return error;
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) request.values[node.outputs[i]] = std::move(outputs[i]);
  }
  return {};
}

}  // namespace inlay::detail
