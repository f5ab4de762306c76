// The heavy kernels on shapes small enough for Oclgrind, each still with ragged edges and several rounds.
// Only `./dev sanitize opencl` runs these: the choices that they assert are those for one compute unit.

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

// Graph inputs and outputs stay fp32, so under "fp16" a kernel meets halves only between two of these.
ValueId bounded(Case& c, ValueId x) { return c.add(op::Unary{{UnaryFunction::tanh}}, {x}); }
ValueId inner_input(Case& c, const Shape& shape) { return bounded(c, c.random_input(shape)); }

void check_both_precisions(Case& c, ValueId y, const std::string& algorithm) {
  // This cannot become the kernel's own activation, and leaves its argument in half.
  c.expose(c.add(op::Unary{{UnaryFunction::abs}}, {y}));
  c.check("opencl", {.algorithm = algorithm});
  c.check("opencl", {.options = in_half.options, .tolerance = in_half.tolerance, .algorithm = algorithm});
}

TEST_CASE("small matrix products", "[.oclgrind]") {
  const auto [a, b, constant] = GENERATE(table<Shape, Shape, bool>(
      {{{3, 40}, {40, 12}, true}, {{2, 1, 3, 9}, {2, 9, 5}, false}, {{3, 0}, {0, 5}, true}}));
  Case c;
  const ValueId right = constant ? c.random_constant(b) : inner_input(c, b);
  check_both_precisions(c, c.add(op::MatMul{}, {inner_input(c, a), right}), "portable");
}

TEST_CASE("a small convolution with its whole epilogue", "[.oclgrind]") {
  const std::int64_t channels = GENERATE(8, 5);
  const op::Conv conv{
      .window = {.strides = {2, 1}, .dilations = {1, 2}, .pads_before = {1, 2}, .pads_after = {0, 1}},
      .layout = op::FilterLayout::oihw,
      .activation = {UnaryFunction::silu}};
  Case c;
  const ValueId y = c.add(conv, {inner_input(c, {1, 4, 4, channels}),
                                 c.random_constant({channels, channels, 3, 3}), c.random_constant({channels}),
                                 inner_input(c, {1, 2, 3, channels}), c.random_constant({channels})});
  check_both_precisions(c, y, "portable");
}

TEST_CASE("a small first layer, read in place and unfolded", "[.oclgrind]") {
  const auto [outputs, algorithm] = GENERATE(table<int, std::string>({{13, "portable"}, {196, "unfolded"}}));
  Case c;
  const ValueId x = c.add(op::Transpose{{0, 2, 3, 1}}, {c.random_input({1, 3, 5, 2})});
  const op::Conv stem{.window = {.strides = {2, 2}, .padding = Padding::same_upper}};
  check_both_precisions(c, c.add(stem, {x, c.random_constant({outputs, 5, 5, 3})}), algorithm);
}

TEST_CASE("small groups", "[.oclgrind]") {
  const auto [groups, inputs, outputs] = GENERATE(table<int, int, int>({{8, 2, 4}, {2, 5, 9}}));
  Case c;
  const op::Conv conv{.window = {.padding = Padding::same_lower}, .groups = groups};
  const ValueId y = c.add(
      conv, {inner_input(c, {1, 2, 3, groups * inputs}), c.random_constant({groups * outputs, 2, 2, inputs}),
             c.random_constant({groups * outputs})});
  check_both_precisions(c, y, "portable");
}

TEST_CASE("a small transposed convolution", "[.oclgrind]") {
  const op::ConvTranspose conv{.window = {.strides = {2, 2}, .pads_before = {1, 1}, .pads_after = {0, 2}},
                               .output_padding = {1, 0}};
  Case c;
  const ValueId y =
      c.add(conv, {inner_input(c, {1, 2, 2, 8}), c.random_constant({8, 3, 4, 8}), c.random_constant({8})});
  check_both_precisions(c, y, "portable");
}

TEST_CASE("a small convolution by Winograd's method", "[.oclgrind]") {
  Case c;
  const op::Conv conv{.window = {.pads_before = {1, 0}, .pads_after = {1, 2}}};
  c.expose(c.add(conv, {c.random_input({2, 15, 15, 64}), c.random_constant({60, 3, 3, 64}),
                        c.random_constant({60}), c.random_input({2, 15, 15, 60})}));
  c.check("opencl", {.algorithm = "winograd"});
}

TEST_CASE("a small depthwise convolution inside a pointwise one", "[.oclgrind]") {
  const op::Conv depthwise{.window = {.strides = {2, 1}, .dilations = {1, 2}, .padding = Padding::same_upper},
                           .groups = 40};
  Case c;
  const ValueId between = c.add(
      depthwise, {inner_input(c, {1, 3, 3, 40}), c.random_constant({40, 3, 3, 1}), c.random_constant({40})});
  check_both_precisions(c, c.add(op::Conv{}, {between, c.random_constant({12, 1, 1, 40}, -0.2, 0.2)}),
                        "depthwise, ");
}

TEST_CASE("a small depthwise convolution by points, lines and tiles", "[.oclgrind]") {
  const auto [image, taps, stride, algorithm] = GENERATE(table<Shape, int, int, std::string>({
      {{1, 5, 3, 8}, 3, 2, "1x1x4"},
      {{1, 5, 3, 8}, 5, 1, "by lines"},
      {{1, 19, 19, 3}, 3, 1, "2x4x1"},
      {{1, 13, 13, 84}, 3, 2, "2x2x4"},
  }));
  const std::int64_t channels = image.back();
  const op::Conv conv{.window = {.strides = {stride, stride}, .padding = Padding::same_upper},
                      .groups = channels};
  Case c;
  const ValueId y = c.add(conv, {inner_input(c, image), c.random_constant({channels, taps, 3, 1})});
  check_both_precisions(c, y, algorithm);
}

TEST_CASE("small attention", "[.oclgrind]") {
  const auto [width, masked] = GENERATE(table<int, bool>({{8, false}, {7, true}}));
  Case c;
  const auto heads = [&c, channels = width](int positions) {
    return inner_input(c, {1, positions, 1, channels});
  };
  const ValueId y = c.add(op::Attention{.scale = 0.4F},
                          {heads(3), heads(35), heads(35), masked ? c.random_input({3, 35}) : no_value});
  check_both_precisions(c, y, "portable 32x32");
}

TEST_CASE("small recurrent layers", "[.oclgrind]") {
  const auto [layer, gates] = GENERATE(table<op::Recurrent, int>({
      {{.cell = op::Cell::rnn, .gate = {UnaryFunction::tanh}}, 1},
      {{.cell = op::Cell::gru}, 3},
      {{.cell = op::Cell::gru, .reverse = true, .linear_before_reset = true}, 3},
      {{.cell = op::Cell::lstm}, 4},
      {{.cell = op::Cell::lstm, .reverse = true, .coupled_gates = true}, 4},
  }));
  constexpr std::int64_t size = 5;
  const bool lstm = gates == 4;
  Case c;
  std::vector<ValueId> inputs = {c.random_input({3, 3, 2}),
                                 c.random_input({gates * size, 2}),
                                 c.random_constant({gates * size, size}),
                                 c.random_constant({2 * size * gates}),
                                 c.fed_input(tensor_of(DataType::i32, {3}, {3, 0, 2})),
                                 c.random_input({3, size})};
  if (lstm) inputs.insert(inputs.end(), {c.random_input({3, size}), c.random_constant({3 * size})});
  for (const ValueId output : c.add_many(layer, inputs, lstm ? 3 : 2)) c.expose(output);
  c.check("opencl");
}

}  // namespace
}  // namespace inlay::test
