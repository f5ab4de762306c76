#pragma once

#include <inlay/ops/products.hpp>

#include "kernels/cpu/conv/conv.hpp"
#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// A Conv or ConvTranspose node in the kernels' terms, in its simplest form: a transposed convolution without
// strides is an ordinary one with its taps reversed, and an image one pixel wide is laid on its side.
class ConvProblem {
 public:
  // `filter` is static; `x` is whatever is known of every input that will come.
  ConvProblem(const Node& node, const Shape& x, const Shape& filter);

  const FilterShape& shape() const { return shape_; }
  bool has_depth() const { return filter_.rank() == 5 && !on_its_side_; }
  bool has_same_axes(const ConvProblem& other) const { return on_its_side_ == other.on_its_side_; }
  // Whether it has a height and a width, which are the tensor's.
  bool is_upright() const { return filter_.rank() == 4 && !on_its_side_; }
  bool is_depthwise() const;
  bool is_pointwise() const;

  template <class Element>
  FilterElements<Element> weights(const Element* elements) const {
    return {reversed_ ? elements + (view_.taps - 1) * view_.tap_stride : elements, view_.output_stride,
            reversed_ ? -view_.tap_stride : view_.tap_stride, view_.input_stride};
  }
  // How weights() reads them, for the name of a pack.
  std::string weights_layout() const;
  // For a static shape. Fails if the padding makes the image too large to address.
  Result<ConvSizes> sizes(const Shape& x) const;
  // What to choose a method for: the real sizes where they are known.
  const ConvSizes& typical_sizes() const { return typical_; }

 private:
  using Axes = std::array<WindowAxis, spatial_axes>;

  Axes axes_of(const Shape& x) const;

  const op::Conv* conv_;
  const op::ConvTranspose* transposed_;
  Shape filter_;
  op::FilterView view_;
  bool on_its_side_ = false;
  bool reversed_ = false;
  FilterShape shape_;
  ConvSizes typical_;
};

}  // namespace inlay::detail::cpu
