// Finds fusion groups: nodes that run as one kernel, since nothing but the group reads any result but the
// last.

#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include <inlay/detail/backend/region.hpp>

namespace inlay::detail {

/// Whether a back end can run `node` in one kernel with `group`, which holds all its readers.
using JoinsFusion = FunctionRef<bool(NodeId node, const std::set<NodeId>& group)>;

/// The group of up to `most` nodes that ends at `last`, in graph order.
std::vector<NodeId> fusion_ending_at(const Region& region, NodeId last, std::size_t most, JoinsFusion joins);

/// Divides `candidates` into groups, the latest first, and gives the group that the earliest falls in.
std::vector<NodeId> fusion_starting_among(const Region& region, std::set<NodeId> candidates,
                                          JoinsFusion joins);

}  // namespace inlay::detail
