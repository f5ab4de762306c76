#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/suggestion.hpp>

namespace inlay::detail {

/// Makes the named values outputs of an imported graph. No rewrite or back end may then fuse them away or
/// change their layout. A name that is an output already stays where it is.
inline Status expose_taps(Graph& graph, const std::vector<std::string>& taps) {
  if (taps.empty()) return {};
  std::unordered_map<std::string_view, ValueId> values;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) values.emplace(graph[id].name, id);
  values.erase("");
  for (const Port& port : graph.outputs) values[port.name] = no_value;

  std::vector<Port> added;
  for (const std::string& name : taps) {
    const auto found = values.find(name);
    if (found == values.end()) {
      std::vector<std::string> names;
      for (const Value& value : graph.values) names.push_back(value.name);
      return fail(ErrorCode::invalid_option, "option 'taps' names '", name,
                  "', which is no tensor of the main graph", suggestion(name, names));
    }
    if (found->second != no_value) added.push_back({name, std::exchange(found->second, no_value)});
  }
  graph.outputs.insert(graph.outputs.end() - std::ssize(graph.initial_state), added.begin(), added.end());
  return {};
}

}  // namespace inlay::detail
