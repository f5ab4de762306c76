#pragma once

#include <map>
#include <string>
#include <vector>

#include <inlay/detail/support/function_ref.hpp>

#include "src/formats/common/importers.hpp"

// Which of a host's nodes Inlay takes is decided by the importers alone: whatever they refuse is left.

namespace inlay::detail::hosts {

/// Nodes that would run as one model, in an order in which they can run.
using Group = std::vector<int>;
/// The nodes that are left to the host, each with the reason.
using LeftNodes = std::map<int, std::string>;
/// For each name that an importer may give a node, the host's nodes that it may mean.
using NodesByName = std::multimap<std::string, int>;

/// Leaves the nodes that `work`, an import, blames for failing; all of them if it blames none.
void try_import(const Group& group, const NodesByName& names, FunctionRef<void(Needs& lacking)> work,
                LeftNodes& left);

/// Groups the nodes that are not left, until `check` leaves no more of any group.
std::vector<Group> settle(const LeftNodes& left, FunctionRef<std::vector<Group>()> make_groups,
                          FunctionRef<void(const Group&)> check);

}  // namespace inlay::detail::hosts
