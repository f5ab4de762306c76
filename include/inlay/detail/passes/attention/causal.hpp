#pragma once

// Turns a causal mask of a fixed size into an attribute, with which attention skips half of its keys.

#include <map>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// Works out values that follow from constants alone, but are too large to be kept as constants.
class Evaluator {
 public:
  explicit Evaluator(const Rewriter& graph) : graph_(graph) {}

  /// Null if the value depends on an input, or takes too many nodes or too much memory.
  const TensorInfo* operator()(ValueId value) {
    if (const auto known = values_.find(value); known != values_.end()) return &known->second;
    TensorInfo tensor = graph_[value];
    if (!tensor.is_constant() && !compute(value, tensor)) return nullptr;
    return &values_.emplace(value, std::move(tensor)).first->second;
  }

 private:
  bool compute(ValueId value, TensorInfo& tensor) {
    const std::optional<Node> node = graph_.producer(value);
    const auto bytes = byte_size(tensor.type, tensor.shape);
    if (!node || !bytes || *bytes > bytes_left_ || nodes_left_-- == 0) return false;
    const OpKind kind = node->op.kind();
    if (kind == OpKind::product || kind > OpKind::strided || node->op.is<op::Custom>()) return false;
    bytes_left_ -= *bytes;
    std::vector<const TensorInfo*> inputs;
    for (const ValueId input : node->inputs) {
      inputs.push_back(input != no_value ? (*this)(input) : nullptr);
      if (input != no_value && inputs.back() == nullptr) return false;
    }
    return static_cast<bool>(evaluate_constants(node->op, inputs, {&tensor, 1}));
  }

  const Rewriter& graph_;
  std::map<ValueId, TensorInfo> values_;
  std::size_t bytes_left_ = 1 << 27;
  int nodes_left_ = 16;
};

/// Whether each of the last queries sees the keys up to its own, and no others.
inline bool is_causal_mask(const TensorInfo& mask, std::int64_t queries, std::int64_t keys) {
  // No score makes up for these. The second is the lowest half, from a model whose scores are halves.
  const auto hides = [](float term) { return term <= -1e9F || term == -65504; };
  const float* row = mask.as<float>();
  for (std::int64_t i = 0; i < mask.shape.count() / keys; ++i, row += keys) {
    const float* const end = row + keys - queries + i % queries + 1;
    if (std::count(row, end, 0.0F) != end - row || !std::all_of(end, row + keys, hides)) return false;
  }
  return true;
}

/// `graph.notes` holds each mask that has been looked at: as itself if it is causal, else as `no_value`.
inline ValueId drop_causal_mask(Rewriter& graph, const Node& node) {
  const auto* plain = node.op.as<op::Attention>();
  const auto* grouped = node.op.as<op::GroupQueryAttention>();
  if (plain == nullptr && grouped == nullptr) return no_value;
  const ValueId mask = node.input(plain != nullptr ? 3 : op::attention_mask);
  const Shape q = graph.shape(node.inputs[0]);
  const Shape k = graph.shape(node.inputs[1]);
  const Shape v = graph.shape(node.inputs[2]);
  if (!graph.is_f32(mask) || !q.is_static() || !k.is_static() || !v.is_static()) return no_value;
  const Shape shape = graph.shape(mask);
  const std::int64_t keys = k[plain != nullptr ? 1 : 2];
  if (!shape.is_static() || shape.rank() < 2 || shape.count() == 0 || shape.back() != keys ||
      shape[shape.rank() - 2] != q[1] || q[1] > keys)
    return no_value;
  // With fewer queries, Attention gains more from its joined projections. Only it broadcasts.
  constexpr std::int64_t fewest_queries = 256;
  if (plain != nullptr
          ? q[1] < fewest_queries || q != k || q != v || graph.shape(node.outputs[0]) != q
          : node.input(op::attention_starts) != no_value || node.input(op::attention_replaced) != no_value)
    return no_value;

  if (!graph.notes.contains(mask)) {
    Evaluator evaluate(graph);
    const TensorInfo* const numbers = evaluate(mask);
    graph.notes[mask] = numbers != nullptr && is_causal_mask(*numbers, q[1], keys) ? mask : no_value;
  }
  if (graph.notes[mask] == no_value) return no_value;
  if (plain != nullptr) {
    const op::GroupQueryAttention causal{.scale = plain->scale,
                                         .causal = true,
                                         .zero_masked_rows = plain->zero_masked_rows,
                                         .zero_nan_rows = plain->zero_nan_rows};
    return graph.add_for(node, causal,
                         {node.inputs[0], graph.transposed(node.inputs[1], {0, 2, 1, 3}),
                          graph.transposed(node.inputs[2], {0, 2, 1, 3})});
  }
  op::GroupQueryAttention causal = *grouped;
  causal.causal = true;
  std::vector<ValueId> inputs = node.inputs;
  inputs[op::attention_mask] = no_value;
  return graph.add_for(node, causal, inputs);
}

}  // namespace inlay::detail
