// The application's own operators, whose kernels are host code.

#include <inlay/detail/backend/reference.hpp>
#include <inlay/ops/custom.hpp>

#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

Status supports(const Graph& /*graph*/, const Node& /*node*/, const Machine& /*machine*/) { return {}; }

Result<Unit> lower(NodeId node, Lowering& lowering) {
  return lowering.unit_of(node, make_plain_kernel(lowering.graph().nodes[node]));
}

}  // namespace

std::span<const Rule> custom_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Custom>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::cpu
