#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <inlay/detail/load/services.hpp>
#include <inlay/detail/ops/nested_nodes.hpp>
#include <inlay/detail/support/suggestion.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

/// Finds the entries of the `<id>.exclude` options that name neither an operator nor a node of the model.
class Exclusions {
 public:
  explicit Exclusions(const Options& options) {
    for (const auto& [key, setting] : options.settings) {
      if (!key.ends_with(".exclude")) continue;
      for (const std::string& name : setting.list) unmatched_.emplace(name, key);
    }
    if (unmatched_.empty()) return;
    const std::vector<std::string> operators = known_operator_names();
    // Without that list, a name may be an operator that only other models have.
    if (operators.empty()) unmatched_.clear();
    for (const std::string& name : operators) meet(name);
    for (const auto& custom : options.operators) meet(custom->name);
  }

  void find_in(const Graph& graph) {
    if (unmatched_.empty()) return;
    for_each_node(graph, [&](const Graph& /*owner*/, const Node& node) {
      meet(node.name);
      meet(std::string(node.op.label()));
    });
  }

  Status check() const {
    for (const auto& [entry, key] : unmatched_) {
      if (met_.contains(std::string(excluded_operator(entry)))) continue;
      constexpr std::size_t longest = 200;
      const std::string name = entry.substr(0, longest);
      return fail(ErrorCode::invalid_option, "option '", key, "' names '", name,
                  "', which is neither a node of this model nor an operator as 'inlay inspect' shows them",
                  suggestion(name, {met_.begin(), met_.end()}));
    }
    return {};
  }

 private:
  void meet(const std::string& name) {
    unmatched_.erase(name);
    met_.insert(name);
  }

  /// With the option that each is in.
  std::map<std::string, std::string> unmatched_;
  std::set<std::string> met_;
};

}  // namespace inlay::detail
