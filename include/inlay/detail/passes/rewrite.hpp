#pragma once

#include <cstdint>

#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

struct DerivedConstants;

struct RewriteOptions {
  /// Off, only the shapes are inferred again.
  bool optimize = true;
  /// Allows assumptions, which the runtime checks for each set of shapes: input dimensions of one name
  /// are equal, a reshaped tensor is not empty, and a named dimension of a residual or of attention's scores
  /// is not 1 in order to be broadcast.
  bool optimistic = true;
  /// No constant is folded past this size.
  std::uint64_t memory_limit = 0;
  /// Set by `rewrite`, for all the passes and subgraphs of a model.
  DerivedConstants* derived = nullptr;
  /// The graph is a decoder's, which will only see its own cache, and no query without a key.
  bool generating = false;
  /// Set by `rewrite` for the subgraphs of an optimistic one.
  bool assumes_heads_fit = false;
};

/// An equivalent graph that is cheaper to run, with every node checked by its shape rule.
Result<Graph> rewrite(Graph graph, const RewriteOptions& options);

}  // namespace inlay::detail
