#pragma once

#include <optional>

#include "src/backends/opencl/ops/products/convolution.hpp"

namespace inlay::detail::opencl {

/// A Resize that repeats each pixel, and the convolution that alone reads it, as one transposed convolution.
/// For twice the size and a 3x3 filter, that has four taps for each output in place of nine.
struct Enlargement {
  NodeId resize = no_node;
  Op transposed;
  Shape filter;  ///< Of the transposed convolution, whose weights the packing adds up.
  std::int64_t factor = 2;

  /// For the packing of `conv`'s own weights.
  Result<Packing> packing(const Convolution& conv, Form form) const;
};

std::optional<Enlargement> enlargement_before(const Lowering& lowering, const Node& conv);

}  // namespace inlay::detail::opencl
