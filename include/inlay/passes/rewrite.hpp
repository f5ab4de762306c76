#pragma once

#include <cstdint>

#include <inlay/graph/graph.hpp>

namespace inlay::detail {

struct RewriteOptions {
  /// Off, only the shapes are inferred again.
  bool optimize = true;
  /// Whether input dimensions of one name may be taken to be equal.
  bool trust_names = true;
  /// No constant is folded past this size.
  std::uint64_t memory_limit = 0;
};

/// An equivalent graph that is cheaper to run, with every node checked by its shape rule.
Result<Graph> rewrite(Graph graph, const RewriteOptions& options);

}  // namespace inlay::detail
