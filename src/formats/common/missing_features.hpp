#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "src/formats/common/importers.hpp"
#include "src/formats/common/refusal.hpp"

namespace inlay::detail::importing {

/// Everything that a model needs and Inlay lacks.
class MissingFeatures {
 public:
  /// A node is listed once, however often it is lowered.
  void add(const std::string& need, const std::string& node_name);
  /// Something that belongs to no node.
  void add(const std::string& need) { nodes_by_need_[need]; }
  /// The same for an operator that the application could supply.
  void add_custom(const std::string& need, const std::string& node_name);

  /// Nodes are added to `needs` too, unless that is null.
  void copy_to(Needs* needs) { copy_ = needs; }

  bool empty() const { return nodes_by_need_.empty(); }
  Status report() const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_by_need_;
  Needs listed_;
  Needs* copy_ = nullptr;
  bool has_custom_ = false;
};

}  // namespace inlay::detail::importing
