#include "src/backends/common/fusion.hpp"

#include <algorithm>

namespace inlay::detail {

std::vector<NodeId> fusion_ending_at(const Region& region, NodeId last, std::size_t most, JoinsFusion joins) {
  const Graph& graph = region.graph();
  const GraphIndex& index = region.index();
  std::set<NodeId> found{last};
  std::set<NodeId> candidates;
  const auto offer_producers = [&](NodeId id) {
    for (const ValueId input : graph.nodes[id].inputs) {
      const NodeId producer = input == no_value ? no_node : index.producer(input);
      if (producer != no_node && region.contains(producer)) candidates.insert(producer);
    }
  };
  offer_producers(last);
  // Latest first, so that all readers of a candidate have been decided.
  while (!candidates.empty() && found.size() < most) {
    const NodeId id = candidates.extract(std::prev(candidates.end())).value();
    const ValueId result = graph.nodes[id].outputs[0];
    const auto readers = index.readers(result);
    if (index.is_output(result) ||
        !std::all_of(readers.begin(), readers.end(), [&](NodeId reader) { return found.contains(reader); }) ||
        !joins(id, found)) {
      continue;
    }
    found.insert(id);
    offer_producers(id);
  }
  return {found.begin(), found.end()};
}

std::vector<NodeId> fusion_starting_among(const Region& region, std::set<NodeId> candidates,
                                          JoinsFusion joins) {
  const auto joins_if_left = [&](NodeId id, const std::set<NodeId>& group) {
    return candidates.contains(id) && joins(id, group);
  };
  while (!candidates.empty()) {
    std::vector<NodeId> group =
        fusion_ending_at(region, *candidates.rbegin(), candidates.size(), joins_if_left);
    if (group.front() == *candidates.begin()) return group;
    for (const NodeId id : group) candidates.erase(id);
  }
  return {};
}

}  // namespace inlay::detail
