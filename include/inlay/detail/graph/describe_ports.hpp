#pragma once

#include <algorithm>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

/// A graph's inputs or outputs as the application sees them, without its variables.
inline std::vector<PortInfo> describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<PortInfo> described;
  for (std::size_t i = 0; i + graph.initial_state.size() < ports.size(); ++i) {
    const Value& value = graph[ports[i].value];
    PortInfo& port = described.emplace_back(PortInfo{ports[i].name, value.type, value.shape});
    if (value.quantization) port.quantization = *value.quantization;
    for (std::int64_t& dim : port.shape) {
      const bool named = dim < unknown_dim && -2 - dim < std::ssize(graph.dimension_names);
      port.dimension_names.push_back(named ? graph.dimension_names[-2 - dim] : std::string());
      dim = std::max(dim, unknown_dim);
    }
  }
  return described;
}

}  // namespace inlay::detail
