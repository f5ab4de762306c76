#pragma once

#include <inlay/backend/backend.hpp>

namespace inlay::detail::cpu {

// For NonZero, NonMaxSuppression and Unique. Null if the node has types that the kernels do not take.
DynamicKernel selection_kernel(const Graph& graph, const Node& node);

}  // namespace inlay::detail::cpu
