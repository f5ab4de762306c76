#include "src/backends/opencl/lowering/precision.hpp"

#include <unordered_set>
#include <utility>
#include <vector>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/lowering/precision_needs.hpp"

namespace inlay::detail::opencl {
namespace {

bool is_view(const Node& node) {
  return node.op.kind() == OpKind::reshape || node.op.kind() == OpKind::strided;
}

struct Analysis {
  Sizes sizes;
  std::vector<Need> needs;
};

/// Of the whole graph, in the light of those around it: a value's readers may lie in any region or branch.
Analysis analyse(const Graph& graph, const Enclosure* enclosure,
                 const std::unordered_set<ValueId>& readable) {
  std::vector<Size> inputs;
  std::vector<Need> outputs;
  if (enclosure != nullptr) {
    const Analysis outer = analyse(enclosure->graph, enclosure->outer, {});
    const Node& control = enclosure->graph.nodes[enclosure->node];
    inputs = outer.sizes.arguments_of(control);
    outputs = needs_of_results(control, outer.needs);
  }
  Sizes sizes(graph, inputs, readable);
  std::vector<Need> needs = find_needs(graph, sizes, outputs);
  return {std::move(sizes), std::move(needs)};
}

// Whether the value, or a view of it, leaves the region, is reinterpreted or feeds a recurrent layer.
bool is_needed_wide(const Region& region, ValueId value) {
  const Graph& graph = region.graph();
  std::vector<ValueId> views{value};
  while (!views.empty()) {
    const ValueId view = views.back();
    views.pop_back();
    if (graph[view].type != DataType::f32 || region.escapes(view)) return true;
    for (const NodeId reader : region.index().readers(view)) {
      const Node& node = graph.nodes[reader];
      if (node.op.is<op::Recurrent>() || node.op.is<op::LinearAttention>()) return true;
      if (is_view(node) && node.inputs[0] == view) views.push_back(node.outputs[0]);
    }
  }
  return false;
}

/// What a head is before its views and its rotation.
ValueId origin_of(const Region& region, ValueId heads) {
  for (NodeId id = no_node; (id = region.index().producer(heads)) != no_node;) {
    const Node& node = region.graph().nodes[id];
    if (!is_view(node) && !node.op.is<op::Rotary>()) break;
    heads = node.inputs[0];
  }
  return heads;
}

// Values that leave as the start of a cache are in fp32. Their queries and keys follow, so that the three can
// share their launches.
std::unordered_set<ValueId> heads_beside_wide_values(const Region& region) {
  std::unordered_set<ValueId> heads;
  for (const NodeId id : region.nodes()) {
    const Node& node = region.graph().nodes[id];
    if (!node.op.is<op::GroupQueryAttention>()) continue;
    const ValueId values = origin_of(region, node.inputs[op::attention_values]);
    const NodeId maker = region.index().producer(values);
    if (maker == no_node || product_activation(region.graph().nodes[maker].op) == nullptr ||
        !is_needed_wide(region, values))
      continue;
    // Queries that are not turned go straight to the tensor cores.
    const NodeId turner = region.index().producer(node.inputs[op::attention_queries]);
    if (turner != no_node && region.graph().nodes[turner].op.is<op::Rotary>())
      heads.insert(origin_of(region, node.inputs[op::attention_queries]));
    heads.insert(origin_of(region, node.inputs[op::attention_keys]));
  }
  return heads;
}

}  // namespace

const Activation* product_activation(const Op& op) {
  if (const auto* conv = op.as<op::Conv>()) return &conv->activation;
  if (const auto* conv = op.as<op::ConvTranspose>()) return &conv->activation;
  if (const auto* product = op.as<op::MatMul>()) return &product->activation;
  if (const auto* product = op.as<op::BlockMatMul>()) return &product->activation;
  return nullptr;
}

bool is_attention(const Op& op) { return op.is<op::Attention>() || op.is<op::GroupQueryAttention>(); }

bool is_norm(const Op& op) { return op.is<op::Normalize>() || op.is<op::GroupNormalize>(); }

StoragePolicy::StoragePolicy(const Region& region, bool allow_half) : graph_(region.graph()) {
  if (!allow_half) return;
  std::unordered_set<ValueId> read;
  for (const NodeId id : region.nodes())
    read.insert(graph_.nodes[id].inputs.begin(), graph_.nodes[id].inputs.end());
  const auto [sizes, needs] = analyse(graph_, region.enclosure(), read);
  const std::unordered_set<ValueId> wide = heads_beside_wide_values(region);

  for (const NodeId id : region.nodes()) {
    const Node& node = graph_.nodes[id];
    for (const ValueId input : node.inputs) {
      if (input != no_value && sizes[input].magnitude != Magnitude::extreme &&
          !needs[input].forbids_rounding())
        roundable_.insert(input);
    }
    for (const ValueId output : node.outputs) {
      if (output == no_value || graph_[output].type != DataType::f32) continue;
      const bool half = is_view(node)
                            ? halves_.contains(node.inputs[0])
                            : sizes[output].magnitude <= Magnitude::ordinary && !needs[output].any() &&
                                  !wide.contains(output) && !is_needed_wide(region, output);
      if (half) halves_.insert(output);
    }
  }
}

}  // namespace inlay::detail::opencl
