#pragma once

#include <span>

#include <inlay/detail/backend/region.hpp>

// Functions of one quantised integer, as a table of their results. Plain kernels fill it in, so it is the
// same on every back end, and it may stand for several nodes: x * sigmoid(x) costs one look-up.

namespace inlay::detail {

/// The input of an element-wise node that is not a constant of one element, if there is one such.
ValueId table_source(const Graph& graph, const Node& node);

/// Whether the result has up to 16 bits, and each element depends only on the same one of `sources`.
bool maps_integers(const Graph& graph, const Node& node, std::span<const ValueId> sources);

/// Whether a node can be a table, and would give other integers on each back end if it were not.
bool needs_table(const Graph& graph, const Node& node);

/// The last node's result for each bit pattern of the first one's source.
Result<Memory> pack_table(Region& region, std::span<const NodeId> nodes);

}  // namespace inlay::detail
