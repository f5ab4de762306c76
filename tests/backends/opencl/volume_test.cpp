#include <inlay/ops/products.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

const Window window{
    .strides = {2, 1, 2}, .dilations = {1, 2, 1}, .pads_before = {1, 2, 0}, .pads_after = {0, 1, 1}};

TEST_CASE("3-D convolutions: dense, grouped and depthwise") {
  Case c;
  const ValueId x = c.random_input({2, 5, 4, 7, 6});
  c.expose(c.add(op::Conv{.window = window, .activation = Activation::relu()},
                 {x, c.random_constant({37, 3, 2, 3, 6}), c.random_constant({37})}));
  c.expose(c.add(op::Conv{window, 2, op::FilterLayout::oihw}, {x, c.random_input({10, 3, 2, 3, 1})}));
  c.expose(c.add(op::Conv{window, 6, op::FilterLayout::ihwo}, {x, c.random_constant({1, 3, 3, 3, 12})}));
  c.check("opencl", {.algorithm = "implicit GEMM"});
}

TEST_CASE("a 3-D transposed convolution with a computed bias") {
  Case c;
  c.expose(c.add(op::ConvTranspose{window},
                 {c.random_input({2, 3, 4, 2, 4}), c.random_constant({5, 3, 2, 3, 4}), c.random_input({5})}));
  c.check("opencl", {.algorithm = "implicit GEMM"});
}

TEST_CASE("3-D convolutions with halves between them, and 8-bit weights") {
  Case c;
  const op::Conv conv{.window = {.padding = Padding::same_upper}};
  const ValueId hidden = c.add(
      conv, {c.random_input({1, 3, 4, 5, 2}), c.random_constant({8, 2, 2, 2, 2}), c.random_constant({8})});
  const ValueId weights =
      c.constant(AnyView(random_tensor(DataType::u8, {3, 3, 1, 2, 8}, 2, 0, 255)), quantized(0.01F, 120));
  c.expose(c.add(conv, {hidden, weights}));
  c.check("opencl", in_half);
}

}  // namespace
}  // namespace inlay::test
