#include <algorithm>

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>

#include "src/tflite/custom_options.hpp"
#include "src/tflite/rules/window.hpp"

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
  Result<Window> window() const {
    return make_window(static_cast<schema::Padding>(std::clamp(padding, 0, 3) - 1), {stride_h, stride_w});
  }
};

Status transposed_convolution(Lowering& node) {
  op::ConvTranspose conv;
  INLAY_ASSIGN(conv.window, WindowOptions::of(node).window());
  return node.give(conv, {node.input(0), node.input(1), node.input(2)});
}

/// A position is a cell of the window, counted row by row, plus a tenth so that truncation cannot lose it.
Status max_pool_with_positions(Lowering& node) {
  const Term x = node.input(0);
  INLAY_TRY(expect_rank(x, 4, "input"));
  const WindowOptions options = WindowOptions::of(node);
  op::Pool pool{.kernel = {options.filter_h, options.filter_w}};
  INLAY_ASSIGN(pool.window, options.window());
  const std::vector<Term> pooled = emit_many(pool, {x}, 2);
  const auto window_starts = [&](int axis) {
    const Term count = pooled[0].size(axis);
    const std::int64_t stride = pool.window.strides[axis - 1];
    const Term before = greater((count - 1) * stride + pool.kernel[axis - 1] - x.size(axis), 0) / 2;
    return (count.iota() * stride - before).unsqueeze(axis_range(1, 4 - axis));
  };
  const Term row = pooled[1] / x.size(2);
  const Term column = pooled[1] - row * x.size(2);
  const Term cell = (row - window_starts(1)) * options.filter_w + (column - window_starts(2));
  const Activation activation = node.activation(static_cast<schema::FusedActivation>(options.activation));
  return node.give(std::vector<Binding>{{pooled[0].apply(activation)}, {cell.cast(DataType::f32) + 0.1}});
}

Status max_unpool(Lowering& node) {
  const Term x = node.input(0);
  INLAY_TRY(expect_rank(x, 4, "input"));
  INLAY_TRY(expect_rank(node.input(1), 4, "positions"));
  const WindowOptions options = WindowOptions::of(node);
  const std::int64_t height = options.filter_h;
  const std::int64_t width = options.filter_w;
  if (height < 1 || width < 1) return invalid("its window is empty");
  if (options.stride_h != height || options.stride_w != width)
    return unsupported("with strides unlike its window");
  // [batch, row, row in the window, column, column in the window, channel]
  const Term cells = x.integers({height * width}).iota().cast(DataType::f32).reshape({height, 1, width, 1});
  const Term hit =
      equal(node.input(1).cast(DataType::f32).apply(UnaryFunction::floor).unsqueeze({2, 4}), cells);
  const Term spread = where(hit, x.unsqueeze({2, 4}), 0);
  return node.give(spread.reshape({x.size(0), x.size(1) * height, x.size(2) * width, x.size(3)}));
}

// The operators of the attention face mesh. Their first versions mean something else.
Status expect_second_version(const Lowering& node) {
  return node.op().version == 2 ? Status() : unsupported("only version 2 is known");
}

/// Points [..., 2] as (x, y) under the first two rows of a 4 x 4 matrix.
Term transformed(const Term& points, const Term& matrix) {
  const Term rows = matrix.reshape({4, 4}).slice(0, 0, 2);
  return matmul(points, rows.slice(1, 0, 2), true) + rows.slice(1, 3, 4).flatten();
}

Status transform_landmarks(Lowering& node) {
  INLAY_TRY(expect_second_version(node));
  const Term landmarks = node.input(0);
  INLAY_TRY(expect_rank(landmarks, 3, "landmarks"));
  return node.give(
      concat({transformed(landmarks.slice(2, 0, 2), node.input(1)), landmarks.slice(2, 2, far_end)}, 2));
}

/// Samples an image at the transformed centres of the output's pixels. Outside it gives zero.
Status transform_image(Lowering& node) {
  INLAY_TRY(expect_second_version(node));
  INLAY_ASSIGN(const CustomOptions options, CustomOptions::read(node.op().custom_options));
  const Term image = node.input(0);
  INLAY_TRY(expect_rank(image, 4, "image"));
  const std::int64_t height = options.integer("output_height", node.declared_shape()[1]);
  const std::int64_t width = options.integer("output_width", node.declared_shape()[2]);
  const auto centres = [&](std::int64_t count, const Axes& new_axes) {
    return (image.integers({count}).iota().cast(DataType::f32) + 0.5)
        .unsqueeze(new_axes)
        .expand({height, width, 1});
  };
  const Term points =
      transformed(concat({centres(width, {0, 2}), centres(height, {1, 2})}, 2), node.input(1)) - 0.5;
  const Term last = (image.list({image.size(2), image.size(1)}) - 1).cast(DataType::f32);
  const Term inside = lesser(greater(points, 0), last);
  const Term low = inside.apply(UnaryFunction::floor);
  const Term high = lesser(low + 1, last);
  const Term pixels = image.squeeze({0}).reshape({-1, image.size(3)});
  const auto pixel = [&](const Term& for_x, const Term& for_y) {
    const Term index =
        for_y.slice(2, 1, 2).cast(DataType::i64) * image.size(2) + for_x.slice(2, 0, 1).cast(DataType::i64);
    return pixels.gather(index.squeeze({2}));
  };
  const auto blend = [&](const Term& a, const Term& b, int axis) {
    return a + (b - a) * (inside - low).slice(2, axis, axis + 1);
  };
  const Term sampled =
      blend(blend(pixel(low, low), pixel(high, low), 0), blend(pixel(low, high), pixel(high, high), 0), 1);
  const Term distance_outside = (points - inside).apply(UnaryFunction::abs).largest(2);
  return node.give(where(distance_outside > 0, 0, sampled).unsqueeze({0}));
}

/// The matrix that maps an output image onto the bounding box of some landmarks, turned so that the line
/// between two of them lies at a given angle.
Status landmarks_to_matrix(Lowering& node) {
  INLAY_TRY(expect_second_version(node));
  INLAY_ASSIGN(const CustomOptions options, CustomOptions::read(node.op().custom_options));
  const Axes subset = options.integers("subset_idxs");
  if (subset.empty()) return invalid("its subset of landmarks is empty");
  const auto option = [&](const char* key) { return static_cast<float>(options.number(key)); };
  const Term points = node.input(0).reshape({-1, 3}).slice(1, 0, 2) * options.number("multiplier", 1);
  const auto point = [&](const char* key) { return points.gather(points.integers({options.integer(key)})); };
  const Term line = point("right_rotation_idx") - point("left_rotation_idx");
  const Term angle = option("target_rotation_radians") -
                     combine(BinaryFunction::atan2, line.slice(1, 1, 2), line.slice(1, 0, 1));
  const Term rotation = angle.apply(UnaryFunction::cos) * points.floats({1, 0, 0, 1}, {2, 2}) +
                        angle.apply(UnaryFunction::sin) * points.floats({0, -1, 1, 0}, {2, 2});

  const Term upright = matmul(points.gather(points.integers(subset)), rotation, true);
  const Term low = upright.smallest(0);
  const Term high = upright.largest(0);
  const Term extent = (high - low) * points.floats({option("scale_x"), option("scale_y")}, {2});
  const Term pixel_size = extent / points.floats({option("output_width"), option("output_height")}, {2});
  const Term origin = matmul((low + high - extent) * 0.5, rotation).reshape({2, 1});
  const Term upper_rows = concat({(rotation.transpose({1, 0}) * pixel_size).pad({0, 0, 0, 1}), origin}, 1);
  return node.give(concat({upper_rows, points.floats({0, 0, 1, 0, 0, 0, 0, 1}, {2, 4})}, 0).unsqueeze({0}));
}

constexpr OperatorRule rules[] = {
    {"Convolution2DTransposeBias", 3, transposed_convolution},
    {"Landmarks2TransformMatrix", 1, landmarks_to_matrix, {}, "Version 2."},
    {"MaxPoolingWithArgmax2D", 1, max_pool_with_positions},
    {"MaxUnpooling2D", 2, max_unpool, {}, "Strides equal to the window."},
    {"TransformLandmarks", 2, transform_landmarks, {}, "Version 2."},
    {"TransformTensorBilinear", 2, transform_image, {}, "Version 2."},
};

}  // namespace

std::span<const OperatorRule> mediapipe_rules() { return rules; }

}  // namespace inlay::detail::tflite
