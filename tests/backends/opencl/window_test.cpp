// Pooling, resizing and depthwise convolution.

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TEST_CASE("pooling with padding, dilation and overhang") {
  op::Pool pool{.function = GENERATE(op::PoolFunction::max, op::PoolFunction::average), .kernel = {3, 2}};
  pool.window = {.strides = {2, 3}, .dilations = {1, 2}, .pads_before = {1, 1}, .pads_after = {0, 1}};
  pool.ceil_mode = GENERATE(false, true);
  pool.count_padding = GENERATE(false, true);
  Case c;
  c.expose(c.add(pool, {c.random_input({2, 9, 11, 8}, f32, -2, -1)}));
  c.check("opencl");
}

TEST_CASE("pooling in three dimensions with positions, and of quantised values") {
  Case c;
  for (const ValueId output :
       c.add_many(op::Pool{.kernel = {2, 4, 4}}, {c.random_input({2, 3, 5, 6, 3})}, 2)) {
    c.expose(output);
  }
  const ValueId bytes = c.fed_input(random_tensor(u8, {1, 20, 12}, 1, 0, 255), quantized(0.1F, 100));
  c.expose(c.add(op::Pool{op::PoolFunction::average, {3}, {.padding = Padding::same_upper}}, {bytes},
                 {u8, quantized(0.07F, 120)}));
  c.check("opencl");
}

TEST_CASE("resizing one, two and three axes") {
  using enum op::Interpolation;
  const op::Resize resize{.interpolation = GENERATE(nearest, linear, cubic)};
  const std::vector<std::int64_t> sizes =
      GENERATE(std::vector<std::int64_t>{2, 11, 4, 8}, std::vector<std::int64_t>{2, 5, 9, 8},
               std::vector<std::int64_t>{3, 7, 3, 8}, std::vector<std::int64_t>{2, 9, 6, 5},
               std::vector<std::int64_t>{2, 5, 6, 8});
  Case c;
  c.expose(c.add(resize, {c.random_input({2, 5, 6, 8}), no_value, c.integers(sizes)}));
  c.check("opencl");
}

TEST_CASE("a crop past the image extrapolates") {
  const op::Resize resize{.interpolation = op::Interpolation::linear,
                          .coordinates = op::Coordinates::tf_crop_and_resize,
                          .axes = {2, 1},
                          .extrapolation = 7};
  Case c;
  const ValueId region = c.constant(AnyView(tensor_of(f32, {4}, {-0.3, 0.2, 0.9, 1.4})));
  c.expose(c.add(resize, {c.random_input({1, 5, 6, 4}), no_value, c.integers({7, 8}), region}));
  c.check("opencl");
}

TEST_CASE("depthwise convolution by points and by tiles", "[no-oclgrind]") {
  const std::int64_t stride = GENERATE(1, 2);
  // The larger image fills any device.
  const auto [image, algorithm] =
      GENERATE(std::pair(Shape{1, 7, 5, 8}, "1x1x4"), std::pair(Shape{3, 123, 121, 64}, "depthwise 2x"));
  const std::int64_t channels = image.back();
  const op::Conv conv{.window = {.strides = {stride, stride}, .padding = Padding::same_upper},
                      .groups = channels,
                      .layout = op::FilterLayout::ihwo,
                      .activation = Activation::clamp(0, 1)};
  Case c;
  c.expose(c.add(
      conv, {c.random_input(image), c.random_constant({1, 3, 3, channels}), c.random_constant({channels})}));
  c.check("opencl", {.algorithm = algorithm});
}

TEST_CASE("depthwise convolution with a multiplier, dilation and the whole epilogue") {
  const op::Conv conv{.window = {.dilations = {2, 1}, .pads_before = {1, 2}, .pads_after = {1, 0}},
                      .groups = 3,
                      .layout = op::FilterLayout::oihw,
                      .activation = {UnaryFunction::silu}};
  Case c;
  c.expose(c.add(conv, {c.random_input({2, 21, 23, 3}), c.random_constant({6, 1, 2, 3}),
                        c.random_constant({6}), c.random_input({2, 21, 23, 6}), c.random_constant({6})}));
  c.check("opencl", {.algorithm = "depthwise"});
}

TEST_CASE("depthwise convolution with a large filter, and over padding alone") {
  const op::Conv conv{.window = {.pads_before = {3, 3}, .pads_after = {3, 3}}, .groups = 8};
  Case c;
  const ValueId filter = c.random_constant({8, 5, 5, 1});
  const ValueId bias = c.random_constant({8});
  for (const std::int64_t height : {41, 0})
    c.expose(c.add(conv, {c.random_input({1, height, 37, 8}), filter, bias}));
  c.check("opencl", {.algorithm = "depthwise"});
}

TEST_CASE("depthwise convolution with a tall filter on a small image goes by lines", "[no-rusticl]") {
  const op::Conv conv{.window = {.strides = {2, 1}, .dilations = {1, 2}, .padding = Padding::same_upper},
                      .groups = 12,
                      .activation = Activation::relu()};
  Case c;
  c.expose(c.add(conv, {c.random_input({2, 9, 5, 12}), c.random_constant({12, 7, 3, 1}),
                        c.random_constant({12}), c.random_input({2, 5, 5, 12})}));
  c.check("opencl", {.algorithm = "by lines"});
}

TEST_CASE("depthwise convolution along one axis") {
  Case c;
  c.expose(c.add(op::Conv{.window = {.pads_before = {4}}, .groups = 12},
                 {c.random_input({2, 401, 12}), c.random_constant({12, 5, 1}), c.random_constant({12})}));
  c.check("opencl", {.algorithm = "depthwise"});
}

}  // namespace
}  // namespace inlay::test
