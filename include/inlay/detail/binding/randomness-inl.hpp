#pragma once

#include <random>

#include <inlay/detail/binding/randomness.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/detail/support/split_mix.hpp>
#include <inlay/ops/noise.hpp>

namespace inlay::detail {

INLAY_INLINE void RandomDraws::find_in(const Graph& graph, std::optional<std::uint64_t> seed) {
  variables_.clear();
  if (graph.initial_state.empty()) return;
  std::vector<char> is_draw(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (const auto* noise = node.op.as<op::Noise>(); noise != nullptr && noise->seed < 0)
      is_draw[node.inputs[1]] = 1;
  }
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
