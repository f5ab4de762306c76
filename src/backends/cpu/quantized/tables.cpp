// Every function of one byte, and those functions of 16 bits that floats would only approximate.

#include "src/backends/common/tables.hpp"

#include <algorithm>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

class TableStep final : public Step {
 public:
  TableStep(Buffer table, const PlanContext& context, const Machine& machine)
      : table_(table),
        in_(size_of(context.inputs[0].type)),
        out_(size_of(context.outputs[0].type)),
        look_up_(conversions(machine.isa).look_up[in_ - 1][out_ - 1]),
        pool_(machine.pool),
        count_(to_size(context.outputs[0].count())) {
    reusable_inputs = in_ == out_ ? 1 : 0;
    algorithm = "table";
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_ranges(count_, pool_.threads_for(count_ * in_ / 2),
                     [&](size_t begin, size_t end, size_t /*worker*/) {
                       look_up_((buffers.inputs[0] + begin * in_).host(), table_.host(),
                                (buffers.outputs[0] + begin * out_).host(), end - begin);
                     });
    return {};
  }

 private:
  Buffer table_;
  size_t in_;  // bytes in an element
  size_t out_;
  Conversions::LookUp look_up_;
  ThreadPool& pool_;
  size_t count_;
};

struct TableKernel final : Kernel {
  explicit TableKernel(const Machine& target) : machine(target) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    return std::make_unique<TableStep>(table.buffer, context, machine);
  }

  const Machine& machine;
  Memory table;
};

Status supports_table(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const ValueId source = table_source(graph, node);
  const bool maps_bytes = is_quantized_bytes(graph[source]) && is_byte(graph[node.outputs[0]].type) &&
                          maps_integers(graph, node, {&source, 1});
  return maps_bytes || needs_table(graph, node) ? Status() : no_integer_kernel(node);
}

// The longest run of such nodes, from `first` on, whose inner values nothing else reads.
std::vector<NodeId> fusion_from(NodeId first, const Lowering& lowering) {
  constexpr size_t longest = 8;
  const Graph& graph = lowering.graph();
  const GraphIndex& index = lowering.region().index();
  std::vector<NodeId> nodes{first};
  std::vector<ValueId> values{table_source(graph, graph.nodes[first]), graph.nodes[first].outputs[0]};
  const auto is_private = [&](ValueId value) {
    const auto readers = index.readers(value);
    return !index.is_output(value) && std::all_of(readers.begin(), readers.end(), [&](NodeId reader) {
      return std::find(nodes.begin(), nodes.end(), reader) != nodes.end();
    });
  };
  size_t closed = 1;
  while (nodes.size() < longest && !index.readers(values.back()).empty()) {
    const NodeId next = index.readers(values.back()).front();
    if (!lowering.is_free(next) || !maps_integers(graph, graph.nodes[next], values)) break;
    nodes.push_back(next);
    if (std::all_of(values.begin() + 1, values.end(), is_private)) closed = nodes.size();
    values.push_back(graph.nodes[next].outputs[0]);
  }
  nodes.resize(closed);
  return nodes;
}

Result<Unit> lower_table(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  Unit unit{.nodes = fusion_from(id, lowering), .inputs = {table_source(graph, graph.nodes[id])}};
  unit.outputs = graph.nodes[unit.nodes.back()].outputs;
  auto kernel = std::make_unique<TableKernel>(lowering.machine());
  INLAY_ASSIGN(kernel->table, pack_table(lowering.region(), unit.nodes));
  unit.kernel = std::move(kernel);
  return unit;
}

}  // namespace

std::span<const Rule> table_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Unary>, supports_table, lower_table},
                                   {is_one_of<op::Binary>, supports_table, lower_table},
                                   {is_one_of<op::Quantize>, supports_table, lower_table}};
  return rules;
}

}  // namespace inlay::detail::cpu
