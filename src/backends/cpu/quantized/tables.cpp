// Functions of one byte, as a table of 256 results. Plain kernels fill it in, so it is exact, and it may
// stand for several nodes: x * sigmoid(x) costs one look-up.

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

using Table = std::array<std::uint8_t, 256>;

class TableStep final : public Step {
 public:
  TableStep(const Table& table, size_t count, const Machine& machine)
      : table_(table), kernels_(conversions(machine.isa)), pool_(machine.pool), count_(count) {
    reusable_inputs = 1;
    algorithm = "table";
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_ranges(count_, pool_.threads_for(count_ / 2), [&](size_t begin, size_t end, size_t /*worker*/) {
      kernels_.look_up(buffers.inputs[0].host<std::uint8_t>() + begin, table_.data(),
                       buffers.outputs[0].host<std::uint8_t>() + begin, end - begin);
    });
    return {};
  }

 private:
  const Table& table_;
  const Conversions& kernels_;
  ThreadPool& pool_;
  size_t count_;
};

struct TableKernel final : Kernel {
  explicit TableKernel(const Machine& target) : machine(target) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    return std::make_unique<TableStep>(table, to_size(context.outputs[0].count()), machine);
  }

  const Machine& machine;
  Table table{};
};

bool is_scalar_constant(const Value& value) { return value.is_constant() && value.shape.count() == 1; }

// Whether each result of `node` depends only on the same element of `sources`.
bool maps_bytes(const Graph& graph, const Node& node, std::span<const ValueId> sources) {
  const bool elementwise = node.op.is<op::Unary>() || node.op.is<op::Binary>() || node.op.is<op::Quantize>();
  if (!elementwise || !is_quantized_bytes(graph[node.outputs[0]])) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
    return std::find(sources.begin(), sources.end(), input) != sources.end() ||
           is_scalar_constant(graph[input]);
  });
}

ValueId source_of(const Graph& graph, const Node& node) {
  return is_scalar_constant(graph[node.inputs.front()]) ? node.inputs.back() : node.inputs.front();
}

Status supports_table(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const ValueId source = source_of(graph, node);
  return is_quantized_bytes(graph[source]) && maps_bytes(graph, node, {&source, 1}) ? Status()
                                                                                    : no_integer_kernel(node);
}

// The longest run of such nodes, from `first` on, whose inner values nothing else reads.
std::vector<NodeId> fusion_from(NodeId first, const Lowering& lowering) {
  constexpr size_t longest = 8;
  const Graph& graph = lowering.graph();
  const GraphIndex& index = lowering.region().index();
  std::vector<NodeId> nodes{first};
  std::vector<ValueId> values{source_of(graph, graph.nodes[first]), graph.nodes[first].outputs[0]};
  const auto is_private = [&](ValueId value) {
    const auto readers = index.readers(value);
    return !index.is_output(value) && std::all_of(readers.begin(), readers.end(), [&](NodeId reader) {
      return std::find(nodes.begin(), nodes.end(), reader) != nodes.end();
    });
  };
  size_t closed = 1;
  while (nodes.size() < longest && !index.readers(values.back()).empty()) {
    const NodeId next = index.readers(values.back()).front();
    if (!lowering.is_free(next) || !maps_bytes(graph, graph.nodes[next], values)) break;
    nodes.push_back(next);
    if (std::all_of(values.begin() + 1, values.end(), is_private)) closed = nodes.size();
    values.push_back(graph.nodes[next].outputs[0]);
  }
  nodes.resize(closed);
  return nodes;
}

Result<Table> tabulate(const Graph& graph, ValueId source, std::span<const NodeId> nodes) {
  const auto every_byte = std::make_shared<Table>();
  std::iota(every_byte->begin(), every_byte->end(), 0);
  const auto list_like = [&](ValueId value) {
    return TensorInfo{graph[value].type, {std::ssize(*every_byte)}, graph[value].quantization};
  };
  std::vector<std::pair<ValueId, TensorInfo>> lists{{source, list_like(source)}};
  lists[0].second.data = {every_byte, every_byte->data()};
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    std::array<TensorInfo, 2> operands;
    std::vector<const TensorInfo*> inputs;
    for (const ValueId input : node.inputs) {
      const auto list =
          std::find_if(lists.begin(), lists.end(), [&](const auto& entry) { return entry.first == input; });
      TensorInfo& operand = operands[inputs.size()];
      operand = list != lists.end() ? list->second : static_cast<const TensorInfo&>(graph[input]);
      if (list == lists.end()) operand.shape = {1};
      inputs.push_back(&operand);
    }
    TensorInfo result = list_like(node.outputs[0]);
    INLAY_TRY(evaluate_constants(node.op, inputs, {&result, 1}));
    lists.emplace_back(node.outputs[0], std::move(result));
  }
  Table table;
  std::memcpy(table.data(), lists.back().second.data.get(), table.size());
  return table;
}

Result<Unit> lower_table(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  Unit unit{.nodes = fusion_from(id, lowering), .inputs = {source_of(graph, graph.nodes[id])}};
  unit.outputs = graph.nodes[unit.nodes.back()].outputs;
  auto kernel = std::make_unique<TableKernel>(lowering.machine());
  INLAY_ASSIGN(kernel->table, tabulate(graph, unit.inputs[0], unit.nodes));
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
