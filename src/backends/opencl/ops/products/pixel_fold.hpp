#pragma once

#include <optional>
#include <vector>

#include "src/backends/opencl/ops/products/convolution.hpp"

namespace inlay::detail::opencl {

/// A strided convolution of a few channels of bytes, as a first layer is, seen as one without strides over
/// blocks of pixels (space to depth). A GEMM gathers such a block of 16 bytes at the cost of one pixel. The
/// copy that makes them also does the quantising and transposing before the layer, if nothing else reads
/// their results.
class PixelFold {
 public:
  /// Null if the product at `id`, which has bytes and constant weights, is not of that kind.
  static std::optional<PixelFold> find(const Lowering& lowering, NodeId id);

  /// The nodes before the convolution that the copy stands for, in order, and what it reads.
  const std::vector<NodeId>& nodes() const { return nodes_; }
  ValueId input() const { return input_; }

  std::string name() const { return text("folded ", fold_y_, "x", fold_x_); }
  /// The new filter, in OHWI order.
  Shape filter_shape() const;
  std::vector<std::uint8_t> filter(const std::uint8_t* weights, int zero_point) const;

  /// Adds the copy of the step's first input. Leaves `x` and `a` describing its result.
  Status add(LaunchStep& step, Argument& x, Operand& a) const;

 private:
  static constexpr std::int64_t block_bytes = 16;

  const op::Conv* conv_ = nullptr;
  const Value* bytes_ = nullptr;  ///< The convolution's input.
  Shape weights_;
  std::int64_t fold_x_ = 1, fold_y_ = 1;
  std::vector<NodeId> nodes_;
  ValueId input_ = no_value;
  std::vector<std::int64_t> axes_{0, 1, 2, 3};  ///< Where the input has each of NHWC.
};

}  // namespace inlay::detail::opencl
