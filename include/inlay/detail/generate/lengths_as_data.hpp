#pragma once

#include <map>
#include <vector>

#include <inlay/detail/generate/causal_masks.hpp>
#include <inlay/detail/generate/step_writer.hpp>

namespace inlay::detail {

inline bool attends_to_cache(const Graph& step, const GraphIndex& index, const Node& node) {
  if (!node.op.is<op::GroupQueryAttention>()) return false;
  const NodeId keys = index.producer(node.inputs[op::attention_keys]);
  return keys != no_node && step.nodes[keys].op.is<op::CacheAppend>() &&
         step[step.nodes[keys].inputs[0]].name.starts_with(cache_prefix);
}

inline std::vector<ValueId> masks_over_caches(const Graph& step) {
  const GraphIndex index(step);
  std::vector<ValueId> masks;
  for (const Node& node : step.nodes) {
    if (attends_to_cache(step, index, node) && node.input(op::attention_mask) != no_value)
      masks.push_back(node.inputs[op::attention_mask]);
  }
  return masks;
}

/// Removes the shapes that follow the length of the cache from a step graph, so that one plan serves every
/// length: masks become attributes, and ranges and slices of positions become sums and look-ups.
class LengthsAsData {
 public:
  explicit LengthsAsData(const Graph& step)
      : step_(step), index_(step), first_(context_inputs_of(step)), copy_(step, builder_) {}

  Result<Graph> write() && {
    const std::vector<char> follows = depends_on(step_, {&step_.inputs[first_ + step_past], 1});
    const std::vector<ValueId> masks = masks_over_caches(step_);
    std::vector<ValueId> wanted = masks;
    for (const Node& node : step_.nodes) {
      if (front_of_table(node) != no_value) wanted.push_back(node.inputs[1]);
      if ((node.op.is<op::Range>() || (node.op.is<op::Slice>() && step_[node.inputs[0]].is_constant())) &&
          follows[node.outputs[0]] != 0) {
        wanted.push_back(node.outputs[0]);
        wanted.push_back(node.inputs[node.op.is<op::Range>() ? 0 : 1]);
      }
    }
    if (wanted.empty()) return step_;
    for (const auto& [past, count] : near_points) probes_.emplace_back(step_, wanted, past, count);
    // Two in a row tell a window that slides from one that jumps.
    const std::int64_t far = std::max<std::int64_t>(telling_length(step_, masks) - probes_[1].count, 1);
    for (std::int64_t past = far - 1; past <= far && !masks.empty(); ++past)
      probes_.emplace_back(step_, masks, past, 1);
    copy_.add_all([&](const Node& node) {
      if (attends_to_cache(step_, index_, node)) return without_mask(node);
      if (front_of_table(node) != no_value) return in_whole_table(node);
      return follows[node.outputs[0]] != 0 ? at_positions(node) : no_value;
    });
    return std::move(builder_).finish();
  }

 private:
  /// A past and a count each. Sizes are sums of multiples of those two and of 1, so three points decide them.
  static constexpr std::pair<int, int> near_points[] = {{0, 3}, {2, 1}, {5, 4}};

  ValueId input(StepInput which) { return copy_[step_.inputs[first_ + which].value]; }

  std::span<const StepProbe> near_probes() const { return std::span(probes_).first(std::size(near_points)); }

  /// An input that is one whole number.
  std::optional<std::int64_t> number(const Node& node, std::size_t input, std::int64_t absent) const {
    if (node.input(input) == no_value) return absent;
    const Value& value = step_[node.inputs[input]];
    if (!value.is_constant() || value.shape.count() != 1 || value.real() != std::trunc(value.real()))
      return std::nullopt;
    return value.integers()[0];
  }

  ValueId without_mask(const Node& node) {
    const ValueId mask = node.input(op::attention_mask);
    if (mask == no_value) return no_value;
    // With `starts`, all that a mask can show after a query are the new tokens, which no decoder may see.
    const bool later_are_hidden = node.input(op::attention_starts) != no_value;
    const auto [known, is_new] = windows_.try_emplace({mask, later_are_hidden});
    if (is_new) known->second = causal_window(probes_, mask, later_are_hidden);
    const std::optional<std::int64_t> window = known->second;
    if (!window) return no_value;
    op::GroupQueryAttention attention = *node.op.as<op::GroupQueryAttention>();
    attention.causal = true;
    if (*window != 0)
      attention.window = attention.window != 0 ? std::min(attention.window, *window) : *window;
    std::vector<ValueId> inputs = copy_.inputs_of(node);
    inputs.resize(std::min<std::size_t>(inputs.size(), op::attention_replaced));
    inputs[op::attention_starts] = input(step_starts);
    inputs[op::attention_mask] = no_value;
    return builder_.add(attention, inputs);
  }

  /// The constant whose first rows a Gather looks in, as older exports do in their rotary tables.
  ValueId front_of_table(const Node& node) const {
    const auto* gather = node.op.as<op::Gather>();
    if (gather == nullptr || gather->axis != 0 || index_.producer(node.inputs[0]) == no_node) return no_value;
    const Node& slice = step_.nodes[index_.producer(node.inputs[0])];
    const bool is_front = slice.op.is<op::Slice>() && step_[slice.inputs[0]].is_constant() &&
                          number(slice, 1, 0) == 0 && number(slice, 3, 0) == 0 && number(slice, 4, 1) == 1;
    return is_front ? slice.inputs[0] : no_value;
  }

  ValueId in_whole_table(const Node& node) {
    for (const StepProbe& probe : near_probes()) {
      // Negative indices would count from another end.
      const TensorInfo& indices = probe[node.inputs[1]];
      if (!indices.is_constant() ||
          std::ranges::any_of(indices.integers(), [](std::int64_t i) { return i < 0; }))
        return no_value;
    }
    return copy_.repeat(node, {copy_[front_of_table(node)], copy_[node.inputs[1]]})[0];
  }

  /// A Range, or a Slice of a table, that has one entry for each new token.
  ValueId at_positions(const Node& node) {
    const bool is_range = node.op.is<op::Range>();
    if (!is_range && (!node.op.is<op::Slice>() || !step_[node.inputs[0]].is_constant())) return no_value;
    const std::optional<std::int64_t> listed = is_range ? 0 : number(node, 3, 0);
    if (!listed || number(node, is_range ? 2 : 4, 1) != 1) return no_value;
    const ValueId start = node.inputs[is_range ? 0 : 1];
    const int axis = axis_from_front(*listed, step_[node.outputs[0]].shape.rank());
    for (const StepProbe& probe : near_probes()) {
      const TensorInfo& result = probe[node.outputs[0]];
      if (!result.shape.is_static() || result.shape[axis] != probe.count || !probe[start].is_constant() ||
          probe[start].shape.count() != 1 || probe[start].real() < 0)
        return no_value;
    }
    StepTerms terms(builder_);
    const ValueId offsets = terms.cast(terms.range(terms.size(input(step_tokens), 1)), step_[start].type);
    const ValueId positions = terms.sum(terms.reshape(copy_[start], {1}), offsets);
    return is_range ? positions : builder_.add(op::Gather{axis}, {copy_[node.inputs[0]], positions});
  }

  const Graph& step_;
  const GraphIndex index_;
  std::size_t first_;
  GraphBuilder builder_;
  GraphCopy copy_;
  std::vector<StepProbe> probes_;
  std::map<std::pair<ValueId, bool>, std::optional<std::int64_t>> windows_;
};

}  // namespace inlay::detail
