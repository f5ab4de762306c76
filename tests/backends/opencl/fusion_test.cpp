#include "tests/backends/opencl/cases.hpp"
#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

ValueId slice(Rewritten& g, ValueId x, std::int64_t axis, std::int64_t start, std::int64_t end,
              std::int64_t step = 1) {
  return g.add(op::Slice{},
               {x, g.integers({start}), g.integers({end}), g.integers({axis}), g.integers({step})});
}

ValueId pointwise(Rewritten& g, ValueId x, std::int64_t channels, const Activation& activation = {}) {
  const ValueId filter = g.random_constant({channels, 1, 1, g[x].shape.back()}, -0.3, 0.3);
  return g.add(op::Conv{.activation = activation}, {x, filter, g.random_constant({channels})});
}

TEST_CASE("a channel shuffle of two halves is one launch") {
  Rewritten g;
  const DataType type = GENERATE(DataType::f32, DataType::u8);
  const ValueId kept = slice(g, g.random_input({2, 3, 5, 14}, type, 0, 200), 3, 0, 7);
  const ValueId both = g.add(op::Concat{3}, {kept, g.random_input({2, 3, 5, 7}, type, 0, 200)});
  g.expose(g.reshape(g.transpose(g.reshape(both, {2, 3, 5, 2, 7}), {0, 1, 2, 4, 3}), {2, 3, 5, 14}));
  g.check("opencl", {.tolerance = 0, .step_count = 1, .algorithm = "by table"});
}

TEST_CASE("a roll along two axes and a cut into windows are one launch") {
  Rewritten g;
  const std::int64_t batch = GENERATE(1, 3);
  ValueId x = g.random_input({batch, 6, 4, 18});
  for (const std::int64_t axis : {1, 2})
    x = g.add(op::Concat{axis}, {slice(g, x, axis, 1, 6), slice(g, x, axis, 0, 1)});
  g.expose(g.transpose(g.reshape(x, {batch, 2, 3, 2, 2, 18}), {0, 1, 3, 2, 4, 5}));
  g.check("opencl", {.tolerance = 0, .step_count = 1, .algorithm = "by table"});
}

TEST_CASE("a table follows steps, reversals and four sources, and leaves what others read") {
  Rewritten g;
  const std::int64_t axis = GENERATE(0, 1, 2);
  std::vector<ValueId> parts;
  for (const std::int64_t step : {2, -2, 3, -1}) {
    parts.push_back(slice(g, g.random_input({6, 6, 6}), axis, step > 0 ? 1 : 4, step > 0 ? 6 : -9, step));
  }
  g.expose(slice(g, g.add(op::Concat{axis}, parts), GENERATE(0, 2), 1, 5));
  g.expose(g.relu(parts[1]));
  g.check("opencl", {.tolerance = 0, .algorithm = "by table"});
}

TEST_CASE("a convolution reads the second half of the channels in place") {
  Rewritten g;
  const std::int64_t half = GENERATE(9, 10, 12);
  g.expose(pointwise(g, slice(g, g.random_input({2, 3, 3, 2 * half}), 3, half, 2 * half), 8));
  g.check("opencl", {.step_count = 1});
}

TEST_CASE("squeeze and excitation is one step", "[no-rusticl]") {
  struct Example {
    Shape shape;
    std::int64_t hidden;
  };
  const Example example =
      GENERATE(Example{{2, 3, 5, 44}, 11}, Example{{1, 23, 19, 8}, 1}, Example{{3, 1, 1, 64}, 300});
  const std::int64_t channels = example.shape.back();
  Rewritten g;
  const ValueId x = g.fed_input(random_tensor(DataType::f32, example.shape, 1, -1, 2));
  const Activation sigmoid{UnaryFunction::sigmoid};
  const Expectation fused{.step_count = 1, .algorithm = "squeeze and excite"};

  SECTION("of convolutions") {
    const ValueId hidden = pointwise(g, g.mean(x, {1, 2}), example.hidden, {UnaryFunction::silu});
    g.expose(g.times(pointwise(g, hidden, channels, sigmoid), x));
    g.check("opencl", fused);
  }
  SECTION("of matrix products, with an activation after it") {
    const ValueId hidden =
        g.relu(g.matmul(g.mean(x, {1, 2}, false), g.random_constant({channels, example.hidden})));
    const ValueId gate = g.add(
        op::MatMul{true, sigmoid},
        {hidden, g.random_constant({channels, example.hidden}, -0.2, 0.2), g.random_constant({channels})});
    g.expose(g.add(op::Binary{BinaryFunction::mul, Activation::relu()},
                   {x, g.reshape(gate, {-1, 1, 1, channels})}));
    g.check("opencl", fused);
  }
  SECTION("but not where the gate is wanted too") {
    const ValueId gate = pointwise(g, pointwise(g, g.mean(x, {1, 2}), example.hidden), channels, sigmoid);
    g.expose(g.times(x, gate));
    g.expose(gate);
    g.check("opencl", {.step_count = 4});
  }
}

TEST_CASE("squeeze and excitation reads and writes halves", "[no-rusticl]") {
  Rewritten g;
  const ValueId x = pointwise(g, g.random_input({2, 6, 5, 8}), 40);
  const ValueId gate = pointwise(g, pointwise(g, g.mean(x, {1, 2}), 6), 40, {UnaryFunction::sigmoid});
  g.expose(pointwise(g, g.times(x, gate), 8));
  g.check("opencl", {.options = in_half.options, .tolerance = in_half.tolerance, .step_count = 3});
}

}  // namespace
}  // namespace inlay::test
