#pragma once

#include <set>

#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

extern const Rule attention_rule;
extern const Rule conv_rule;
extern const Rule matmul_rule;
extern const Rule elementwise_rule;
extern const Rule copy_rule;
extern const Rule concat_rule;
extern const Rule pad_rule;
extern const Rule range_rule;
extern const Rule gather_rule;
extern const Rule scatter_rule;
extern const Rule reduce_rule;
extern const Rule arg_reduce_rule;
extern const Rule cumsum_rule;
extern const Rule top_k_rule;
extern const Rule softmax_rule;
extern const Rule normalize_rule;
extern const Rule pool_rule;
extern const Rule resize_rule;
extern const Rule recurrent_rule;
extern const Rule depthwise_rule;
extern const Rule quantized_product_rule;
extern const Rule integer_product_rule;
extern const Rule dynamic_quantize_rule;

/// The unit that ends at `id`.
Result<Unit> lower_node(Lowering& lowering, NodeId id);

// Patterns of several nodes, tried before the rules. Each gives a unit without nodes if none ends at `last`.
Result<Unit> fuse_excitation(Lowering& lowering, NodeId last);
Result<Unit> fuse_rearrangement(Lowering& lowering, NodeId last);

/// `last` and the nodes that feed nothing else, as far as `joins` takes each beside those so far, in graph
/// order.
std::vector<NodeId> private_ancestors(const Region& region, NodeId last, std::size_t most,
                                      FunctionRef<bool(NodeId, const std::set<NodeId>&)> joins);

}  // namespace inlay::detail::opencl
