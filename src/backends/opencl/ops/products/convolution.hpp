#pragma once

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/lowering/operands.hpp"

// A convolution as a GEMM whose rows are windows of the input.

namespace inlay::detail::opencl {

/// What Conv and ConvTranspose have in common. It refers to the operator.
struct Convolution {
  const op::Conv* forward;
  const op::ConvTranspose* transposed;
  const Window& window;
  const Activation& activation;
  std::int64_t groups;
  op::FilterView filter;

  Convolution(const Op& op, const Shape& weights)
      : forward(op.as<op::Conv>()),
        transposed(op.as<op::ConvTranspose>()),
        window(forward ? forward->window : transposed->window),
        activation(forward ? forward->activation : transposed->activation),
        groups(forward ? forward->groups : transposed->groups),
        filter(op::FilterView::of(weights, forward ? forward->layout : op::FilterLayout::ohwi)) {}
  Convolution(const Graph& graph, const Node& node)
      : Convolution(node.op, graph[node.inputs[op::product_weights]].shape) {}

  WindowAxis axis(int back) const { return axis_from_end(window, filter.kernel, back); }
};

Result<Packing> packing_of(const Convolution& conv, Form form);
std::optional<Gaps> gaps_of(const Packing& packing);
bool is_pointwise(const WindowAxis& axis);

/// Fills in the sizes and strides of a GEMM that is `transposed` or not already.
void describe(Gemm& gemm, const Packing& packing, const WindowGeometry& geometry, const Argument& input);

}  // namespace inlay::detail::opencl
