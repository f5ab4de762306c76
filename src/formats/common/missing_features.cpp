#include "src/formats/common/missing_features.hpp"

#include <algorithm>

#include <inlay/ops/custom.hpp>

namespace inlay::detail::importing {

void MissingFeatures::add(const std::string& need, const std::string& node_name) {
  if (listed_.emplace(need, node_name).second) nodes_by_need_[need].push_back(node_name);
  if (copy_ != nullptr) copy_->emplace(need, node_name);
}

void MissingFeatures::add_custom(const std::string& need, const std::string& node_name) {
  add(need, node_name);
  has_custom_ = true;
}

Status MissingFeatures::report() const {
  constexpr std::size_t most_named = 20;
  std::string list;
  for (const auto& [need, nodes] : nodes_by_need_) {
    list += (list.empty() ? "" : "; ") + need;
    if (!nodes.empty()) list += nodes.size() == 1 ? " at node" : " at nodes";
    for (std::size_t index = 0; index < std::min(nodes.size(), most_named); ++index) {
      list += text(index == 0 ? " '" : ", '", nodes[index], "'");
    }
    if (nodes.size() > most_named) list += text(" and ", nodes.size() - most_named, " more");
  }
  if (has_custom_) list += text(" (", how_to_register, ")");
  return fail(ErrorCode::unsupported, "the model needs what Inlay does not support: ", list);
}

}  // namespace inlay::detail::importing
