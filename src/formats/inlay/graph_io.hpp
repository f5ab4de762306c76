#pragma once

#include <unordered_set>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/ops/custom.hpp>

#include "src/formats/inlay/section_io.hpp"

namespace inlay::detail::store {

/// Constants whose elements are not stored, by the address of those.
using LeftOut = std::unordered_set<const void*>;

/// Writes only what cannot be worked out again: no shape of a node's output, and no unused value.
Result<Reference> write_graph(SectionWriter& section, const Graph& graph, const LeftOut& left_out = {});

/// Trusts nothing that it reads: the graph is built again, node by node, through the shape rules. Constants
/// stay in the section. Those that were left out read as zeros and are added to `left_out`; without one, they
/// are an error.
Result<Graph> read_graph(SectionReader& section, const FlatTable& table, const CustomOperators& operators,
                         LeftOut* left_out = nullptr);

/// The graph that writing and reading this one would give, with the same constants.
Result<Graph> as_if_stored(const Graph& graph);

}  // namespace inlay::detail::store
