#include <algorithm>

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>

#include "src/formats/tflite/file/custom_options.hpp"
#include "src/formats/tflite/rules/window.hpp"

namespace inlay::detail::tflite {
namespace {

/// The options of the window operators are a C struct of int32, which ends after the strides for a
/// convolution.
struct WindowOptions {
  std::int32_t padding = 0;
  std::int32_t stride_w = 0;
  std::int32_t stride_h = 0;
  std::int32_t filter_w = 0;
  std::int32_t filter_h = 0;
  std::int32_t activation = 0;

  static WindowOptions of(const Lowering& node) {
    WindowOptions options;
    const Bytes stored = node.op().custom_options;
    std::copy_n(stored.begin(), std::min(stored.size(), sizeof options),
                reinterpret_cast<std::byte*>(&options));
    return options;
  }
  /// The struct counts padding modes from 1.
  Window window() const {
    return make_window(static_cast<schema::Padding>(std::clamp(padding, 0, 3) - 1), {stride_h, stride_w});
  }
};

void transposed_convolution(Lowering& node) {
  op::ConvTranspose conv;
  conv.window = WindowOptions::of(node).window();
  node.give(conv, {node.input(0), node.input(1), node.input(2)});
}

/// A position is a cell of the window, counted row by row, plus a tenth so that truncation cannot lose it.
void max_pool_with_argmax(Lowering& node) {
  const Term x = node.input(0);
  x.expect_rank(4, "its input");
  const WindowOptions options = WindowOptions::of(node);
  op::Pool pool{.kernel = {options.filter_h, options.filter_w}};
  pool.window = options.window();
  const std::vector<Term> pooled = emit_many(pool, {x}, 2);
  const auto window_starts = [&](int axis) {
    const Term count = dim(pooled[0], axis);
    const std::int64_t stride = pool.window.strides[axis - 1];
    const Term before = maximum((count - 1) * stride + pool.kernel[axis - 1] - dim(x, axis), 0) / 2;
    return unsqueeze(range(count) * stride - before, axis_range(1, 4 - axis));
  };
  const Term row = pooled[1] / dim(x, 2);
  const Term column = pooled[1] - row * dim(x, 2);
  const Term cell = (row - window_starts(1)) * options.filter_w + (column - window_starts(2));
  const Activation activation = node.activation(static_cast<schema::FusedActivation>(options.activation));
  node.give(std::vector<Binding>{{activated(pooled[0], activation)}, {cast(cell, DataType::f32) + 0.1}});
}

void max_unpool(Lowering& node) {
  const Term x = node.input(0);
  x.expect_rank(4, "its input");
  node.input(1).expect_rank(4, "its positions");
  const WindowOptions options = WindowOptions::of(node);
  const std::int64_t height = options.filter_h;
  const std::int64_t width = options.filter_w;
  if (height < 1 || width < 1) malformed("its window is empty");
  if (options.stride_h != height || options.stride_w != width) unsupported("with strides unlike its window");
  // [batch, row, row in the window, column, column in the window, channel]
  const Term cells = reshape(cast(range(x.list({height * width})), DataType::f32), {height, 1, width, 1});
  const Term hit =
      equal(unsqueeze(unary(UnaryFunction::floor, cast(plain(node.input(1)), DataType::f32)), {2, 4}), cells);
  const Term spread = where(hit, unsqueeze(x, {2, 4}), 0);
  node.give(reshape(spread, {dim(x, 0), dim(x, 1) * height, dim(x, 2) * width, dim(x, 3)}));
}

// The operators of the attention face mesh. Their first versions mean something else.
void expect_second_version(const Lowering& node) {
  if (node.op().version != 2) unsupported("only version 2 is known");
}

/// Points [..., 2] as (x, y) under the first two rows of a 4 x 4 matrix.
Term transformed(const Term& points, const Term& matrix) {
  const Term rows = slice(reshape(matrix, {4, 4}), 0, 0, 2);
  return matmul(points, slice(rows, 1, 0, 2), true) + as_list(slice(rows, 1, 3, 4));
}

void transform_landmarks(Lowering& node) {
  expect_second_version(node);
  const Term landmarks = node.input(0);
  landmarks.expect_rank(3, "its landmarks");
  node.give(
      concat({transformed(slice(landmarks, 2, 0, 2), node.input(1)), slice(landmarks, 2, 2, to_end)}, 2));
}

/// Samples an image at the transformed centres of the output's pixels. Outside it gives zero.
void transform_image(Lowering& node) {
  expect_second_version(node);
  const CustomOptions options = CustomOptions::read(node.op().custom_options);
  const Term image = node.input(0);
  image.expect_rank(4, "its image");
  const std::int64_t height = options.integer("output_height", node.declared_shape()[1]);
  const std::int64_t width = options.integer("output_width", node.declared_shape()[2]);
  const auto centres = [&](std::int64_t count, const Integers& new_axes) {
    return expand(unsqueeze(cast(range(image.list({count})), DataType::f32) + 0.5, new_axes),
                  {height, width, 1});
  };
  const Term points =
      transformed(concat({centres(width, {0, 2}), centres(height, {1, 2})}, 2), node.input(1)) - 0.5;
  const Term last = cast(join(image, {dim(image, 2), dim(image, 1)}) - 1, DataType::f32);
  const Term inside = minimum(maximum(points, 0), last);
  const Term low = unary(UnaryFunction::floor, inside);
  const Term high = minimum(low + 1, last);
  const Term pixels = reshape(squeeze(image, {0}), {-1, dim(image, 3)});
  const auto pixel = [&](const Term& for_x, const Term& for_y) {
    const Term index = cast(slice(for_y, 2, 1, 2), DataType::i64) * dim(image, 2) +
                       cast(slice(for_x, 2, 0, 1), DataType::i64);
    return gather(pixels, squeeze(index, {2}));
  };
  const auto blend = [&](const Term& a, const Term& b, int axis) {
    return a + (b - a) * slice(inside - low, 2, axis, axis + 1);
  };
  const Term sampled =
      blend(blend(pixel(low, low), pixel(high, low), 0), blend(pixel(low, high), pixel(high, high), 0), 1);
  const Term distance_outside = largest_along(unary(UnaryFunction::abs, points - inside), 2);
  node.give(unsqueeze(where(less(0, distance_outside), 0, sampled), {0}));
}

/// The matrix that maps an output image onto the bounding box of some landmarks, turned so that the line
/// between two of them lies at a given angle.
void landmarks_to_matrix(Lowering& node) {
  expect_second_version(node);
  const CustomOptions options = CustomOptions::read(node.op().custom_options);
  const Integers subset = options.integers("subset_idxs");
  if (subset.empty()) malformed("its subset of landmarks is empty");
  const auto option = [&](const char* key) { return static_cast<float>(options.number(key)); };
  const Term points = slice(reshape(node.input(0), {-1, 3}), 1, 0, 2) * options.number("multiplier", 1);
  const auto point = [&](const char* key) { return gather(points, points.list({options.integer(key)})); };
  const Term line = point("right_rotation_idx") - point("left_rotation_idx");
  const Term angle = option("target_rotation_radians") -
                     binary(BinaryFunction::atan2, slice(line, 1, 1, 2), slice(line, 1, 0, 1));
  const Term rotation = unary(UnaryFunction::cos, angle) * points.floats({1, 0, 0, 1}, {2, 2}) +
                        unary(UnaryFunction::sin, angle) * points.floats({0, -1, 1, 0}, {2, 2});

  const Term upright = matmul(gather(points, points.list(subset)), rotation, true);
  const Term low = smallest_along(upright, 0);
  const Term high = largest_along(upright, 0);
  const Term extent = (high - low) * points.floats({option("scale_x"), option("scale_y")}, {2});
  const Term pixel_size = extent / points.floats({option("output_width"), option("output_height")}, {2});
  const Term origin = reshape(matmul((low + high - extent) * 0.5, rotation), {2, 1});
  const Term upper_rows = concat({pad_axis(transpose(rotation, {1, 0}) * pixel_size, 1, 0, 1), origin}, 1);
  node.give(unsqueeze(concat({upper_rows, points.floats({0, 0, 1, 0, 0, 0, 0, 1}, {2, 4})}, 0), {0}));
}

constexpr OperatorRule rules[] = {
    {"Convolution2DTransposeBias", transposed_convolution},
    {"Landmarks2TransformMatrix", landmarks_to_matrix, {}, "Version 2."},
    {"MaxPoolingWithArgmax2D", max_pool_with_argmax},
    {"MaxUnpooling2D", max_unpool, {}, "Strides equal to the window."},
    {"TransformLandmarks", transform_landmarks, {}, "Version 2."},
    {"TransformTensorBilinear", transform_image, {}, "Version 2."},
};

}  // namespace

std::span<const OperatorRule> mediapipe_rules() { return rules; }

}  // namespace inlay::detail::tflite
