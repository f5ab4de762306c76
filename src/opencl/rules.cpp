#include "src/opencl/rules.hpp"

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

}  // namespace inlay::detail::opencl
