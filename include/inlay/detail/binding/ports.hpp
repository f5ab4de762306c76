#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/support/suggestion.hpp>

namespace inlay::detail {

/// The port's position, or the size of the list.
inline std::size_t find_port(const std::vector<PortInfo>& ports, std::string_view name) {
  return static_cast<std::size_t>(
      std::find_if(ports.begin(), ports.end(), [&](const PortInfo& port) { return port.name == name; }) -
      ports.begin());
}

/// find_port for many look-ups in one list, which may be long.
class PortFinder {
 public:
  std::size_t find(const std::vector<PortInfo>& ports, std::string_view name) {
    constexpr std::size_t most_scanned = 64;
    if (ports.size() <= most_scanned) return find_port(ports, name);
    if (positions_.empty()) {
      for (std::size_t i = 0; i < ports.size(); ++i) positions_.emplace(ports[i].name, i);
    }
    const auto found = positions_.find(name);
    return found != positions_.end() ? found->second : ports.size();
  }

 private:
  std::map<std::string_view, std::size_t> positions_;
};

inline std::vector<std::string> port_names(const std::vector<PortInfo>& ports) {
  std::vector<std::string> names;
  for (const PortInfo& port : ports) names.push_back(port.name);
  return names;
}

}  // namespace inlay::detail
