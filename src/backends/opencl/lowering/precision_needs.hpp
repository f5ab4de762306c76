#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/backends/opencl/lowering/precision_sizes.hpp"

namespace inlay::detail::opencl {

/// What a value's readers, near or far, ask of it that half does not give.
struct Need {
  /// It must not vanish as a whole, since it is scaled up later, as by a norm.
  bool scale = false;
  /// Its absolute error counts, however large it is: scores, exponents and angles.
  bool digits = false;
  /// Even its smallest elements count: what reaches a logarithm, a root or a divisor.
  bool range = false;
  /// It must not be rounded itself, though what it is computed from may be.
  bool exact = false;

  Need& operator|=(Need other) {
    return *this = {scale || other.scale, digits || other.digits, range || other.range, exact || other.exact};
  }
  /// Whether a product must take it as it is.
  bool forbids_rounding() const { return scale || range || exact; }
  bool any() const { return digits || forbids_rounding(); }
};

/// The Need of each value of a graph, worked out from its outputs towards its inputs, and through the
/// branches and bodies that its nodes still hold. `outputs` is empty for a main graph.
std::vector<Need> find_needs(const Graph& graph, const Sizes& sizes, std::span<const Need> outputs);

/// The needs of the outputs of a branch or body of `control`, from `needs` of the graph that holds that node.
std::vector<Need> needs_of_results(const Node& control, std::span<const Need> needs);

}  // namespace inlay::detail::opencl
