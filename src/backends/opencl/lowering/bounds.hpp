#pragma once

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::detail::opencl {

/// Whether its results are no further from zero than its arguments.
bool never_enlarges(const Activation& activation);

/// A bound on the results of `product`, whatever the model's inputs, where it multiplies the result of
/// `norm`: the length of that is known, and so is the length of each output's weights. Infinite where the
/// nodes are of another kind, or a constant is not `readable`.
float bound_after_norm(const Graph& graph, const Node& norm, const Node& product,
                       FunctionRef<bool(ValueId)> readable);

}  // namespace inlay::detail::opencl
