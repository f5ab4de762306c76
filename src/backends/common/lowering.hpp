#pragma once

#include <cstdint>
#include <vector>

#include <inlay/detail/backend/region.hpp>

namespace inlay::detail {

/// A region on its way to units.
class RegionLowering {
 public:
  /// Forwards, a unit may also cover readers of its node; backwards, producers.
  enum class Direction : std::uint8_t { forwards, backwards };

  explicit RegionLowering(Region& region) : region_(region), covered_(region.graph().nodes.size()) {}

  Region& region() const { return region_; }
  const Graph& graph() const { return region_.graph(); }
  const Node& node(NodeId id) const { return graph().nodes[id]; }

  /// Whether a node lies in the region, and no unit covers it yet.
  bool is_free(NodeId id) const { return id != no_node && region_.contains(id) && !covered_[id]; }
  /// The free node that alone reads `value`, or `no_node`.
  NodeId free_reader(ValueId value) const;

  /// Asks `lower` for a unit at each node that is still free, and gives the units in the order of those
  /// nodes.
  Result<std::vector<Unit>> lower_all(Direction direction, FunctionRef<Result<Unit>(NodeId)> lower);

 private:
  Region& region_;
  std::vector<bool> covered_;
};

}  // namespace inlay::detail
