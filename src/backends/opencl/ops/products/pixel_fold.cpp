#include "src/backends/opencl/ops/products/pixel_fold.hpp"

#include <algorithm>

#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/lowering/operands.hpp"

namespace inlay::detail::opencl {

std::optional<PixelFold> PixelFold::find(const Lowering& lowering, NodeId id) {
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  PixelFold fold;
  fold.conv_ = node.op.as<op::Conv>();
  fold.input_ = node.inputs[op::product_x];
  fold.bytes_ = &graph[fold.input_];
  fold.weights_ = graph[node.inputs[op::product_weights]].shape;
  if (fold.conv_ == nullptr || fold.conv_->groups != 1 || fold.weights_.rank() != 4) return std::nullopt;
  const Convolution conv(graph, node);
  const WindowAxis x = conv.axis(0);
  const WindowAxis y = conv.axis(1);
  fold.fold_x_ = x.stride;
  fold.fold_y_ = y.stride;
  if (x.dilation != 1 || y.dilation != 1 || std::max(x.stride, y.stride) > block_bytes ||
      x.stride * y.stride == 1 || x.stride * y.stride * conv.filter.group_inputs > block_bytes)
    return std::nullopt;

  for (NodeId reader = id; lowering.free_reader(fold.input_) == reader;) {
    reader = lowering.region().index().producer(fold.input_);
    if (!lowering.is_free(reader)) break;
    const Node& before = lowering.node(reader);
    const auto* transpose = before.op.as<op::Transpose>();
    const bool quantizes = before.op.is<op::Quantize>() && graph[before.inputs[0]].type == DataType::f32;
    if (transpose == nullptr ? !quantizes : transpose->permutation.size() != fold.axes_.size()) break;
    for (std::int64_t& axis : fold.axes_) axis = transpose != nullptr ? transpose->permutation[axis] : axis;
    fold.nodes_.insert(fold.nodes_.begin(), reader);
    fold.input_ = before.inputs[0];
  }
  return fold;
}

Shape PixelFold::filter_shape() const {
  const op::FilterView view = op::FilterView::of(weights_, conv_->layout);
  return {view.outputs, divide_up(view.kernel[0], fold_y_), divide_up(view.kernel[1], fold_x_), block_bytes};
}

std::vector<std::uint8_t> PixelFold::filter(const std::uint8_t* weights, int zero_point) const {
  const op::FilterView view = op::FilterView::of(weights_, conv_->layout);
  const Shape shape = filter_shape();
  std::vector<std::uint8_t> folded(static_cast<std::size_t>(shape.count()),
                                   static_cast<std::uint8_t>(zero_point));
  for (std::int64_t output = 0; output < view.outputs; ++output) {
    for (std::int64_t tap = 0; tap < view.taps; ++tap) {
      const std::int64_t y = tap / view.kernel[1];
      const std::int64_t x = tap % view.kernel[1];
      const std::int64_t block = (output * shape[1] + y / fold_y_) * shape[2] + x / fold_x_;
      const std::int64_t first =
          block * block_bytes + (y % fold_y_ * fold_x_ + x % fold_x_) * view.group_inputs;
      for (std::int64_t i = 0; i < view.group_inputs; ++i)
        folded[first + i] =
            weights[output * view.output_stride + tap * view.tap_stride + i * view.input_stride];
    }
  }
  return folded;
}

Status PixelFold::add(LaunchStep& step, Argument& x, Operand& a) const {
  Shape image;
  cl_int4 strides{};
  for (int axis = 0; axis < 4; ++axis) {
    image.push_back(x.shape[axes_[axis]]);
    strides.s[3 - axis] = narrow(x.strides[axes_[axis]]);
  }
  const WindowGeometry geometry = conv_->geometry(image, weights_);
  const Shape filter = filter_shape();
  const Shape shape{image[0], geometry.height.output + filter[1] - 1, geometry.width.output + filter[2] - 1,
                    block_bytes};
  if (shape.count() > INT32_MAX - (1 << 20))
    return fail(ErrorCode::limit_exceeded,
                "the padded input is beyond the 32-bit indices of the OpenCL kernels");

  Source source("types.cl");
  source.file("rounding.cl").file("fold_pixels.cl").define("X_T", type_name(a.type));
  source.define("QUANTIZES", is_float(a.type)).define("FLIP", text("FLIP_", type_name(bytes_->type)));
  source.define("CHANNELS", image[3]).define("FOLD_X", fold_x_).define("FOLD_Y", fold_y_);
  INLAY_ASSIGN(const Program program, step.context().program(source));
  const Operand folded{step.scratch(shape.count()), bytes_->type, shape.count()};
  const std::int64_t items = shape.count() / block_bytes;
  step.add(program, "fold_pixels")
      .args(a.slot, folded.slot, items, divisor(shape[2]), divisor(shape[1]), pair(image[2], image[1]))
      .args(pair(geometry.width.before, geometry.height.before), strides)
      .args(bytes_->quantization->scales[0], bytes_->quantization->zero_points[0])
      .over(items);
  x = {folded.type, shape, dense_strides(shape)};
  a = folded;
  return {};
}

}  // namespace inlay::detail::opencl
