#include <cmath>
#include <limits>
#include <random>

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr Activation relu6 = Activation::clamp(0, 6);
constexpr Activation silu{UnaryFunction::silu};

struct Layer {
  std::int64_t outputs = 1;
  Sizes kernel = {1, 1};
  Window window;
  std::int64_t groups = 1;
  Activation activation;
  bool residual = false;
  bool slopes = false;
  bool transposed = false;
  bool constant = true;
  op::FilterLayout layout = op::FilterLayout::oihw;
};

Window same(const Sizes& strides = {}, const Sizes& dilations = {}) {
  return {.strides = strides, .dilations = dilations, .padding = Padding::same_upper};
}

Shape filter_shape(const Layer& layer, std::int64_t group_inputs) {
  const op::FilterLayout layout = layer.transposed ? op::FilterLayout::ohwi : layer.layout;
  Shape shape{layout == op::FilterLayout::ihwo ? group_inputs : layer.outputs};
  if (layout == op::FilterLayout::oihw) shape.push_back(group_inputs);
  for (const std::int64_t taps : layer.kernel) shape.push_back(taps);
  if (layout != op::FilterLayout::oihw)
    shape.push_back(layout == op::FilterLayout::ihwo ? layer.outputs : group_inputs);
  return shape;
}

// `image` is the shape that x will have.
ValueId add_layer(Case& c, ValueId x, Shape& image, const Layer& layer) {
  const Shape filter = filter_shape(layer, image.back() / layer.groups);
  const auto parameter = [&](const Shape& shape, double limit) {
    return layer.constant ? c.random_constant(shape, -limit, limit)
                          : c.random_input(shape, DataType::f32, -limit, limit);
  };
  const op::Conv conv{layer.window, layer.groups, layer.layout, layer.activation};
  const op::ConvTranspose transposed{
      .window = layer.window, .groups = layer.groups, .activation = layer.activation};
  const WindowGeometry geometry =
      layer.transposed ? transposed.geometry(image, filter) : conv.geometry(image, filter);
  const std::int64_t sides[] = {geometry.width.output, geometry.height.output, geometry.depth.output};
  for (int axis = 1; axis + 1 < image.rank(); ++axis) image[axis] = sides[image.rank() - 2 - axis];
  image[image.rank() - 1] = layer.outputs;

  const double limit =
      3 / std::sqrt(static_cast<double>(filter.count()) / static_cast<double>(layer.outputs));
  return c.add(layer.transposed ? Op(transposed) : Op(conv),
               {x, parameter(filter, limit), parameter({layer.outputs}, 1),
                layer.residual ? c.random_input(image) : no_value,
                layer.slopes ? parameter({layer.outputs}, 1) : no_value});
}

void check(Shape image, const std::vector<Layer>& layers, const std::string& algorithm,
           bool hide_sizes = false) {
  CAPTURE(to_string(image), layers.front().outputs, layers.front().kernel);
  Case c;
  ValueId value = c.fed_input(random_tensor(DataType::f32, image, 7), nullptr, hide_sizes);
  for (const Layer& layer : layers) value = add_layer(c, value, image, layer);
  c.expose(value);
  check_on_every_machine(c, {.algorithm = algorithm});
}

TEST_CASE("direct convolution") {
  check({1, 23, 19, 3}, {{.outputs = 37, .kernel = {7, 7}, .window = same({2, 2}), .activation = relu6}},
        "implicit");
  check({2, 9, 8, 130}, {{.outputs = 70, .kernel = {3, 3}, .window = same({2, 2}), .residual = true}},
        "implicit");
  check({1, 5, 5, 531}, {{.outputs = 21, .kernel = {2, 2}, .activation = silu, .slopes = true}}, "implicit");
  check({1, 20, 20, 24}, {{.outputs = 48, .kernel = {3, 3}, .window = same(), .groups = 3}}, "implicit");
  check({2, 4, 5, 6, 5}, {{.outputs = 17, .kernel = {3, 2, 3}, .window = same({1, 2, 1})}}, "implicit");
  check({1, 30, 30, 16}, {{.outputs = 16, .activation = {UnaryFunction::leaky_relu, 0.1F}}}, "implicit",
        true);
}

TEST_CASE("filters with few outputs fold adjacent pixels, or take dot products") {
  check({1, 1001, 1}, {{.outputs = 1, .kernel = {32}, .window = {.strides = {2}}}}, "folded");
  check({2, 9, 45, 3}, {{.outputs = 2, .kernel = {3, 9}, .window = same(), .residual = true, .slopes = true}},
        "folded");
  check({1, 4, 3, 1}, {{.outputs = 1, .kernel = {5, 5}, .window = same(), .activation = silu}}, "folded");
  check({1, 21, 23, 33}, {{.outputs = 1, .kernel = {3, 3}, .window = same(), .activation = silu}},
        "dot products");
  check({2, 5, 5, 70}, {{.outputs = 2, .activation = relu6, .residual = true, .slopes = true}},
        "dot products");
}

TEST_CASE("Winograd convolution") {
  const Layer square{
      .outputs = 45, .kernel = {3, 3}, .window = same(), .activation = relu6, .residual = true};
  check({2, 23, 30, 19}, {square}, "F(4x4,3x3)");
  check({1, 3, 2, 32}, {square}, "F(4x4,3x3)", true);
  check({1, 2, 61, 128}, {{.outputs = 125, .kernel = {3, 3}, .window = same()}}, "F(2x2,3x3)");
  check({1, 25, 27, 28}, {{.outputs = 32, .kernel = {3, 3}, .window = same({}, {2, 3}), .activation = silu}},
        "F(4x4,3x3)");
  check({1, 15, 16, 32}, {{.outputs = 32, .kernel = {5, 5}, .slopes = true}}, "pieces");
  check({1, 141, 64}, {{.outputs = 64, .kernel = {3}, .window = same()}}, "F(4,3)");
  check({1, 99, 1, 48}, {{.outputs = 40, .kernel = {5, 1}}}, "F(4,5)");
  check({1, 12, 11, 64}, {{.outputs = 64, .kernel = {7, 1}, .window = same()}}, "F(4,5), 2 pieces");
  check({2, 7, 50, 16}, {{.outputs = 16, .kernel = {2, 19}, .window = same({2, 1}), .residual = true}},
        "pieces");
  check({1, 131, 35}, {{.outputs = 32, .kernel = {11}, .window = same({}, {3})}}, "F(4,5), 3 pieces");
}

// Plants bad values in an image, each in turn, and checks every output pixel by itself.
void check_bad_values(const Shape& shape, const std::vector<Layer>& layers, const std::string& algorithm) {
  using Limits = std::numeric_limits<float>;
  if (!algorithm.empty()) check(shape, layers, algorithm);
  for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), 1e30F, 1e5F}) {
    CAPTURE(to_string(shape), layers.front().kernel, bad);
    AnyTensor x = random_tensor(DataType::f32, shape, 7);
    const std::int64_t count = shape.count();
    for (const std::int64_t place : {std::int64_t{0}, count * 3 / 10, count * 5 / 8 + 1, count - 1})
      x.as<float>()[place] = bad;
    Case c;
    Shape image = shape;
    ValueId value = c.fed_input(x);
    for (const Layer& layer : layers) value = add_layer(c, value, image, layer);
    c.expose(value);
    check_each_element(c, 1e-5, 1e-5, true);
  }
}

TEST_CASE("Winograd keeps a bad value to the outputs that read it") {
  const Layer square{.outputs = 45, .kernel = {3, 3}, .window = same(), .residual = true, .slopes = true};
  check_bad_values({2, 23, 30, 19}, {square}, "F(4x4,3x3)");
  check_bad_values({1, 2, 61, 128}, {{.outputs = 125, .kernel = {3, 3}, .window = same()}}, "F(2x2,3x3)");
  check_bad_values({1, 25, 27, 28},
                   {{.outputs = 32, .kernel = {3, 3}, .window = same({}, {2, 3}), .activation = silu}},
                   "F(4x4,3x3)");
  check_bad_values({1, 15, 16, 32}, {{.outputs = 32, .kernel = {5, 5}, .activation = Activation::relu()}},
                   "pieces");
  check_bad_values({1, 141, 64}, {{.outputs = 64, .kernel = {3}, .window = same()}}, "F(4,3)");
  check_bad_values({1, 12, 11, 64}, {{.outputs = 64, .kernel = {7, 1}, .window = same()}},
                   "F(4,5), 2 pieces");
  check_bad_values({2, 7, 50, 16}, {{.outputs = 16, .kernel = {2, 19}, .window = same({2, 1})}}, "pieces");
  check_bad_values({1, 131, 35}, {{.outputs = 32, .kernel = {11}, .window = same({}, {3})}},
                   "F(4,5), 3 pieces");
  check_bad_values({1, 16, 16, 48}, {{.outputs = 48, .kernel = {2, 2}}}, "");
  check_bad_values({1, 99, 48}, {{.outputs = 48, .kernel = {4}}}, "");
}

TEST_CASE("Winograd transforms the filter of a small image as it uses it") {
  if (detail::cpu::best_isa() < detail::cpu::Isa::avx512) SKIP("this processor has no AVX-512");
  // It is chosen for one image, so a batch of an open size gives it more tiles.
  const std::pair<Shape, Layer> cases[] = {
      {{1, 7, 7, 256},
       {.outputs = 77, .kernel = {3, 3}, .window = same(), .activation = silu, .residual = true}},
      {{3, 4, 12, 256}, {.outputs = 96, .kernel = {3, 3}, .window = same(), .slopes = true}},
      {{17, 10, 9, 192}, {.outputs = 64, .kernel = {3, 3}}}};
  for (auto [image, layer] : cases) {
    CAPTURE(to_string(image));
    AnyTensor x = random_tensor(DataType::f32, image, 7);
    x.as<float>()[image.count() - 1] = std::numeric_limits<float>::quiet_NaN();
    Case c;
    c.expose(add_layer(c, image[0] == 1 ? c.fed_input(x) : c.fed_batch(x), image, layer));
    for (const int threads : {1, 8}) {
      c.check("cpu", {.options = detail::text(R"({"cpu": {"threads": )", threads, "}}"),
                      .algorithm = "transformed as used"});
    }
  }
}

TEST_CASE("Winograd is exact beside a bright region, and under taps of zero") {
  const Shape shape{1, 24, 24, 32};
  AnyTensor x = random_tensor(DataType::f32, shape, 3, 0, 1e-3);
  for (std::int64_t i = 0; i < shape.count(); ++i) {
    const std::int64_t column = i / 32 % 24;
    x.as<float>()[i] *= column < 7 ? 0 : column < 13 ? 1e12F : 1;
  }
  AnyTensor filter = random_tensor(DataType::f32, {32, 32, 3, 3}, 4, 0.5, 1);
  for (std::int64_t i = 0; i < filter.shape().count(); ++i) filter.as<float>()[i] *= i % 3 == 1 ? 0 : 1;
  Case c;
  c.expose(c.add(op::Conv{same(), 1, op::FilterLayout::oihw}, {c.fed_input(x), c.constant(filter)}));
  check_on_every_machine(c, {.algorithm = "winograd"});
  check_each_element(c, 1e-4, 0);
}

TEST_CASE("other convolutions keep a bad value to the outputs that read it") {
  check_bad_values({1, 1001, 1}, {{.outputs = 1, .kernel = {32}, .window = {.strides = {2}}}}, "folded");
  check_bad_values({2, 9, 45, 3}, {{.outputs = 2, .kernel = {3, 9}, .window = same(), .residual = true}},
                   "folded");
  check_bad_values({1, 21, 23, 33}, {{.outputs = 1, .kernel = {3, 3}, .window = same()}}, "dot products");
  check_bad_values({1, 9, 9, 15},
                   {{.outputs = 21, .kernel = {3, 3}, .window = same({}, {2, 1}), .groups = 3}}, "");
  check_bad_values({1, 9, 13, 11}, {{.outputs = 22, .kernel = {3, 5}, .window = same(), .groups = 11}},
                   "depthwise");
  check_bad_values(
      {1, 7, 9, 6},
      {{.outputs = 10, .kernel = {3, 2}, .window = {.strides = {2, 3}}, .groups = 2, .transposed = true}},
      "phase");
  check_bad_values(
      {1, 14, 13, 5},
      {{.outputs = 19}, {.outputs = 19, .kernel = {3, 3}, .window = same(), .groups = 19}, {.outputs = 7}},
      "expand + depthwise + project");
}

TEST_CASE("depthwise convolution") {
  for (const std::int64_t taps : {3, 5, 7}) {
    for (const std::int64_t stride : {1, 2}) {
      check({1, 29, 20 + taps, 43},
            {{.outputs = 43,
              .kernel = {taps, taps},
              .window = same({stride, stride}),
              .groups = 43,
              .activation = relu6}},
            "depthwise");
    }
  }
  check({2, 300, 70}, {{.outputs = 140, .kernel = {9}, .window = same(), .groups = 70, .activation = silu}},
        "depthwise");
}

TEST_CASE("a 3 x 3 depthwise convolution at every edge of its tiles") {
  std::mt19937 random(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    const std::int64_t stride = 1 + below(2);
    const std::int64_t channels = 2 + below(round % 3 == 0 ? 90 : 20);
    const Window window{
        .strides = {stride, stride}, .pads_before = {below(4), below(4)}, .pads_after = {below(4), below(4)}};
    const auto side = [&](std::size_t axis, unsigned spread) {
      return std::max<std::int64_t>(3 - window.pads_before[axis] - window.pads_after[axis], 1) +
             below(spread);
    };
    Shape image{1 + below(2), side(0, 12), side(1, round % 2 == 0 ? 5 : 45), channels};
    const bool is_last = below(2) == 0;
    std::vector<Layer> layers{{.outputs = channels * (below(6) == 0 ? 2 : 1),
                               .kernel = {3, 3},
                               .window = window,
                               .groups = channels,
                               .activation = below(2) == 0 ? relu6 : Activation(),
                               .residual = is_last && below(2) == 0,
                               .slopes = below(3) == 0}};
    if (!is_last) layers.push_back({.outputs = 1 + below(20)});
    if (below(3) == 0) {
      layers.insert(layers.begin(), {.outputs = channels});
      image[3] = 5;
    }
    check(image, layers, "");
  }
  // The lanes past the last channel hold the next pixel's.
  check_bad_values({2, 9, 21, 11}, {{.outputs = 11, .kernel = {3, 3}, .window = same(), .groups = 11}},
                   "depthwise");
}

TEST_CASE("a depthwise convolution runs as one step with its neighbours") {
  const auto block = [](std::int64_t wide, std::int64_t stride, Activation activation) {
    return std::vector<Layer>{{.outputs = wide, .activation = activation},
                              {.outputs = wide,
                               .kernel = {3, 3},
                               .window = same({stride, stride}),
                               .groups = wide,
                               .activation = activation},
                              {.outputs = 20, .residual = true}};
  };
  const std::string whole = "expand + depthwise + project";
  check({1, 41, 37, 6}, block(75, 1, relu6), whole);
  check({2, 6, 131, 5}, block(70, 2, silu), whole, true);
  check({1, 7, 7, 24}, block(200, 1, silu), whole);
  check({3, 14, 14, 8}, block(72, 2, relu6), whole);

  std::vector<Layer> stem = block(32, 1, relu6);
  stem[0].kernel = {3, 3};
  stem[0].window = same({2, 2});
  check({1, 33, 47, 3}, stem, whole);
  check({1, 33, 47, 3}, {stem[0], stem[1]}, "expand + depthwise");
  check({1, 33, 47, 32}, {stem[1], stem[2]}, "depthwise + project");

  std::vector<Layer> only_padding = block(8, 1, relu6);
  only_padding[1].window = {.pads_before = {2, 2}, .pads_after = {2, 2}};
  check({1, 0, 5, 4}, only_padding, whole);
}

TEST_CASE("a depthwise convolution pools pairs of rows as it goes") {
  const std::vector<op::Pool> pools = {
      {op::PoolFunction::max, {2, 2}, {.strides = {2, 2}}},
      {op::PoolFunction::max, {2, 3}, {.strides = {2, 1}}, true},
      {op::PoolFunction::average, {2, 2}, same({2, 2})},
      {op::PoolFunction::average, {2, 2}, {.strides = {2, 2}, .pads_after = {1, 1}}, false, true}};
  for (const op::Pool& pool : pools) {
    for (const Shape& input : {Shape{1, 67, 131, 5}, {3, 6, 7, 9}, {1, 2, 300, 64}}) {
      for (const int variant : {0, 1, 2, 3}) {
        const bool expands = variant % 2 == 1;
        // Without a function, the kernel may pool in its registers. Slopes may reverse the order of values.
        const bool has_function = variant < 2;
        CAPTURE(to_string(Op(pool)), to_string(input), expands, has_function);
        Case c;
        Shape image = input;
        ValueId x = c.fed_input(random_tensor(DataType::f32, image, 7), nullptr, input[0] > 1);
        if (expands) x = add_layer(c, x, image, {.outputs = 150});
        const std::int64_t channels = image.back();
        x = add_layer(c, x, image,
                      {.outputs = channels,
                       .kernel = {3, 3},
                       .window = same(),
                       .groups = channels,
                       .activation = has_function ? silu : Activation(),
                       .slopes = !has_function});
        c.expose(c.add(pool, {x}));
        check_on_every_machine(c, {.step_count = 1, .algorithm = "depthwise + pool"});
      }
    }
  }
}

TEST_CASE("a first convolution interleaves a picture's planes as it pads them") {
  const Layer padded{.outputs = 32, .kernel = {3, 3}, .window = same({2, 2})};
  const Layer depthwise{.outputs = 32, .kernel = {3, 3}, .window = same(), .groups = 32};
  for (const auto& layers : {std::vector{padded},
                             {{.outputs = 40, .kernel = {4, 4}, .window = {.strides = {4, 4}}}},
                             {padded, depthwise}}) {
    CAPTURE(layers.front().outputs, layers.size());
    Case c;
    Shape image{2, 37, 45, 3};
    ValueId x = c.add(op::Transpose{{0, 2, 3, 1}}, {c.random_input({2, 3, 37, 45})});
    for (const Layer& layer : layers) x = add_layer(c, x, image, layer);
    c.expose(x);
    check_on_every_machine(c, {.step_count = 1});
  }
}

TEST_CASE("convolutions of random geometry") {
  std::mt19937 random(11);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random() % static_cast<unsigned>(high - low + 1));
  };
  const auto one_in = [&](std::int64_t n) { return between(1, n) == 1; };
  for (int round = 0; round < 250; ++round) {
    CAPTURE(round);
    Layer layer{.kernel = {},
                .groups = one_in(2) ? 1 : between(2, 9),
                .residual = one_in(2),
                .slopes = one_in(3),
                .transposed = one_in(3),
                .constant = !one_in(4),
                .layout = static_cast<op::FilterLayout>(between(0, 2))};
    const std::int64_t most_channels = layer.groups == 1 ? 24 : 3;
    layer.outputs = layer.groups * between(1, most_channels);
    if (one_in(2)) layer.activation = one_in(2) ? Activation::clamp(-1, 1) : silu;
    const std::int64_t axes = one_in(8) ? 3 : between(1, 2);
    Shape image{between(1, 2)};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      Window& window = layer.window;
      layer.kernel.push_back(between(1, axes == 3 ? 2 : 5));
      window.strides.push_back(one_in(2) ? 1 : between(2, 3));
      window.dilations.push_back(one_in(3) ? between(2, 3) : 1);
      window.pads_before.push_back(between(0, 3));
      window.pads_after.push_back(between(0, 2));
      const std::int64_t span = (layer.kernel.back() - 1) * window.dilations.back() + 1;
      const std::int64_t pads = window.pads_before.back() + window.pads_after.back();
      const std::int64_t least = std::max<std::int64_t>(layer.transposed ? pads - span + 2 : span - pads, 1);
      image.push_back(least + between(0, axes == 3 ? 2 : 9));
    }
    image.push_back(layer.groups * (one_in(3) ? 1 : between(1, most_channels)));
    check(image, {layer}, "", one_in(4));
  }
}

}  // namespace
}  // namespace inlay::test
