#include "src/backends/common/tables.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {
namespace {

bool is_one_constant(const Value& value) { return value.is_constant() && value.shape.count() == 1; }

Status tabulate(const Graph& graph, std::span<const NodeId> nodes, std::int64_t entries, void* table) {
  const ValueId source = table_source(graph, graph.nodes[nodes[0]]);
  INLAY_ASSIGN(AnyTensor patterns, AnyTensor::create(graph[source].type, {entries}));
  for (std::int64_t pattern = 0; pattern < entries; ++pattern) store_run(&pattern, 1, patterns, pattern);
  // The source, and then each node's result.
  std::vector<TensorInfo> lists(nodes.size() + 1);
  const auto value_of = [&](std::size_t list) {
    return list == 0 ? source : graph.nodes[nodes[list - 1]].outputs[0];
  };
  lists[0].data = patterns.storage();
  for (std::size_t list = 0; list < lists.size(); ++list) {
    lists[list].type = graph[value_of(list)].type;
    lists[list].shape = patterns.shape();
    lists[list].quantization = graph[value_of(list)].quantization;
    if (list == 0) continue;
    const Node& node = graph.nodes[nodes[list - 1]];
    std::array<TensorInfo, 2> scalars;
    std::array<const TensorInfo*, 2> inputs{};
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      scalars[input] = graph[node.inputs[input]];
      scalars[input].shape = {};
      inputs[input] = &scalars[input];
      for (std::size_t earlier = 0; earlier < list; ++earlier) {
        if (value_of(earlier) == node.inputs[input]) inputs[input] = &lists[earlier];
      }
    }
    INLAY_TRY(evaluate_constants(node.op, std::span(inputs).first(node.inputs.size()), {&lists[list], 1}));
  }
  std::memcpy(table, lists.back().data.get(), lists.back().view().bytes());
  return {};
}

}  // namespace

ValueId table_source(const Graph& graph, const Node& node) {
  return is_one_constant(graph[node.inputs.front()]) ? node.inputs.back() : node.inputs.front();
}

bool maps_integers(const Graph& graph, const Node& node, std::span<const ValueId> sources) {
  const bool elementwise = node.op.is<op::Unary>() || node.op.is<op::Binary>() || node.op.is<op::Quantize>();
  if (!elementwise || !has_one_step(graph[node.outputs[0]])) return false;
  return std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId input) {
    return std::count(sources.begin(), sources.end(), input) != 0 || is_one_constant(graph[input]);
  });
}

bool needs_table(const Graph& graph, const Node& node) {
  if (is_correctly_rounded(node.op)) return false;
  const ValueId source = table_source(graph, node);
  return has_one_step(graph[source]) && maps_integers(graph, node, {&source, 1});
}

Result<Memory> pack_table(Region& region, std::span<const NodeId> nodes) {
  const Graph& graph = region.graph();
  const Node& last = graph.nodes[nodes.back()];
  const Value& x = graph[table_source(graph, graph.nodes[nodes[0]])];
  const Value& y = graph[last.outputs[0]];
  const std::int64_t entries = std::int64_t{1} << 8 * size_of(x.type);
  PackName name{"table"};
  // An unrolled recurrent layer repeats a few functions many times.
  if (size_of(x.type) > 1 && nodes.size() == 1 && last.op.is<op::Unary>()) {
    name.layout = text("table of ", to_string(last.op), " from ", x.type, " to ", y.type);
    name.sources.resize(2);
    name.sources[0].quantization = x.quantization;
    name.sources[1].quantization = y.quantization;
  }
  Status filled;
  INLAY_ASSIGN(Memory table, region.pack(name, entries * size_of(y.type),
                                         [&](void* to) { filled = tabulate(graph, nodes, entries, to); }));
  INLAY_TRY(filled);
  return table;
}

}  // namespace inlay::detail
