#pragma once

#include <algorithm>
#include <limits>
#include <map>

#include <inlay/detail/generate/dependence.hpp>
#include <inlay/detail/generate/step_probe.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/blocks.hpp>

// How many tokens a decoder has room for. Its file does not say, so this looks for what would run out.

namespace inlay::detail {

inline constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

inline std::int64_t width_of_masks(const Graph& decoder, const DecoderPorts& ports) {
  std::int64_t limit = no_limit;
  for (std::size_t i = 0; i < ports.roles.size(); ++i) {
    if (ports.roles[i] != InputRole::padding_mask && ports.roles[i] != InputRole::causal_mask) continue;
    const std::int64_t width = decoder[decoder.inputs[i].value].shape.back();
    if (width > 1) limit = std::min(limit, width);
  }
  return limit;
}

/// Where a step graph looks up or writes a row by position.
struct RowUse {
  ValueId indices;
  bool writes;
};

/// By the number of rows.
inline std::map<std::int64_t, std::vector<RowUse>> uses_of_rows(const Graph& step) {
  const std::vector<char> follows =
      depends_on(step, std::span(step.inputs).subspan(context_inputs_of(step) + step_starts, 2));
  std::map<std::int64_t, std::vector<RowUse>> uses;
  const auto note = [&](ValueId table, std::int64_t axis, RowUse use) {
    const Shape& shape = step[table].shape;
    const std::int64_t rows = shape.has_rank() ? shape[axis_from_front(axis, shape.rank())] : unknown_dim;
    if (rows > 0 && follows[use.indices] != 0) uses[rows].push_back(use);
  };
  for (const Node& node : step.nodes) {
    if (node.op.is<op::CacheAppend>()) note(node.inputs[0], time_axis, {node.inputs[2], true});
    if (node.op.is<op::BlockGather>()) note(node.inputs[op::block_codes], 0, {node.inputs[0], false});
    if (const auto* gather = node.op.as<op::Gather>();
        gather != nullptr && step[node.inputs[0]].is_constant())
      note(node.inputs[0], gather->axis, {node.inputs[1], false});
  }
  return uses;
}

/// The length past which a look-up by position would leave its table, or a cache of a fixed size be full.
inline std::int64_t rows_of_tables(const Graph& step) {
  // Each costs a walk of the graph, and real models have two or three.
  int sizes_left = 16;
  std::int64_t limit = no_limit;
  for (const auto& [rows, uses] : uses_of_rows(step)) {
    if (sizes_left-- == 0) break;
    std::vector<ValueId> wanted;
    for (const RowUse& use : uses) wanted.push_back(use.indices);
    const StepProbe probe(step, wanted, rows, 1);
    for (const auto& [indices, writes] : uses) {
      if (!probe[indices].is_constant() || probe[indices].shape.count() == 0) continue;
      const std::int64_t highest = std::ranges::max(probe[indices].integers());
      // A write that is clamped would spoil the last row, while one that wraps around has no limit.
      if (writes && highest > 0) limit = std::min(limit, rows);
      // Some models leave their table's first rows unused.
      const std::int64_t last = rows + probe.count - 1;
      if (!writes && highest >= last && highest - last < rows)
        limit = std::min(limit, rows - (highest - last));
    }
  }
  return limit;
}

}  // namespace inlay::detail
