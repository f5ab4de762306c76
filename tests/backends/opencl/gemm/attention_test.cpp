#include <cfloat>
#include <cmath>

#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

using namespace inlay;
using test::Case;

namespace {

/// A layer whose result "fp16" stores as half, so that attention takes tensor cores where there are any.
ValueId projection(Case& c, const Shape& shape, int width, double bound = 1) {
  return c.add(op::MatMul{}, {c.random_input(shape), c.random_constant({shape.back(), width}, -bound, bound),
                              c.random_constant({width})});
}

}  // namespace

TEST_CASE("attention reads a joined product in place") {
  const int width = GENERATE(64, 40);
  const bool masked = width == 40;
  Case c;
  const ValueId joined = projection(c, {2, 77, 6, 16}, width);
  const auto part = [&](int first) {
    return c.add(op::Slice{}, {joined, c.integers({first}), c.integers({first + 2}), c.integers({2})});
  };
  const ValueId y = c.add(
      op::Attention{.scale = 0.125F},
      {part(0), part(2), part(4), masked ? c.random_input({2, 1, 1, 77}, DataType::f32, -4, 0) : no_value});
  c.expose(c.add(op::MatMul{}, {y, c.random_constant({width, 16})}));
  c.check("opencl", {.step_count = 3});
  c.check("opencl", {.options = R"({"precision": "fp16"})", .tolerance = 3e-3});
}

TEST_CASE("attention joins the shares of many keys, whichever holds the highest score") {
  const int keys = GENERATE(97, 128, 270);
  Case c;
  const auto heads = [&](int positions) { return projection(c, {1, positions, 2, 16}, 32); };
  c.expose(c.add(op::Attention{.scale = 0.3F}, {heads(35), heads(keys), heads(keys)}));
  c.check("opencl", {.options = R"({"precision": "fp16"})", .tolerance = 3e-3});
}

TEST_CASE("attention gives one key all the weight where scores are in the billions") {
  Case c;
  const auto heads = [&](int positions, double bound) {
    return projection(c, {1, positions, 1, 16}, 32, bound);
  };
  c.expose(c.add(op::Attention{.scale = 30}, {heads(16, 4000), heads(9, 4000), heads(9, 1)}));
  c.check("opencl", {.options = R"({"precision": "fp16"})", .tolerance = 3e-3});
}

TEST_CASE("attention follows scores that rise or fall from key to key, at any rate") {
  const int keys = GENERATE(600, 1100);
  constexpr int width = 32;
  const float scale = GENERATE(0.01F, 0.2F, 3.0F, 1e6F, -0.2F);
  CAPTURE(keys, scale);
  // Whole numbers, which half holds exactly. A score is the key's position times -2 to 2.
  const auto heads = [&](Case& c, int positions, const auto& number) {
    std::vector<double> numbers;
    for (int position = 0; position < positions; ++position) numbers.push_back(number(position));
    std::vector<double> first(width);
    first[0] = 1;
    return c.add(op::MatMul{}, {c.fed_input(test::tensor_of(DataType::f32, {1, positions, 1, 1}, numbers)),
                                c.constant(test::tensor_of(DataType::f32, {1, width}, first))});
  };
  Case c;
  const ValueId q = heads(c, 70, [](int position) { return position % 5 - 2; });
  const ValueId k = heads(c, keys, [](int position) { return position; });
  c.expose(c.add(op::Attention{.scale = scale}, {q, k, projection(c, {1, keys, 1, 16}, width)}));
  c.check("opencl", {.options = R"({"precision": "fp16"})", .tolerance = 3e-3});
}

TEST_CASE("attention broadcasts heads of any width") {
  Case c;
  c.expose(c.add(op::Attention{.scale = 0.4F}, {c.random_input({2, 5, 3, 7}), c.random_input({1, 41, 1, 7}),
                                                c.random_input({2, 41, 1, 35}), c.random_input({5, 41})}));
  c.check("opencl");
}

TEST_CASE("attention treats fully masked rows as the operator does") {
  constexpr int keys = 70;
  // A row with every key masked, one with the lowest float throughout, and one that sees only the last key.
  std::vector<double> mask(3 * keys, -INFINITY);
  std::fill_n(mask.begin() + keys, keys, -FLT_MAX);
  mask.back() = 0;
  Case c;
  const auto heads = [&](int positions) { return projection(c, {1, positions, 2, 16}, 40); };
  const op::Attention attention{.scale = 0.2F, .zero_masked_rows = GENERATE(false, true)};
  c.expose(c.add(attention, {heads(3), heads(keys), heads(keys),
                             c.fed_input(test::tensor_of(DataType::f32, {3, keys}, mask))}));
  c.check("opencl");
  c.check("opencl", {.options = R"({"precision": "fp16"})", .tolerance = 3e-3});
}
