#pragma once

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>

#include "src/formats/onnx/call.hpp"

// What the operators that slide a window over an image have in common.

namespace inlay::detail::onnx {

/// The window attributes of a node, with every list filled in.
struct Sliding {
  Sliding(const Call& call, std::int64_t spatial_axes);
  /// For a node with a filter, which gives the number of axes.
  static Sliding of_filter(const Call& call, const Term& x, const Term& filter);
  /// For a node with a `kernel_shape`.
  static Sliding of_kernel(const Call& call);

  /// The rank of the image.
  int rank() const { return axes + 2; }
  Term to_channels_last(const Term& x) const;
  Term to_channels_first(const Term& x) const;

  op::Conv conv(const Call& call) const;
  op::Pool pool(const Call& call, op::PoolFunction function) const;

  /// The padding before and after spatial axis `axis`, for an input and a kernel of these sizes.
  std::pair<Term, Term> padding(int axis, const Term& input, const Term& kernel) const;
  /// [outputs, kernel]: what each tap of each window reads, along an axis of `padded` cells.
  Term taps(int axis, const Term& padded, const Term& kernel) const;

  int axes;
  Window window;
};

}  // namespace inlay::detail::onnx
