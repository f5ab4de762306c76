// A NaN, an infinity or a huge number changes only the outputs that read it.

#include <cmath>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

/// Random numbers, but for `value` in one channel of the first, the last and two inner pixels.
ValueId spoilt_input(Case& c, const Shape& shape, double value) {
  std::vector<double> elements = elements_of(random_tensor(DataType::f32, shape, 99));
  const std::int64_t pixels = shape.count() / shape.back();
  for (const std::int64_t pixel : {std::int64_t{0}, pixels / 5, pixels * 2 / 3, pixels - 1})
    elements[pixel * shape.back() + pixel % shape.back()] = value;
  return c.fed_input(tensor_of(DataType::f32, shape, elements));
}

/// The error of the worst pixel against its own size, which the whole tensor's norm would hide.
double worst_pixel(const Case& c) {
  Runner runner = load_on_device(c).runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  const AnyTensor wanted = c.oracle().value()[0];
  const std::vector<double> got = elements_of(runner.output(0).value());
  const std::vector<double> want = elements_of(wanted);
  const std::int64_t channels = wanted.shape().back();
  const auto pixel = [&](const std::vector<double>& all, std::int64_t start) {
    return tensor_of(DataType::f64, {channels}, {all.begin() + start, all.begin() + start + channels});
  };
  double worst = 0;
  for (std::int64_t start = 0; start < std::ssize(want); start += channels)
    worst = std::max(worst, relative_error(pixel(got, start), pixel(want, start)));
  return worst;
}

/// Under "fp16" a graph's outputs stay fp32, so only a convolution that another node reads writes halves.
void check_every_form(Case& c, ValueId y, const std::string& algorithm = "") {
  c.expose(c.add(op::Unary{{UnaryFunction::neg}}, {y}));
  c.check("opencl", {.algorithm = algorithm});
  c.check("opencl", in_half);
  c.check("opencl", {.options = R"({"fast_math": true})", .tolerance = in_half.tolerance});
  c.check("opencl", {.options = R"({"opencl": {"gemm": "portable"}})"});
}

TEST_CASE("Winograd's method keeps an outlier to the windows that hold it", "[outliers]") {
  const double value = GENERATE(NAN, INFINITY, -1e30, 1e4, 120);
  INFO(value);
  const op::Conv conv{.window = {.pads_before = {1, 0}, .pads_after = {1, 2}}};
  Case c;
  c.expose(c.add(conv, {spoilt_input(c, {2, 23, 22, 192}, value), c.random_constant({192, 3, 3, 192}),
                        c.random_constant({192}), c.random_input({2, 23, 22, 192})}));
  if (std::isnan(value)) c.check("opencl", {.algorithm = "winograd"});
  CHECK(worst_pixel(c) < 2e-5);
}

TEST_CASE("Winograd's method gives zeros for a window of zeros, and no overflow of its own", "[outliers]") {
  const Shape shape{2, 23, 22, 192};
  std::vector<double> elements = elements_of(random_tensor(DataType::f32, shape, 1, 1e38, 3e38));
  std::fill_n(elements.begin(), elements.size() / 5, 0);
  Case c;
  c.expose(c.add(op::Conv{.window = {.padding = Padding::same_upper}},
                 {c.fed_input(tensor_of(DataType::f32, shape, elements)),
                  c.random_constant({192, 3, 3, 192}, -1e-6, 1e-6)}));
  c.check("opencl", {.algorithm = "winograd"});
  CHECK(worst_pixel(c) < 2e-5);
}

TEST_CASE("groups that share a matrix keep a NaN or an infinity apart", "[outliers]") {
  const auto [side, groups, inputs, algorithm] =
      GENERATE(table<int, int, int, std::string>({{19, 12, 4, ""}, {2, 4, 96, "split"}}));
  const double value = GENERATE(NAN, INFINITY);
  const op::Conv conv{.window = {.padding = Padding::same_lower}, .groups = groups};
  Case c;
  const ValueId y =
      c.add(conv, {spoilt_input(c, {1, side, side, groups * inputs}, value),
                   c.random_constant({groups * 4, 3, 3, inputs}), c.random_constant({groups * 4}),
                   c.random_input({1, side, side, groups * 4}), c.random_constant({groups * 4}, 0.1, 1)});
  check_every_form(c, y, algorithm);
}

TEST_CASE("pointwise groups keep an infinity apart, even where CLBlast is asked for", "[outliers]") {
  Case c;
  c.expose(c.add(op::Conv{.groups = 3},
                 {spoilt_input(c, {1, 5, 4, 9}, -INFINITY), c.random_constant({6, 1, 1, 3})}));
  c.check("opencl", {.options = R"({"opencl": {"gemm": "clblast"}})"});
}

TEST_CASE("a transposed convolution multiplies by no tap that its filter lacks", "[outliers]") {
  const op::ConvTranspose conv = GENERATE(
      op::ConvTranspose{.window = {.strides = {2, 3}, .padding = Padding::same_upper}},
      op::ConvTranspose{
          .window = {.strides = {5, 1}, .dilations = {1, 2}, .pads_before = {1, 2}, .pads_after = {0, 1}}},
      op::ConvTranspose{.window = {.strides = {3, 2}, .dilations = {2, 2}}, .groups = 4});
  const double value = GENERATE(NAN, INFINITY);
  Case c;
  check_every_form(
      c, c.add(conv, {spoilt_input(c, {2, 5, 4, 32}, value), c.random_constant({16, 3, 4, 32 / conv.groups}),
                      c.random_constant({16})}));
}

TEST_CASE("padded depths, dilations and depthwise filters spread no NaN", "[outliers]") {
  const op::Conv dilated{.window = {.strides = {2, 1}, .dilations = {1, 2}, .padding = Padding::same_upper},
                         .activation = Activation::clamp(-0.5F, 6)};
  op::Conv depthwise = dilated;
  depthwise.groups = 12;
  Case c;
  c.expose(c.add(dilated, {spoilt_input(c, {2, 9, 8, 5}, NAN), c.random_constant({7, 3, 3, 5})}));
  c.expose(c.add(depthwise, {spoilt_input(c, {2, 9, 8, 12}, NAN), c.random_constant({12, 3, 3, 1})}));
  const ValueId between =
      c.add(depthwise, {spoilt_input(c, {1, 9, 8, 12}, NAN), c.random_constant({12, 3, 3, 1})});
  c.expose(c.add(op::Conv{}, {between, c.random_constant({8, 1, 1, 12})}));
  c.expose(c.add(op::MatMul{}, {spoilt_input(c, {19, 5}, INFINITY), spoilt_input(c, {5, 7}, NAN)}));
  c.check("opencl");
}

}  // namespace
}  // namespace inlay::test
