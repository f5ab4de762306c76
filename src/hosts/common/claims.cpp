#include "src/hosts/common/claims.hpp"

#include <algorithm>
#include <set>

#include "src/hosts/common/entry_point.hpp"

namespace inlay::detail::hosts {

void try_import(const Group& group, const NodesByName& names, FunctionRef<void(Needs& lacking)> work,
                LeftNodes& left) {
  Needs lacking;
  const Status imported = attempt([&] { work(lacking); });
  if (imported) return;
  if (imported.error().code == ErrorCode::out_of_memory) unwrap(imported);
  const std::set members(group.begin(), group.end());
  bool has_blamed = false;
  const auto blame = [&](const std::string& name, const std::string& reason) {
    for (auto [entry, end] = names.equal_range(name); entry != end; ++entry) {
      if (!members.contains(entry->second)) continue;
      left.emplace(entry->second, reason);
      has_blamed = true;
    }
  };
  for (const auto& [need, name] : lacking) blame(name, "Inlay does not support " + need);
  if (!has_blamed) blame(imported.error().node, imported.error().message);
  if (has_blamed) return;
  for (const int node : group) left.emplace(node, imported.error().message);
}

std::vector<Group> settle(const LeftNodes& left, FunctionRef<std::vector<Group>()> make_groups,
                          FunctionRef<void(const Group&)> check) {
  while (true) {
    std::vector<Group> groups = make_groups();
    const std::size_t before = left.size();
    for (const Group& group : groups) check(group);
    if (left.size() == before) return groups;
  }
}

}  // namespace inlay::detail::hosts
