#pragma once

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

/// Starts the variables that count the draws of a model's unseeded random operators.
class RandomDraws {
 public:
  /// Before the graph is prepared, which takes its subgraphs away.
  void find_in(const Graph& graph, std::optional<std::uint64_t> seed);

  /// For a position among the graph's inputs; nothing if it is no such variable. Without a seed, no two calls
  /// give the same.
  std::optional<std::int64_t> first_draw(std::size_t input);

 private:
  std::vector<std::size_t> variables_;
  bool is_seeded_ = false;
  std::uint64_t key_ = 0;
  std::atomic<std::uint64_t> calls_ = 0;
};

}  // namespace inlay::detail
