#pragma once

#include "kernels/cpu/conv/conv.hpp"
#include "src/backends/cpu/lowering.hpp"

// A tensor that passes only between products of make_matrix_conv() is stored as bfloat16, which halves the
// traffic.

namespace inlay::detail::cpu {

// The filter that a MatMul runs as, if it takes make_matrix_conv().
std::optional<FilterShape> matmul_as_filter(NodeId id, const Lowering& lowering);

// The max pool that alone reads such a convolution, or `no_node`. Rounding before it changes no maximum.
NodeId bf16_pool_after(NodeId id, const Lowering& lowering);

void choose_storage(Unit& unit, const Lowering& lowering);

ConvSizes::Narrow narrow_tensors(const Node& node, const PlanContext& context);

}  // namespace inlay::detail::cpu
