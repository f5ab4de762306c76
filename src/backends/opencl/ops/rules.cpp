#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

// In order of preference.
constexpr RuleFamily<Rule> families[] = {
    table_rules,  elementwise_rules,      movement_rules,  indexing_rules,         reduction_rules,
    image_rules,  recurrent_rules,        depthwise_rules, quantized_rules,        conv_rules,
    matmul_rules, attention_rules,        head_rules,      projection_rules,       embedding_rules,
    expert_rules, linear_attention_rules, tree_rules,      dynamic_quantize_rules, fourier_rules,
    noise_rules,  group_norm_rules,
};

/// The unit that ends at `id`.
Result<Unit> lower_node(NodeId id, Lowering& lowering) {
  for (const auto fuse : {fuse_excitation, fuse_rearrangement, fuse_integer_gemm, fuse_attention_step,
                          fuse_projection, fuse_tied_gather}) {
    INLAY_ASSIGN(Unit unit, fuse(id, lowering));
    if (!unit.nodes.empty()) return unit;
  }
  INLAY_ASSIGN(const Rule* rule, find_rule(lowering.graph(), lowering.node(id)));
  return rule->lower(id, lowering);
}

}  // namespace

Result<const Rule*> find_rule(const Graph& graph, const Node& node) {
  return first_rule<Rule>(families, "OpenCL", graph, node);
}

Result<std::vector<Unit>> lower_region(const Setup& setup, Region& region) {
  Lowering lowering(setup, region);
  return lowering.lower_all(Lowering::Direction::backwards,
                            [&](NodeId id) { return lower_node(id, lowering); });
}

}  // namespace inlay::detail::opencl
