#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

ValueId byte_input(Case& c, DataType type, const Shape& shape) {
  return c.fed_input(random_tensor(type, shape, 7, -128, type == i8 ? 127 : 255),
                     quantized(0.02F, type == i8 ? -20 : 140));
}

/// Weights with a scale and a zero point of their own for each index along `axis`.
ValueId byte_weights(Case& c, DataType type, const Shape& shape, int axis) {
  Quantization quantization{.axis = axis};
  for (int i = 0; i < shape[axis]; ++i) {
    quantization.scales.push_back(0.001F * static_cast<float>(1 + i % 3));
    quantization.zero_points.push_back(type == i8 ? 0 : 120 + i % 9);
  }
  return c.constant(AnyView(random_tensor(type, shape, 8, -128, type == i8 ? 127 : 255)),
                    std::make_shared<const Quantization>(quantization));
}

TEST_CASE("8-bit convolutions: dense, grouped and depthwise") {
  const DataType type = GENERATE(i8, u8);
  const std::int64_t groups = GENERATE(1, 3, 12);
  const std::int64_t outputs = groups == 12 ? 12 : 39;
  const op::Conv conv{.window = {.strides = {2, 1}, .padding = Padding::same_upper},
                      .groups = groups,
                      .activation = Activation::clamp(-1, 1)};
  Case c;
  const ValueId weights = byte_weights(c, type, {outputs, 3, 3, 12 / groups}, 0);
  c.expose(c.add(conv, {byte_input(c, type, {2, 9, 7, 12}), weights, c.random_constant({outputs})},
                 {type, quantized(0.01F, type == i8 ? 3 : 128)}));
  c.check("opencl", {.steps = 0, .algorithm = groups == 12 ? "depthwise" : "8-bit"});
}

TEST_CASE("an 8-bit transposed convolution with a residual") {
  const op::ConvTranspose conv{.window = {.strides = {2, 3}, .pads_before = {1, 0}}};
  Case c;
  c.expose(c.add(conv,
                 {byte_input(c, i8, {1, 4, 3, 5}), byte_weights(c, i8, {6, 3, 2, 5}, 0),
                  c.random_constant({6}), byte_input(c, i8, {1, 8, 8, 6})},
                 {i8, quantized(0.03F, 0)}));
  c.check("opencl", {.steps = 0, .algorithm = "8-bit"});
}

TEST_CASE("8-bit matrix products, with constant and computed operands") {
  const StoredAs stored{i8, quantized(0.2F, 1)};
  Case c;
  const ValueId a = byte_input(c, i8, {2, 1, 35, 68});
  c.expose(c.add(op::MatMul{.transpose_b = true},
                 {a, byte_weights(c, i8, {33, 68}, 0), c.random_constant({33})}, stored));
  c.expose(c.add(op::MatMul{}, {a, byte_weights(c, i8, {68, 5}, 1)}, stored));
  c.expose(c.add(op::MatMul{}, {a, byte_input(c, i8, {3, 68, 9})}, stored));
  c.expose(c.add(op::MatMul{}, {byte_input(c, i8, {68}), byte_input(c, i8, {3, 68, 9})}, stored));
  c.check("opencl", {.steps = 0, .algorithm = "8-bit"});
}

TEST_CASE("integer products are exact past 2^24") {
  Case c;
  const ValueId a = c.random_input({5, 2001}, u8, 250, 255);
  const ValueId b = c.random_input({2001, 7}, i8, -128, -120);
  c.expose(c.add(op::IntegerMatMul{}, {a, b}));
  c.expose(
      c.add(op::IntegerMatMul{}, {a, b, c.random_input({5}, u8, 0, 9), c.random_input({7}, i8, 100, 127)}));
  const StoredAs sums{i32, quantized(1, 0)};
  const ValueId image = c.fed_input(random_tensor(u8, {1, 4, 4, 250}, 1, 250, 255), quantized(1, 2));
  const ValueId filter = c.constant(random_tensor(i8, {5, 3, 3, 250}, 2, -128, -120), quantized(1, 0));
  c.expose(c.add(op::Conv{}, {image, filter}, sums));
  c.check("opencl", {.steps = 0});
}

TEST_CASE("16-bit products: dense, depthwise, transposed and of two computed operands") {
  const StoredAs stored{i16, quantized(0.0005F, 0)};
  Case c;
  const ValueId x = c.fed_input(random_tensor(i16, {2, 9, 7, 12}, 3, -32768, 32767), quantized(0.0001F, 5));
  const Window window{.strides = {2, 1}, .padding = Padding::same_upper};
  c.expose(
      c.add(op::Conv{window}, {x, byte_weights(c, i8, {39, 3, 3, 12}, 0), c.random_constant({39})}, stored));
  c.expose(
      c.add(op::Conv{window, 12}, {x, byte_weights(c, u8, {24, 3, 3, 1}, 0), c.random_input({24})}, stored));
  c.expose(c.add(op::ConvTranspose{window}, {x, byte_weights(c, i8, {5, 2, 3, 12}, 0)}, stored));
  c.expose(c.add(op::MatMul{.transpose_b = true}, {x, x}, {i16, quantized(0.003F, 0)}));
  c.check("opencl", {.steps = 0, .algorithm = "16-bit"});
}

TEST_CASE("16-bit sums are exact past 2^31") {
  const DataType type = GENERATE(i8, i16);
  // The second half of each sum cancels the first, but for one term.
  constexpr std::int64_t half = 1200;
  std::vector<double> x = elements_of(random_tensor(i16, {half}, 1, 32000, 32767));
  std::vector<double> weights(half, type == i8 ? 127 : 32767);
  for (std::int64_t i = half - 1; i >= 0; --i) {
    x.push_back(x[i * 7 % half]);
    weights.push_back(-weights[0]);
  }
  x.push_back(3);
  weights.push_back(5);
  Case c;
  c.expose(c.add(op::MatMul{},
                 {c.fed_input(tensor_of(i16, {1, 2 * half + 1}, x), quantized(1, 0)),
                  c.constant(AnyView(tensor_of(type, {2 * half + 1, 1}, weights)), quantized(1, 0))},
                 {i16, quantized(1, 0)}));
  c.check("opencl", {.steps = 0, .algorithm = "16-bit"});
}

TEST_CASE("dynamic quantisation finds the range") {
  const auto [low, high] = GENERATE(std::pair(-3.0, 5.0), std::pair(1.0, 2.0), std::pair(0.0, 0.0));
  Case c;
  for (const ValueId output :
       c.add_many(op::DynamicQuantize{}, {c.random_input({3, 1111}, f32, low, high)}, 3)) {
    c.expose(output);
  }
  c.check("opencl");
}

}  // namespace
}  // namespace inlay::test
