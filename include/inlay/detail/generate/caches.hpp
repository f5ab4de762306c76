#pragma once

#include <optional>
#include <vector>

#include <inlay/detail/generate/decoder_ports.hpp>
#include <inlay/detail/graph/graph.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

// Finds the pasts of a decoder that only ever have rows appended.

namespace inlay::detail {

inline constexpr int time_axis = 2;

/// Steps back past the nodes that only convert, pick among, list or clamp the elements of one value.
inline ValueId source_of(const Graph& graph, const GraphIndex& index, ValueId value) {
  const auto varies = [&](ValueId input) { return input != no_value && !graph[input].is_constant(); };
  while (index.producer(value) != no_node) {
    const Node& node = graph.nodes[index.producer(value)];
    const OpKind kind = node.op.kind();
    const auto* binary = node.op.as<op::Binary>();
    const bool clamps = binary != nullptr &&
                        (binary->function == BinaryFunction::min || binary->function == BinaryFunction::max);
    if (kind == OpKind::reshape || kind == OpKind::strided || node.op.is<op::Cast>() ||
        node.op.is<op::Gather>()) {
      value = node.inputs[0];
    } else if ((clamps || node.op.is<op::Concat>()) &&
               std::count_if(node.inputs.begin(), node.inputs.end(), varies) == 1) {
      value = *std::find_if(node.inputs.begin(), node.inputs.end(), varies);
    } else {
      break;
    }
  }
  return value;
}

/// The one node that reads the elements of `value`, as its first input; or null.
inline const Node* only_user(const Graph& graph, const GraphIndex& index, ValueId value) {
  const Node* user = nullptr;
  for (const NodeId id : index.readers(value)) {
    const Node& node = graph.nodes[id];
    if (node.op.kind() == OpKind::shape) continue;
    if (user != nullptr || node.inputs[0] != value) return nullptr;
    user = &node;
  }
  return index.is_output(value) ? nullptr : user;
}

struct CacheUpdate {
  /// A CacheAppend, or a Concat.
  const Node* append = nullptr;
  /// The past, and its cast, reshaped and padded forms on the way there.
  std::vector<ValueId> past;
  std::vector<ValueId> padded;
  /// Whether the model's present is only as long as what it holds. Otherwise it is a buffer of a fixed size.
  bool grows = false;
};

inline std::optional<CacheUpdate> find_cache_update(const Graph& graph, const GraphIndex& index,
                                                    const DecoderPorts& ports, std::size_t input) {
  CacheUpdate update{nullptr, {graph.inputs[input].value}};
  const Value& past = graph[update.past[0]];
  if (!is_float(past.type)) return std::nullopt;
  const auto passes_on = [&](const Node& node) {
    return node.op.is<op::Cast>() || node.op.is<op::Pad>() ||
           (node.op.is<op::Reshape>() && graph[node.outputs[0]].shape.is_static());
  };
  const Node* user = only_user(graph, index, update.past[0]);
  for (; user != nullptr && passes_on(*user); user = only_user(graph, index, user->outputs[0])) {
    update.grows |= user->op.is<op::Pad>();
    (update.grows ? update.padded : update.past).push_back(user->outputs[0]);
  }
  if (user == nullptr || graph[user->inputs[0]].shape.rank() != 4) return std::nullopt;
  update.append = user;
  if (const auto* concat = user->op.as<op::Concat>()) {
    ValueId present = graph.outputs[ports.presents[input]].value;
    while (index.producer(present) != no_node && graph.nodes[index.producer(present)].op.is<op::Cast>())
      present = graph.nodes[index.producer(present)].inputs[0];
    const bool appends = user->inputs.size() == 2 && (concat->axis + 4) % 4 == time_axis && !update.grows &&
                         present == user->outputs[0] && !is_number(graph[user->inputs[0]].shape[time_axis]);
    update.grows = true;
    return appends ? std::optional(update) : std::nullopt;
  }
  if (!user->op.is<op::CacheAppend>()) return std::nullopt;
  if (update.grows) return update;
  if (source_of(graph, index, graph.outputs[ports.presents[input]].value) != user->outputs[0])
    return std::nullopt;
  // Where it is written must be the position itself: a ring buffer can be neither padded nor rewound.
  const ValueId starts = source_of(graph, index, user->inputs[2]);
  for (std::size_t i = 0; i < ports.roles.size(); ++i) {
    const InputRole role = ports.roles[i];
    if (graph.inputs[i].value == starts &&
        (role == InputRole::positions || role == InputRole::shared_positions ||
         role == InputRole::past_length))
      return update;
  }
  return std::nullopt;
}

}  // namespace inlay::detail
