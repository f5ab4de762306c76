#pragma once

#include "tests/support/harness.hpp"

namespace inlay::test {

/// A valid graph of about `nodes` nodes, the same for a seed on every platform: odd shapes, shared values,
/// exposed intermediates, and inputs whose sizes the graph may not know. Its values stay near 1, and no
/// operator in it amplifies rounding, so every back end must agree closely.
Case random_graph(unsigned seed, int nodes);

/// The same with quantised weights, and most values rounded to integers and back. Every such integer value is
/// an output.
Case random_quantized_graph(unsigned seed, int nodes);

}  // namespace inlay::test
