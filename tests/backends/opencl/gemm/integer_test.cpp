// Products of bytes on the cores that multiply them. A device without one takes the implicit GEMM.

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/devices.hpp"
#include "src/backends/opencl/driver/device.hpp"
#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

/// A part of the names of the device's tiles for bytes.
std::string tile_name() {
  using namespace detail::opencl;
  const DeviceProfile device = choose_device(list_devices(load_api().value()), "any").value();
  if (device.byte_dot.form.empty()) SKIP("the device has no integer dot product");
  return device.tensor_attention != nullptr ? "x128x" : "dot";
}

ValueId bytes(Case& c, DataType type, const Shape& shape, unsigned seed = 7) {
  return c.fed_input(random_tensor(type, shape, seed, -128, type == i8 ? 127 : 255),
                     quantized(0.02F, type == i8 ? -21 : 141));
}

/// Signed weights have a scale for each index along `axis`, and unsigned ones a zero point.
ValueId weights(Case& c, DataType type, const Shape& shape, int axis = 0) {
  Quantization quantization{.axis = axis};
  for (int i = 0; i < (type == i8 ? shape[axis] : 1); ++i) {
    quantization.scales.push_back(0.001F * static_cast<float>(1 + i % 3));
    quantization.zero_points.push_back(type == i8 ? 0 : 117);
  }
  return c.constant(AnyView(random_tensor(type, shape, 8, -128, type == i8 ? 127 : 255)),
                    std::make_shared<const Quantization>(quantization));
}

/// Asserts the very same integers, from one step on such a tile.
void check_on_core(Case& c, ValueId result) {
  c.expose(result);
  c.check("opencl", {.tolerance = 1e-6, .steps = 0, .step_count = 1, .algorithm = tile_name()});
}

TEST_CASE("byte cores pad with the zero point, whatever the channels", "[bytes]") {
  const DataType type = GENERATE(i8, u8);
  const Window window{.strides = {2, 1}, .padding = Padding::same_upper};
  const std::array<std::int64_t, 3> layers[] = {{3, 40, 1},  {12, 39, 1}, {24, 136, 1},
                                                {48, 64, 1}, {58, 24, 2}, {32, 32, 8}};
  for (const auto& [inputs, outputs, groups] : layers) {
    Case c;
    const op::Conv conv{.window = window, .groups = groups, .activation = Activation::clamp(-1, 2)};
    const ValueId filter = weights(c, type, {outputs, 3, 3, inputs / groups});
    check_on_core(c, c.add(conv, {bytes(c, type, {2, 19, 7, inputs}), filter, c.random_constant({outputs})},
                           {type, quantized(0.02F, type == i8 ? 3 : 127)}));
  }
}

TEST_CASE("a depthwise convolution of bytes takes the dot product, by points, tiles and lines", "[bytes]") {
  tile_name();
  struct Layer {
    DataType type;
    std::int64_t down, across;
    Window window;
  };
  const Layer layers[] = {{i8, 3, 3, {.padding = Padding::same_upper}},
                          {u8, 3, 3, {.strides = {2, 2}, .padding = Padding::same_upper}},
                          {u8, 5, 4, {.pads_before = {2, 3}}},
                          {i8, 2, 7, {.strides = {1, 3}, .dilations = {2, 1}, .pads_after = {1, 2}}}};
  for (const auto& [type, down, across, window] : layers) {
    for (const Shape& shape : {Shape{1, 7, 9, 32}, {4, 121, 123, 32}}) {
      Case c;
      const ValueId filter =
          c.constant(AnyView(random_tensor(type, {32, down, across, 1}, 8, -128, type == i8 ? 127 : 255)),
                     quantized(0.001F, type == i8 ? 0 : 128));
      c.expose(c.add(op::Conv{.window = window, .groups = 32},
                     {bytes(c, type, shape), filter, c.random_constant({32})},
                     {type, quantized(0.02F, type == i8 ? 3 : 127)}));
      c.check("opencl", {.steps = 0, .algorithm = "in bytes"});
    }
  }
}

TEST_CASE("a byte core reads planar channels in place", "[bytes]") {
  Case c;
  const ValueId image = c.add(op::Transpose{{0, 2, 3, 1}}, {bytes(c, i8, {2, 3, 21, 18})});
  const op::Conv conv{.window = {.strides = {2, 2}, .pads_before = {3, 3}, .pads_after = {3, 3}}};
  check_on_core(c, c.add(conv, {image, weights(c, i8, {16, 7, 7, 3})}, {i8, quantized(0.05F, -128)}));
}

TEST_CASE("a strided first layer quantises and folds its pixels in one copy", "[bytes]") {
  const DataType type = GENERATE(i8, u8);
  const auto [channels, window] =
      GENERATE(std::pair(3, Window{.strides = {2, 2}, .padding = Padding::same_upper}),
               std::pair(2, Window{.strides = {1, 5}, .pads_before = {0, 4}, .pads_after = {2, 0}}));
  Case c;
  const ValueId planes = c.add(op::Quantize{}, {c.random_input({2, channels, 20, 17}, f32, -3, 3)},
                               {type, quantized(0.02F, type == i8 ? -21 : 141)});
  const ValueId image = c.add(op::Transpose{{0, 2, 3, 1}}, {planes});
  check_on_core(c, c.add(op::Conv{window}, {image, weights(c, type, {24, 3, 4, channels})},
                         {type, quantized(0.02F, 9)}));
}

TEST_CASE("the maximum of bytes that keep their quantisation") {
  const DataType type = GENERATE(i8, u8);
  Case c;
  const ValueId x = bytes(c, type, {2, 9, 8, 32});
  const op::Pool pool{
      .function = op::PoolFunction::max,
      .kernel = {3, 2},
      .window = {.strides = {2, 1}, .dilations = {1, 2}, .pads_before = {1, 1}, .pads_after = {1, 0}}};
  c.expose(c.add(pool, {x}, {type, c[x].quantization}));
  c.check("opencl", {.steps = 0, .algorithm = "pool of bytes"});
}

TEST_CASE("a quantised sum goes into a byte core's epilogue", "[bytes]") {
  const DataType type = GENERATE(i8, u8);
  const auto [rows, depth] = GENERATE(std::pair(3, 1040), std::pair(150, 1040), std::pair(30000, 16));
  Case c;
  const ValueId product =
      c.add(op::MatMul{}, {bytes(c, type, {rows, depth}), weights(c, i8, {depth, 136}, 1)},
            {type, quantized(0.07F, type == i8 ? 5 : 100)});
  const ValueId addend = bytes(c, type, {rows, 136}, 9);
  const op::Binary add{BinaryFunction::add, type == i8 ? Activation::relu() : Activation()};
  check_on_core(c, c.add(add, {type == i8 ? product : addend, type == i8 ? addend : product},
                         {type, quantized(0.06F, type == i8 ? -77 : 131)}));
}

TEST_CASE("byte cores give floats, other activations and raw sums", "[bytes]") {
  const std::int64_t columns = GENERATE(48, 33);
  Case c;
  SECTION("floats, with a residual") {
    check_on_core(c, c.add(op::MatMul{.transpose_b = true},
                           {bytes(c, u8, {2, 35, 70}), weights(c, i8, {columns, 70}),
                            c.random_constant({columns}), c.random_input({2, 35, columns})}));
  }
  SECTION("an activation that is no clamp") {
    check_on_core(
        c, c.add(op::MatMul{.activation = {UnaryFunction::leaky_relu, 0.125F}},
                 {bytes(c, u8, {2, 35, 70}), weights(c, u8, {70, columns}, 1)}, {i8, quantized(0.05F, 1)}));
  }
  SECTION("sums past 2^24, with a zero point that is an input") {
    const ValueId plain = c.constant(AnyView(random_tensor(u8, {2001, columns}, 3, 0, 9)));
    check_on_core(c, c.add(op::IntegerMatMul{}, {c.random_input({5, 2001}, u8, 250, 255), plain,
                                                 c.random_input({}, u8, 1, 9), c.scalar(u8, 255)}));
  }
}

}  // namespace
}  // namespace inlay::test
