#pragma once

#include <cstring>
#include <optional>

#include <inlay/detail/generate/lengths_as_data.hpp>

// A mask that is more than causal, such as T5's bias by distance, has a column for each key. Computing it for
// the cache's whole capacity gives it a shape that does not follow the length.

namespace inlay::detail {

/// However it was worked out.
inline bool is_total_length(std::span<const StepProbe> probes, ValueId value) {
  return std::all_of(probes.begin(), probes.end(), [&](const StepProbe& probe) {
    const TensorInfo& number = probe[value];
    return number.is_constant() && number.type == DataType::i64 && number.shape.count() == 1 &&
           *number.as<std::int64_t>() == probe.past + probe.count;
  });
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
  std::vector<StepProbe> probes;
  // The last is past the distances that a bias tells apart.
  for (const auto& [past, count] : {std::pair(0, 3), {2, 1}, {300, 4}})
    probes.emplace_back(step, masks, past, count);
  GraphBuilder builder;
  StepTerms terms(builder);
  GraphCopy copy(step, builder);
  GraphCopy wide(step, builder);
  copy.add_all([&](const Node& node) {
    if (feeds[node.outputs[0]] != 0) {
      for (const ValueId input : node.inputs) {
        const bool is_shared = input != no_value && (feeds[input] == 0 || index.producer(input) == no_node);
        if (is_shared) wide.replace(input, copy[input]);
      }
      if (is_total_length(probes, node.outputs[0])) {
        const std::vector<std::int64_t> ones(step[node.outputs[0]].shape.rank(), 1);
        wide.replace(node.outputs[0], terms.reshape(terms.size(copy[cache], time_axis), ones));
      } else {
        wide.add(node);
      }
    }
    const ValueId mask = attends_to_cache(step, index, node) ? node.input(op::attention_mask) : no_value;
    if (mask == no_value || index.producer(mask) == no_node) return no_value;
    std::vector<ValueId> inputs = copy.inputs_of(node);
    inputs[op::attention_mask] = wide[mask];
    inputs.resize(std::min<std::size_t>(inputs.size(), op::attention_replaced));
    return copy.repeat(node, inputs)[0];
  });
  Result<Graph> widened = std::move(builder).finish();
  if (!widened) return std::nullopt;
  const std::vector<ValueId> wide_masks = masks_over_caches(*widened);
  for (const StepProbe& before : probes) {
    const StepProbe after(*widened, wide_masks, before.past, before.count);
    for (std::size_t i = 0; i < masks.size(); ++i) {
      if (!extends(after[wide_masks[i]], before[masks[i]])) return std::nullopt;
    }
  }
  return std::move(*widened);
}

}  // namespace inlay::detail
