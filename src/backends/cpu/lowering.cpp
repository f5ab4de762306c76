#include "src/backends/cpu/lowering.hpp"

#include <inlay/detail/support/activity_frame.hpp>

#include "src/backends/cpu/flushing.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

using Family = std::span<const Rule> (*)();

// In order of preference.
constexpr std::initializer_list<Family> families = {
    // Quantised operators, and XNNPACK.
    xnnpack_rules,
    integer_product_rules,
    narrow_product_rules,
    table_rules,
    conversion_rules,
    byte_pointwise_rules,
    through_floats_rules,

    // Float products.
    float_conv_rules,
    float_matmul_rules,
    attention_rules,

    // Everything else.
    elementwise_rules,
    copy_rules,
    indexing_rules,
    reduction_rules,
    resampling_rules,
    sampling_rules,
    spectrum_rules,
    recurrent_rules,
    custom_rules,
};

}  // namespace

Result<const Rule*> find_rule(const Graph& graph, const Node& node, const Machine& machine) {
  Status refusal;
  for (const Family family : families) {
    for (const Rule& rule : family()) {
      if (rule.op != node.op.traits().name) continue;
      refusal = rule.supports(graph, node, machine);
      if (refusal.ok()) return &rule;
    }
  }
  return refusal.ok() ? fail(ErrorCode::unsupported, "there is no CPU kernel for ", node.op.label())
                      : refusal;
}

Lowering::Lowering(Region& region, const Machine& machine)
    : region_(region), machine_(machine), covered_(region.graph().nodes.size()) {}

Result<std::vector<Unit>> Lowering::run() {
  const FlushPolicy flushing(region_);
  std::vector<Unit> units;
  for (const NodeId id : region_.nodes()) {
    const Node& node = graph().nodes[id];
    if (covered_[id] || node.op.kind() == OpKind::reshape) continue;
    const OperatorScope named(node.name, node.op.label());
    INLAY_ASSIGN(const Rule* rule, find_rule(graph(), node, machine_));
    INLAY_ASSIGN(Unit unit, rule->lower(id, *this));
    for (const NodeId member : unit.nodes) covered_[member] = true;
    flushing.apply(unit);
    region_.release_weights(unit);
    units.push_back(std::move(unit));
  }
  return units;
}

NodeId Lowering::free_reader(ValueId value) const {
  const NodeId reader = region_.index().only_reader(value);
  return is_free(reader) ? reader : no_node;
}

Result<Memory> Lowering::pack(std::string_view layout, std::vector<TensorInfo> sources, size_t bytes,
                              FunctionRef<void(void*)> fill) const {
  return region_.pack({text(machine_.isa, ' ', layout), std::move(sources)}, bytes, fill);
}

Unit Lowering::unit_of(NodeId node, std::unique_ptr<Kernel> kernel) const {
  const Node& source = graph().nodes[node];
  return {.nodes = {node}, .inputs = source.inputs, .outputs = source.outputs, .kernel = std::move(kernel)};
}

}  // namespace inlay::detail::cpu
