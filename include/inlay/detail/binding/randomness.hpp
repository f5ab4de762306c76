#pragma once

#include <random>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/split_mix.hpp>
#include <inlay/ops/noise.hpp>

namespace inlay::detail {

/// The positions among the graph's inputs of the variables that count the draws of operators without a seed.
inline std::vector<std::size_t> unseeded_variables(const Graph& graph) {
  std::vector<char> is_draw(graph.initial_state.empty() ? 0 : graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto* noise = is_draw.empty() ? nullptr : node.op.as<op::Noise>();
    if (noise != nullptr && noise->seed < 0) is_draw[node.inputs[1]] = 1;
  }
  std::vector<std::size_t> variables;
  for (std::size_t i = graph.inputs.size() - graph.initial_state.size(); i < graph.inputs.size(); ++i) {
    if (is_draw[graph.inputs[i].value] != 0) variables.push_back(i);
  }
  return variables;
}

inline std::uint64_t fresh_entropy() {
  std::random_device device;
  return (std::uint64_t{device()} << 32) | device();
}

}  // namespace inlay::detail
