#pragma once

#include <random>

#include <inlay/detail/binding/randomness.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/detail/support/split_mix.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/noise.hpp>

namespace inlay::detail {

/// By value: whether a random operator without a seed counts its draws from it, here or in a subgraph.
inline std::vector<char> find_unseeded_draws(const Graph& graph) {
  std::vector<char> is_draw(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto mark = [&](std::size_t input) {
      if (node->input(input) != no_value) is_draw[node->inputs[input]] = 1;
    };
    const auto descend = [&](const Graph& subgraph, std::size_t first_input) {
      const std::vector<char> inside = find_unseeded_draws(subgraph);
      for (std::size_t i = 0; i < subgraph.inputs.size(); ++i) {
        if (inside[subgraph.inputs[i].value] != 0 && first_input + i > 0) mark(first_input + i);
      }
    };
    if (const auto* noise = node->op.as<op::Noise>(); noise != nullptr && noise->seed < 0) {
      mark(1);
    } else if (const auto* loop = node->op.as<op::Loop>()) {
      descend(*loop->body, 0);
    } else if (const auto* choice = node->op.as<op::If>()) {
      descend(*choice->then_branch, 1);
      descend(*choice->else_branch, 1);
    } else if (node->op.is<op::Binary>() && is_draw[node->outputs[0]] != 0) {
      mark(0);
      mark(1);
    }
  }
  return is_draw;
}

INLAY_INLINE void RandomDraws::find_in(const Graph& graph, std::optional<std::uint64_t> seed) {
  variables_.clear();
  if (graph.initial_state.empty()) return;
  const std::vector<char> is_draw = find_unseeded_draws(graph);
  std::size_t input = graph.inputs.size() - graph.initial_state.size();
  for (const TensorInfo& initial : graph.initial_state) {
    if (is_draw[graph.inputs[input].value] != 0 && initial.shape.count() == 1) variables_.push_back(input);
    ++input;
  }
  is_seeded_ = seed.has_value();
  key_ = seed.value_or(0);
  if (is_seeded_ || variables_.empty()) return;
  std::random_device device;
  key_ = (std::uint64_t{device()} << 32) | device();
}

INLAY_INLINE std::optional<std::int64_t> RandomDraws::first_draw(std::size_t input) {
  if (!std::binary_search(variables_.begin(), variables_.end(), input)) return std::nullopt;
  // A forked child must not repeat its parent.
  const std::uint64_t bits =
      is_seeded_ ? split_mix(key_, 0) : split_mix(split_mix(key_, process_id()), calls_++);
  // With room to count up.
  return static_cast<std::int64_t>(bits >> 2);
}

}  // namespace inlay::detail
