#include "src/backends/opencl/lowering/precision.hpp"

#include <unordered_set>
#include <utility>
#include <vector>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/recurrent.hpp>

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

}  // namespace

const Activation* product_activation(const Op& op) {
  if (const auto* conv = op.as<op::Conv>()) return &conv->activation;
  if (const auto* conv = op.as<op::ConvTranspose>()) return &conv->activation;
  if (const auto* product = op.as<op::MatMul>()) return &product->activation;
  if (const auto* product = op.as<op::BlockMatMul>()) return &product->activation;
  return nullptr;
}

bool is_attention(const Op& op) { return op.is<op::Attention>() || op.is<op::GroupQueryAttention>(); }

StoragePolicy::StoragePolicy(const Region& region, bool allow_half) : graph_(region.graph()) {
  if (!allow_half) return;
  std::unordered_set<ValueId> read;
  for (const NodeId id : region.nodes())
    read.insert(graph_.nodes[id].inputs.begin(), graph_.nodes[id].inputs.end());
  const auto [sizes, needs] = analyse(graph_, region.enclosure(), read);

  for (const NodeId id : region.nodes()) {
    const Node& node = graph_.nodes[id];
    for (const ValueId input : node.inputs) {
      if (input != no_value && sizes[input].magnitude != Magnitude::extreme &&
          !needs[input].forbids_rounding())
        roundable_.insert(input);
    }
    for (const ValueId output : node.outputs) {
      if (output == no_value || graph_[output].type != DataType::f32) continue;
      const bool half = is_view(node) ? halves_.contains(node.inputs[0])
                                      : sizes[output].magnitude <= Magnitude::ordinary &&
                                            !needs[output].any() && !is_needed_wide(region, output);
      if (half) halves_.insert(output);
    }
  }
}

}  // namespace inlay::detail::opencl
