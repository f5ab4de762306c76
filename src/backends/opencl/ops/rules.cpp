#include "src/backends/opencl/ops/rules.hpp"

#include <algorithm>

namespace inlay::detail::opencl {

Result<const Rule*> find_rule(const Graph& graph, const Node& node) {
  // Special cases come before the general rule for the same operator, whose refusal is the one reported.
  const std::initializer_list<const Rule*> rules = {
      &elementwise_rule,
      &copy_rule,
      &concat_rule,
      &pad_rule,
      &range_rule,
      &gather_rule,
      &scatter_rule,
      &reduce_rule,
      &arg_reduce_rule,
      &cumsum_rule,
      &top_k_rule,
      &softmax_rule,
      &normalize_rule,
      &pool_rule,
      &resize_rule,
      &recurrent_rule,
      &depthwise_rule,
      &quantized_product_rule,
      &integer_product_rule,
      &dynamic_quantize_rule,
      &conv_rule,
      &matmul_rule,
      &attention_rule,
  };
  Status refusal;
  for (const Rule* rule : rules) {
    if (!rule->matches(node)) continue;
    refusal = rule->supports(graph, node);
    if (refusal.ok()) return rule;
  }
  if (!refusal.ok()) return refusal;
  return fail(ErrorCode::unsupported, "there is no OpenCL kernel for ", node.op.label());
}

Result<Unit> lower_node(Lowering& lowering, NodeId id) {
  for (const auto fuse : {fuse_excitation, fuse_rearrangement}) {
    INLAY_ASSIGN(Unit unit, fuse(lowering, id));
    if (!unit.nodes.empty()) return unit;
  }
  INLAY_ASSIGN(const Rule* rule, find_rule(lowering.graph(), lowering.node(id)));
  return rule->lower(lowering, id);
}

std::vector<NodeId> private_ancestors(const Region& region, NodeId last, std::size_t most,
                                      FunctionRef<bool(NodeId, const std::set<NodeId>&)> joins) {
  const Graph& graph = region.graph();
  const GraphIndex& index = region.index();
  std::set<NodeId> found{last};
  std::set<NodeId> candidates;
  const auto offer_producers = [&](NodeId id) {
    for (const ValueId input : graph.nodes[id].inputs) {
      const NodeId producer = input == no_value ? no_node : index.producer(input);
      if (producer != no_node && region.contains(producer)) candidates.insert(producer);
    }
  };
  offer_producers(last);
  // Latest first, so that all readers of a candidate have been decided.
  while (!candidates.empty() && found.size() < most) {
    const NodeId id = candidates.extract(std::prev(candidates.end())).value();
    const ValueId result = graph.nodes[id].outputs[0];
    const auto readers = index.readers(result);
    if (index.is_output(result) ||
        !std::all_of(readers.begin(), readers.end(), [&](NodeId reader) { return found.contains(reader); }) ||
        !joins(id, found)) {
      continue;
    }
    found.insert(id);
    offer_producers(id);
  }
  return {found.begin(), found.end()};
}

}  // namespace inlay::detail::opencl
