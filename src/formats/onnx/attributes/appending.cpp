#include "src/formats/onnx/attributes/appending.hpp"

#include <algorithm>
#include <set>

#include "src/formats/onnx/node_order.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

constexpr std::size_t nowhere = std::numeric_limits<std::size_t>::max();

std::size_t output_of(const Call& call, const GraphProto& graph, std::string_view name);

/// Which output of a node is the sequence `name` with more at its end, if that is all the node does with it.
std::size_t output_of(const Call& call, const NodeProto& node, std::string_view name) {
  const Callee callee = call.scope().session().resolve(node, call.scope().frame().function);
  if (callee.builtin == nullptr || !node.domain.empty()) return nowhere;
  const auto input = static_cast<std::size_t>(std::ranges::find(node.inputs, name) - node.inputs.begin());
  if (node.op_type == "If") {
    std::set<std::size_t> outputs;
    for (const AttributeProto& branch : node.attributes) {
      const bool reads_it = branch.graph && std::ranges::binary_search(branch.graph->captures, name);
      outputs.insert(reads_it ? output_of(call, *branch.graph, name) : nowhere);
    }
    return outputs.size() == 1 && input == node.inputs.size() ? *outputs.begin() : nowhere;
  }
  if (std::ranges::count(names_read(node), name) != 1 || input == node.inputs.size()) return nowhere;
  if (node.op_type == "Loop") {
    const bool has_body = node.attributes.size() == 1 && node.attributes[0].graph;
    return has_body && only_appends(call, *node.attributes[0].graph, input) ? input - 2 : nowhere;
  }
  const bool has_position = node.inputs.size() > 2 && !node.inputs[2].empty();
  return input == 0 && (node.op_type == "Identity" || (node.op_type == "SequenceInsert" && !has_position))
             ? 0
             : nowhere;
}

/// The same for a graph.
std::size_t output_of(const Call& call, const GraphProto& graph, std::string_view name) {
  call.scope().session().spend(1 + own_size(graph) / 8);
  std::set<std::string_view> earlier;
  for (const std::size_t index : node_order(graph)) {
    const NodeProto& node = graph.nodes[index];
    const Names read = names_read(node);
    if (std::ranges::any_of(read, [&](std::string_view other) { return earlier.contains(other); }))
      return nowhere;
    if (std::ranges::count(read, name) == 0) continue;
    const std::size_t output = output_of(call, node, name);
    if (output >= node.outputs.size()) return nowhere;
    earlier.insert(std::exchange(name, node.outputs[output]));
  }
  std::size_t found = nowhere;
  for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
    const std::string_view output = graph.outputs[index].name;
    if (earlier.contains(output) || (output == name && std::exchange(found, index) != nowhere))
      return nowhere;
  }
  return found;
}

}  // namespace

bool only_appends(const Call& call, const GraphProto& body, std::size_t input) {
  return input >= 2 && input < body.inputs.size() &&
         output_of(call, body, body.inputs[input].name) == input - 1;
}

}  // namespace inlay::detail::onnx
