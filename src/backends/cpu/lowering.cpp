#include "src/backends/cpu/lowering.hpp"

#include "src/backends/cpu/flushing.hpp"
#include "src/backends/cpu/rules.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::cpu {
namespace {

// In order of preference.
constexpr RuleFamily<Rule> families[] = {
    // Quantised operators, and XNNPACK.
    xnnpack_rules,
    integer_gemm_rules,
    narrow_gemm_rules,
    narrow_gather_rules,
    expert_rules,
    table_rules,
    conversion_rules,
    byte_pointwise_rules,
    through_floats_rules,

    // Float GEMMs.
    float_conv_rules,
    float_matmul_rules,
    attention_rules,

    // Everything else.
    elementwise_rules,
    copy_rules,
    indexing_rules,
    reduction_rules,
    group_norm_rules,
    resampling_rules,
    sampling_rules,
    dft_rules,
    noise_rules,
    recurrent_rules,
    linear_attention_rules,
    tree_rules,
    custom_rules,
};

}  // namespace

Result<const Rule*> find_rule(const Graph& graph, const Node& node, const Machine& machine) {
  return first_rule<Rule>(families, "CPU", graph, node, machine);
}

Result<std::vector<Unit>> Lowering::run() {
  const FlushPolicy flushing(region());
  return lower_all(Direction::forwards, [&](NodeId id) -> Result<Unit> {
    INLAY_ASSIGN(const Rule* rule, find_rule(graph(), node(id), machine_));
    INLAY_ASSIGN(Unit unit, rule->lower(id, *this));
    flushing.apply(unit);
    return unit;
  });
}

Result<Memory> Lowering::pack(std::string_view layout, std::vector<TensorInfo> sources, size_t bytes,
                              FunctionRef<void(void*)> fill) const {
  constexpr size_t many_pages = 16 << 10;
  INLAY_ASSIGN(Memory memory,
               region().pack({text(machine_.isa, ' ', layout), std::move(sources)}, bytes, [&](void* packed) {
                 if (bytes >= many_pages) will_write({static_cast<std::byte*>(packed), bytes});
                 fill(packed);
               }));
  if (const auto start = std::move(awaited_.start_)) *start = memory.buffer.host();
  return memory;
}

NextWeights Lowering::next_weights() const {
  if (!awaited_.start_) awaited_.start_ = std::make_shared<const void*>();
  return awaited_;
}

Unit Lowering::unit_of(NodeId node, std::unique_ptr<Kernel> kernel) const {
  const Node& source = graph().nodes[node];
  return {.nodes = {node}, .inputs = source.inputs, .outputs = source.outputs, .kernel = std::move(kernel)};
}

}  // namespace inlay::detail::cpu
