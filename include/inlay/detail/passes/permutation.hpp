#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include <inlay/detail/passes/rewriter.hpp>

namespace inlay::detail {

inline Axes identity_permutation(int rank) {
  Axes axes(static_cast<std::size_t>(rank));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

inline Axes inverse(const Axes& permutation) {
  Axes undone(permutation.size());
  for (std::size_t i = 0; i < undone.size(); ++i) undone[permutation[i]] = static_cast<std::int64_t>(i);
  return undone;
}

/// A value that is `source` with its axes in the order of `permutation`.
struct Transposition {
  ValueId source = no_value;
  Axes permutation;

  int rank() const { return static_cast<int>(permutation.size()); }
  /// The source's axis that an axis of the result, which may count from the end, comes from.
  std::int64_t source_axis(std::int64_t axis) const { return permutation[axis_from_front(axis, rank())]; }
};

inline std::optional<Transposition> transposition(const Rewriter& graph, ValueId value) {
  const std::optional<Node> node = graph.producer<op::Transpose>(value);
  if (!node || !graph.shape(value).has_rank()) return std::nullopt;
  const int rank = graph.shape(value).rank();
  Transposition found{node->inputs[0], node->op.as<op::Transpose>()->permutation};
  if (!graph.shape(found.source).has_rank()) return std::nullopt;
  for (std::int64_t& axis : found.permutation) axis = axis_from_front(axis, rank);
  if (found.permutation.empty()) {
    found.permutation = identity_permutation(rank);
    std::reverse(found.permutation.begin(), found.permutation.end());
  }
  return found;
}

}  // namespace inlay::detail
