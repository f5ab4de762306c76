#pragma once

// Moves a Transpose past a reshape, which is possible where the reshape only splits and merges axes that are
// neighbours in the source too.

#include <algorithm>

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Axes before and after a reshape that hold the same elements. Axes of size 1 are in no group.
struct AxisGroup {
  Axes before;
  Axes after;
};

inline Axes long_axes(const Shape& shape) {
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// Takes the smallest group off the back of the two lists, if its sizes can be compared.
inline std::optional<AxisGroup> take_group(const Shape& from, Axes& before, const Shape& to, Axes& after) {
  if (before.empty() || after.empty()) return std::nullopt;
  const auto size = [](const Shape& shape, const Axes& axes, std::size_t taken) {
    return shape[static_cast<int>(axes[axes.size() - taken])];
  };
  std::size_t taken_before = 1;
  std::size_t taken_after = 1;
  std::int64_t a = size(from, before, 1);
  std::int64_t b = size(to, after, 1);
  while (a != b) {
    const bool grow_before = a < b;
    std::size_t& taken = grow_before ? taken_before : taken_after;
    std::int64_t& product = grow_before ? a : b;
    if (a <= 0 || b <= 0 || ++taken > (grow_before ? before : after).size()) return std::nullopt;
    const std::int64_t next = grow_before ? size(from, before, taken) : size(to, after, taken);
    if (next <= 0 || product > (std::int64_t{1} << 62) / next) return std::nullopt;
    product *= next;
  }
  AxisGroup group{{before.end() - static_cast<std::ptrdiff_t>(taken_before), before.end()},
                  {after.end() - static_cast<std::ptrdiff_t>(taken_after), after.end()}};
  before.resize(before.size() - taken_before);
  after.resize(after.size() - taken_after);
  return group;
}

/// Groups are matched from both ends. What is left between them holds the same elements whatever its names
/// are.
inline std::optional<std::vector<AxisGroup>> match_axes(const Shape& from, const Shape& to) {
  Axes before = long_axes(from);
  Axes after = long_axes(to);
  std::vector<AxisGroup> groups;
  for (int end = 0; end < 2; ++end) {
    while (auto group = take_group(from, before, to, after)) groups.push_back(std::move(*group));
    std::reverse(before.begin(), before.end());
    std::reverse(after.begin(), after.end());
  }
  if (before.empty() != after.empty()) return std::nullopt;
  if (!before.empty()) groups.push_back({before, after});
  for (AxisGroup& group : groups) {
    std::sort(group.before.begin(), group.before.end());
    std::sort(group.after.begin(), group.after.end());
  }
  return groups;
}

/// Puts the axes of size 1 back into an order of the long ones: each after the axis before it, so that the
/// permutation stays as plain as it can; an image keeps its channels last.
inline void add_short_axes(Axes& order, const Shape& shape) {
  const bool channels_last = shape.rank() > 2 && !order.empty() && order.back() == 1;
  for (std::int64_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[static_cast<int>(axis)] != 1) continue;
    const std::int64_t previous = channels_last && axis == 2 ? 0 : axis - 1;
    order.insert(axis == 0 ? order.begin() : std::find(order.begin(), order.end(), previous) + 1, axis);
  }
}

INLAY_INLINE ValueId sink_transpose_through_reshape(Rewriter& graph, const Node& node) {
  if (node.op.kind() != OpKind::reshape || node.op.is<op::Reinterpret>()) return no_value;
  const auto moved = transposition(graph, node.inputs[0]);
  const Shape to = graph.shape(node.outputs[0]);
  if (!moved || !to.has_rank() || to.rank() == 0 || std::find(to.begin(), to.end(), 0) != to.end())
    return no_value;
  auto groups = match_axes(graph.shape(node.inputs[0]), to);
  if (!groups) return no_value;

  for (AxisGroup& group : *groups) {
    for (std::int64_t& axis : group.before) axis = moved->permutation[axis];
  }
  std::sort(groups->begin(), groups->end(),
            [](const AxisGroup& a, const AxisGroup& b) { return a.before[0] < b.before[0]; });
  const Shape source_shape = graph.shape(moved->source);
  Axes source_order;
  Axes neighbours;
  Axes order;
  for (AxisGroup& group : *groups) {
    source_order.insert(source_order.end(), group.before.begin(), group.before.end());
    std::sort(group.before.begin(), group.before.end());
    neighbours.insert(neighbours.end(), group.before.begin(), group.before.end());
    order.insert(order.end(), group.after.begin(), group.after.end());
  }
  if (neighbours != long_axes(source_shape)) return no_value;
  add_short_axes(order, to);

  ValueId source = moved->source;
  if (source_order != neighbours) {
    // A channel shuffle: reordering within the channels costs one copy, and lets the image stay
    // channels-last.
    if (order != Axes{0, 2, 3, 1}) return no_value;
    Axes within = identity_permutation(moved->rank());
    for (std::size_t i = 0; i < neighbours.size(); ++i) within[neighbours[i]] = source_order[i];
    source = graph.transposed(source, within);
  }
  Shape shape;
  for (const std::int64_t axis : order) shape.push_back(to[static_cast<int>(axis)]);
  const ValueId reshaped = graph.reshaped(source, shape);
  return reshaped != no_value ? graph.transposed(reshaped, inverse(order)) : no_value;
}

}  // namespace inlay::detail
