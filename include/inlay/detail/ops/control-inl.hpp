#pragma once

#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail {

/// What holds of a tensor that has one shape or the other. Names mean nothing outside their own graph.
inline Shape either_shape(Shape a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::unknown_rank();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis] || !is_number(a[axis])) a[axis] = unknown_dim;
  }
  return a;
}

inline Status check_same_form(const char* what, std::size_t index, const TensorInfo& a, const TensorInfo& b) {
  if (a.type != b.type)
    return invalid(what, " ", index, " is ", a.type, " in one place and ", b.type, " in another");
  if (a.is_quantized() != b.is_quantized() || (a.is_quantized() && *a.quantization != *b.quantization))
    return invalid(what, " ", index, " is quantised in two different ways");
  return {};
}

/// Checks the node's inputs from `first` on against the subgraph's from `first_port` on.
inline Status check_arguments(OpInputs inputs, int first, const Graph& graph, std::size_t first_port) {
  const std::size_t ports = first_port + static_cast<std::size_t>(std::max(inputs.size() - first, 0));
  if (graph.inputs.size() != ports)
    return invalid("a subgraph takes ", graph.inputs.size(), " inputs, but is given ", ports);
  for (std::size_t port = first_port; port < ports; ++port) {
    const int input = first + static_cast<int>(port - first_port);
    if (!inputs.has(input)) return invalid("input ", input, " is missing");
    INLAY_TRY(check_same_form("subgraph input", port, inputs[input], graph[graph.inputs[port].value]));
  }
  return {};
}

inline Status check_single(const char* what, const TensorInfo& tensor, DataType type) {
  INLAY_TRY(check_same_type(what, tensor, type));
  return check_one_element(what, tensor);
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status If::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  if (!then_branch || !else_branch) return detail::invalid("If needs two branches");
  INLAY_TRY(detail::check_single("the condition", inputs[0], DataType::boolean));
  for (const Graph* branch : {then_branch.get(), else_branch.get()}) {
    INLAY_TRY(detail::check_arguments(inputs, 1, *branch, 0));
    if (branch->outputs.size() != outputs.size())
      return detail::invalid("a branch gives ", branch->outputs.size(), " outputs, but the node has ",
                             outputs.size());
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const TensorInfo& a = (*then_branch)[then_branch->outputs[index].value];
    const TensorInfo& b = (*else_branch)[else_branch->outputs[index].value];
    INLAY_TRY(detail::check_same_form("branch output", index, a, b));
    outputs[index] = {a.type, detail::either_shape(a.shape, b.shape), a.quantization};
  }
  return {};
}

INLAY_INLINE Status Loop::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  if (!body) return detail::invalid("Loop needs a body");
  if (inputs.has(0)) INLAY_TRY(detail::check_single("the number of trips", inputs[0], DataType::i64));
  if (inputs.has(1)) INLAY_TRY(detail::check_single("the condition", inputs[1], DataType::boolean));
  INLAY_TRY(detail::check_arguments(inputs, 2, *body, 2));
  if (body->outputs.size() != outputs.size() + 1)
    return detail::invalid("the body gives ", body->outputs.size(), " outputs, but needs ",
                           outputs.size() + 1);
  if (carried < 0 || carried > std::max(inputs.size() - 2, 0) || carried > std::ssize(outputs))
    return detail::invalid("the loop does not have ", carried, " values to carry");
  if (joined < 0 || joined > std::ssize(outputs) - carried)
    return detail::invalid("the loop does not have ", joined, " values to join");
  const Graph& graph = *body;
  INLAY_TRY(detail::check_single("the body's trip number", graph[graph.inputs[0].value], DataType::i64));
  INLAY_TRY(detail::check_single("the body's condition", graph[graph.inputs[1].value], DataType::boolean));
  INLAY_TRY(detail::check_single("the body's condition", graph[graph.outputs[0].value], DataType::boolean));
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const TensorInfo& given = graph[graph.outputs[index + 1].value];
    if (index < carried) {
      INLAY_TRY(detail::check_same_form("carried value", index, inputs[index + 2], given));
    } else if (given.is_quantized() && !given.quantization->per_tensor()) {
      return fail(ErrorCode::unsupported, "values that are quantised per axis cannot be stacked");
    }
    Shape shape = detail::either_shape(given.shape, index < carried ? inputs[index + 2].shape : given.shape);
    if (index >= std::ssize(outputs) - joined) {
      if (!shape.has_rank() || shape.rank() == 0)
        return detail::invalid("a value to join needs a first axis");
      shape[0] = unknown_dim;
    } else if (index >= carried) {
      shape = detail::joined({unknown_dim}, shape);
    }
    outputs[index] = {given.type, shape, given.quantization};
  }
  return {};
}

INLAY_INLINE Status Assert::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_single("the condition", inputs[0], DataType::boolean));
  if (inputs.size() != std::ssize(outputs) + 1) return detail::invalid("Assert gives one output per value");
  for (int index = 1; index < inputs.size(); ++index) {
    if (!inputs.has(index)) return detail::invalid("input ", index, " is missing");
    outputs[index - 1] = {inputs[index].type, inputs[index].shape, inputs[index].quantization};
  }
  return {};
}

}  // namespace inlay::op
