#pragma once

#include <cstring>
#include <optional>

#include <inlay/detail/generate/lengths_as_data.hpp>

// A mask that is more than causal, such as T5's bias by distance, has a column for each key. Computing it for
// the cache's whole capacity gives it a shape that does not follow the length.

namespace inlay::detail {

inline bool is_total_length(const Graph& step, const Node& node) {
  const auto* sum = node.op.as<op::Binary>();
  const ValueId past = step.inputs[context_inputs_of(step) + step_past].value;
  if (sum == nullptr || sum->function != BinaryFunction::add || node.inputs[0] != past) return false;
  const auto& added = step[node.inputs[1]].elements;
  const std::int64_t count = step[step.inputs[context_inputs_of(step) + step_tokens].value].shape[1];
  return is_number(count) ? step[node.inputs[1]].is_constant() && step[node.inputs[1]].real() == count
                          : added && added->size() == 1 && added->front().value == count;
}

/// Whether `wide` has all of `narrow`'s columns, and the spare rows of the cache besides.
inline bool extends(const TensorInfo& wide, const TensorInfo& narrow) {
  if (!wide.is_constant() || !narrow.is_constant() || narrow.shape.rank() == 0) return false;
  Shape expected = narrow.shape;
  expected[expected.rank() - 1] += StepProbe::spare_rows;
  if (wide.shape != expected) return false;
  for (std::int64_t row = 0; row < expected.count(0, expected.rank() - 1); ++row) {
    if (std::memcmp(wide.as<float>() + row * expected.back(), narrow.as<float>() + row * narrow.shape.back(),
                    static_cast<std::size_t>(narrow.shape.back()) * sizeof(float)) != 0)
      return false;
  }
  return true;
}

/// Nothing if there are no such masks, or if they would change.
inline std::optional<Graph> widen_biases(const Graph& step) {
  const GraphIndex index(step);
  const std::vector<ValueId> masks = masks_over_caches(step);
  if (masks.empty()) return std::nullopt;
  const ValueId cache = std::find_if(step.inputs.begin(), step.inputs.end(), [](const Port& port) {
                          return port.name.starts_with(cache_prefix);
                        })->value;
  const std::vector<char> feeds = feeds_elements(step, masks);
  GraphBuilder builder;
  GraphCopy copy(step, builder);
  GraphCopy wide(step, builder);
  copy.add_all([&](const Node& node) {
    if (feeds[node.outputs[0]] != 0) {
      for (const ValueId input : node.inputs) {
        const bool is_shared = input != no_value && (feeds[input] == 0 || index.producer(input) == no_node);
        if (is_shared) wide.replace(input, copy[input]);
      }
      is_total_length(step, node)
          ? wide.replace(node.outputs[0], StepTerms(builder).size(copy[cache], time_axis))
          : wide.add(node);
    }
    const ValueId mask = attends_to_cache(step, index, node) ? node.input(op::attention_mask) : no_value;
    if (mask == no_value || index.producer(mask) == no_node) return no_value;
    std::vector<ValueId> inputs = copy.inputs_of(node);
    inputs[op::attention_mask] = wide[mask];
    return copy.repeat(node, inputs)[0];
  });
  Result<Graph> widened = std::move(builder).finish();
  if (!widened) return std::nullopt;
  const std::vector<ValueId> wide_masks = masks_over_caches(*widened);
  for (const auto& [past, count] : {std::pair(0, 3), {2, 1}, {300, 4}}) {
    const StepProbe before(step, masks, past, count);
    const StepProbe after(*widened, wide_masks, past, count);
    for (std::size_t i = 0; i < masks.size(); ++i) {
      if (!extends(after[wide_masks[i]], before[masks[i]])) return std::nullopt;
    }
  }
  return std::move(*widened);
}

}  // namespace inlay::detail
