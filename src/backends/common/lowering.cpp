#include "src/backends/common/lowering.hpp"

#include <algorithm>
#include <utility>

#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/detail/support/interruption.hpp>

namespace inlay::detail {

NodeId RegionLowering::free_reader(ValueId value) const {
  const NodeId reader = region_.index().only_reader(value);
  return is_free(reader) ? reader : no_node;
}

Result<std::vector<Unit>> RegionLowering::lower_all(Direction direction,
                                                    FunctionRef<Result<Unit>(NodeId)> lower) {
  const bool backwards = direction == Direction::backwards;
  const std::span<const NodeId> nodes = region_.nodes();
  std::vector<Unit> units;
  for (std::size_t visited = 0; visited < nodes.size(); ++visited) {
    const NodeId id = nodes[backwards ? nodes.size() - 1 - visited : visited];
    if (covered_[id] || node(id).op.kind() == OpKind::reshape) continue;
    INLAY_TRY(check_interruption());
    const OperatorScope named(node(id).name, node(id).op.label());
    INLAY_ASSIGN(Unit unit, lower(id));
    for (const NodeId member : unit.nodes) covered_[member] = true;
    region_.release_weights(unit);
    units.push_back(std::move(unit));
  }
  if (backwards) std::reverse(units.begin(), units.end());
  return units;
}

}  // namespace inlay::detail
