#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/gemm/clblast.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/system.hpp"

using namespace inlay;
using test::Case;

namespace {

const test::Expectation in_half{.options = R"({"precision": "fp16"})", .tolerance = 3e-3};

// Graph inputs stay fp32, so under "fp16" only the result of another node is stored as half.
ValueId inner_value(Case& c, const Shape& shape) {
  return c.add(op::MatMul{},
               {c.random_input(shape), c.random_constant({shape.back(), shape.back()}, -0.3, 0.3)});
}

void check_both_precisions(const Case& c) {
  c.check("opencl");
  c.check("opencl", in_half);
}

}  // namespace

TEST_CASE("a convolution applies its whole epilogue") {
  Case c;
  const op::Conv conv{
      .window = {.strides = {2, 1}, .dilations = {1, 2}, .pads_before = {1, 2}, .pads_after = {0, 1}},
      .layout = op::FilterLayout::oihw,
      .activation = {UnaryFunction::silu}};
  const ValueId y =
      c.add(conv, {inner_value(c, {2, 11, 9, 24}), c.random_constant({40, 24, 3, 3}, -0.2, 0.2),
                   c.random_constant({40}), inner_value(c, {2, 5, 8, 40}), c.random_constant({40})});
  c.expose(c.add(op::Conv{}, {y, c.random_constant({40, 1, 1, 40})}));
  check_both_precisions(c);
  c.check("opencl", {.options = R"({"fast_math": true})", .tolerance = 3e-3});
}

TEST_CASE("a first layer reads planar channels in place") {
  Case c;
  const ValueId x = c.add(op::Transpose{{0, 2, 3, 1}}, {c.random_input({2, 3, 20, 15})});
  const op::Conv stem{.window = {.strides = {2, 2}, .padding = Padding::same_upper},
                      .activation = Activation::relu()};
  c.expose(c.add(stem, {x, c.random_constant({13, 7, 7, 3}), c.random_constant({13})}));
  check_both_precisions(c);
}

TEST_CASE("a wide layer on few channels is unfolded first") {
  Case c;
  const op::Conv patches{.window = {.strides = {5, 5}}, .layout = op::FilterLayout::ihwo};
  c.expose(c.add(patches, {c.random_input({2, 20, 15, 3}), c.random_constant({3, 5, 5, 200})}));
  c.check("opencl", {.algorithm = "unfolded"});
  c.check("opencl", in_half);
}

TEST_CASE("a large 3x3 convolution takes Winograd's method") {
  Case c;
  const op::Conv conv{.window = {.pads_before = {1, 0}, .pads_after = {1, 2}},
                      .activation = Activation::relu()};
  c.expose(c.add(conv, {c.random_input({2, 23, 22, 192}), c.random_constant({192, 3, 3, 192}),
                        c.random_constant({192}), c.random_input({2, 23, 22, 192})}));
  c.check("opencl", {.algorithm = "winograd"});
}

TEST_CASE("a small depthwise convolution runs inside the pointwise one that follows") {
  const int size = GENERATE(3, 5);
  Case c;
  const op::Conv depthwise{.window = {.strides = {2, 1}, .dilations = {1, 2}, .padding = Padding::same_upper},
                           .groups = 72,
                           .activation = Activation::clamp(-0.5F, 6)};
  const ValueId between =
      c.add(depthwise, {inner_value(c, {1, 7, 6, 72}), c.random_constant({72, size, 3, 1}),
                        size == 3 ? c.random_constant({72}) : no_value});
  c.expose(c.add(op::Conv{}, {between, c.random_constant({24, 1, 1, 72}), c.random_constant({24}),
                              c.random_input({1, 4, 6, 24})}));
  // Where launches are chained, the two stay apart.
  c.check("opencl",
          {.options = R"({"opencl": {"gemm": "portable"}})", .step_count = 2, .algorithm = "depthwise, "});
  if (size == 3) c.check("opencl", in_half);
}

TEST_CASE("groups keep to their own channels") {
  const auto [groups, inputs, outputs] = GENERATE(table<int, int, int>({{12, 4, 4}, {2, 24, 40}, {3, 5, 7}}));
  Case c;
  const op::Conv conv{.window = {.padding = Padding::same_lower}, .groups = groups};
  c.expose(c.add(
      conv, {c.random_input({2, 6, 5, groups * inputs}), c.random_constant({groups * outputs, 3, 2, inputs}),
             c.random_constant({groups * outputs})}));
  check_both_precisions(c);
}

TEST_CASE("a one-dimensional convolution takes a filter that is computed") {
  Case c;
  const op::Conv conv{.window = {.dilations = {3}, .pads_before = {4}, .pads_after = {1}},
                      .layout = op::FilterLayout::oihw};
  c.expose(c.add(conv, {c.random_input({2, 37, 8}), c.random_input({16, 8, 5}), c.random_input({16})}));
  check_both_precisions(c);
}

TEST_CASE("a transposed convolution covers every phase") {
  const op::ConvTranspose conv = GENERATE(
      op::ConvTranspose{.window = {.strides = {2, 2}, .padding = Padding::same_upper}},
      op::ConvTranspose{
          .window = {.strides = {3, 2}, .dilations = {2, 2}, .pads_before = {4, 1}, .pads_after = {0, 2}},
          .groups = 2,
          .output_padding = {2, 1}},
      op::ConvTranspose{.window = {.strides = {5, 1}}});
  Case c;
  c.expose(c.add(conv, {c.random_input({2, 5, 4, 16}), c.random_constant({16, 3, 4, 16 / conv.groups}),
                        c.random_constant({16})}));
  check_both_precisions(c);
}

TEST_CASE("matrix products broadcast as NumPy's do") {
  const auto [a, b] = GENERATE(table<Shape, Shape>({{{3, 7, 9}, {9, 5}},
                                                    {{9}, {2, 9, 5}},
                                                    {{2, 7, 9}, {9}},
                                                    {{2, 1, 7, 9}, {3, 9, 5}},
                                                    {{2, 1, 3, 7, 9}, {2, 1, 9, 5}},
                                                    {{7, 0}, {0, 5}}}));
  const bool constant = GENERATE(false, true);
  Case c;
  c.expose(c.add(op::MatMul{}, {c.random_input(a), constant ? c.random_constant(b) : c.random_input(b)}));
  c.check("opencl");
}

TEST_CASE("a matrix product reads transposed views in place") {
  Case c;
  const auto heads = [&](int positions) {
    return c.add(op::Transpose{{0, 2, 1, 3}}, {inner_value(c, {2, positions, 3, 16})});
  };
  const ValueId queries = heads(21);
  c.expose(c.add(op::MatMul{.transpose_b = true}, {queries, heads(40)}));
  c.expose(c.add(op::MatMul{}, {queries, c.random_constant({16, 24})}));
  check_both_precisions(c);
}

TEST_CASE("a long matrix-vector product is split along its depth") {
  Case c;
  const op::MatMul dense{.transpose_b = true, .activation = {UnaryFunction::gelu}};
  const ValueId y = c.add(
      dense, {c.random_input({1, 4096}), c.random_constant({24, 4096}, -0.1, 0.1), c.random_constant({24})});
  c.expose(c.add(op::MatMul{}, {y, c.random_constant({24, 24})}));
  c.check("opencl", {.algorithm = "split"});
  c.check("opencl", in_half);
}

TEST_CASE("float inputs meet quantised weights") {
  Case c;
  const AnyTensor weights = test::random_tensor(DataType::i8, {9, 5}, 1, -128, 127);
  c.expose(c.add(op::MatMul{}, {c.random_input({7, 9}), c.constant(weights, test::quantized(0.01F, 3))}));
  c.check("opencl");
}

TEST_CASE("opencl.gemm hands plain products to CLBlast") {
  Case c;
  const op::MatMul dense{.activation = Activation::relu()};
  c.expose(c.add(dense, {c.random_input({7, 9}), c.random_constant({9, 5}), c.random_constant({5}),
                         c.random_input({7, 5})}));
  c.check("opencl", {.options = R"({"opencl": {"gemm": "portable"}})", .algorithm = "portable"});
  c.check("opencl", {.options = R"({"opencl": {"gemm": "own"}})", .algorithm = "x"});
  if (test::on_windows && !detail::opencl::open_clblast()) SKIP("clblast.dll is not installed");
  c.check("opencl", {.options = R"({"opencl": {"gemm": "clblast"}})", .algorithm = "clblast"});
}
