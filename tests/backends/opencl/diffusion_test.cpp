#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TEST_CASE("group normalisation of any channels, far from zero") {
  Case c;
  const std::pair<Shape, std::int64_t> images[] = {
      {{2, 37, 45, 40}, 4}, {{1, 2100, 6}, 6}, {{3, 1, 1, 132}, 1}, {{2, 5, 3, 2, 21}, 7}};
  for (const auto& [shape, groups] : images) {
    const ValueId scale = c.random_constant({shape.back()});
    c.expose(c.add(op::GroupNormalize{groups, 1e-5F, {UnaryFunction::silu}},
                   {c.random_input(shape, f32, 99, 101), scale, c.random_constant({shape.back()})}));
  }
  c.check("opencl", {.tolerance = 3e-5, .algorithm = "slabs"});
}

TEST_CASE("a block of a diffusion decoder stays in half, and enlarges inside its convolution") {
  const auto [padding, kernel] = GENERATE(std::pair(1, 3), std::pair(0, 1), std::pair(1, 5));
  const Window window{.pads_before = {padding, 0}, .pads_after = {padding, padding}};
  Case c;
  const ValueId x = c.fed_input(random_tensor(f32, {2, 9, 6, 8}, 1), nullptr, kernel == 5);
  const auto convolve = [&, kernel = kernel](ValueId image, std::int64_t inputs, std::int64_t outputs) {
    return c.add(op::Conv{window}, {image, c.random_constant({outputs, kernel, kernel, inputs}, -0.2, 0.2),
                                    c.random_constant({outputs})});
  };
  const ValueId normal = c.add(op::GroupNormalize{4, 1e-5F, {UnaryFunction::silu}}, {convolve(x, 8, 16)});
  const op::Resize doubling{.coordinates = op::Coordinates::asymmetric, .rounding = op::Rounding::floor};
  const ValueId scales = c.constant(AnyView(tensor_of(f32, {4}, {1, 2, 2, 1})));
  c.expose(convolve(c.add(doubling, {normal, scales}), 16, 24));
  c.check("opencl", {.step_count = 3});
  c.check("opencl", {.options = in_half.options, .tolerance = 3e-3, .step_count = 3});
}

TEST_CASE("an enlargement that does not repeat each pixel keeps its own step") {
  Case c;
  const op::Resize shifted{.coordinates = op::Coordinates::asymmetric, .rounding = op::Rounding::ceil};
  const ValueId scales = c.constant(AnyView(tensor_of(f32, {4}, {1, 2, 2, 1})));
  c.expose(c.add(op::Conv{},
                 {c.add(shifted, {c.random_input({1, 5, 6, 8}), scales}), c.random_constant({8, 3, 3, 8})}));
  c.check("opencl", {.step_count = 2});
}

TEST_CASE("a scale that only nearly doubles an image of any size keeps its own step") {
  Case c;
  const ValueId x = c.fed_input(random_tensor(f32, {1, 24, 24, 8}, 1), nullptr, true);
  const ValueId scales = c.constant(AnyView(tensor_of(f32, {4}, {1, 2.05, 2.05, 1})));
  c.expose(c.add(op::Conv{}, {c.add(op::Resize{}, {x, scales}), c.random_constant({8, 3, 3, 8})}));
  c.check("opencl", {.step_count = 2});
}

}  // namespace
}  // namespace inlay::test
