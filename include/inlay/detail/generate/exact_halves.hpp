#pragma once

#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

/// Most decoders are trained in 16 bits and widened for export. Where every number of a large f32 matrix of
/// weights has such a form, this puts that form and a Cast in its place, which halves what a token reads and
/// changes no number. Each original is let go at once.
Status keep_exact_halves(Graph& graph);

}  // namespace inlay::detail
