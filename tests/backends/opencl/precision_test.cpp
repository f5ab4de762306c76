// Which values "precision": "fp16" stores as half, and that kernels read and write them.

#include <limits>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

/// A value that the policy stores as half.
ValueId activation(Case& c, const Shape& shape) {
  return c.add(op::Softmax{}, {c.random_input(shape, f32, -2, 2)});
}

TEST_CASE("halves pass through each kind of kernel") {
  Case c;
  const ValueId x = activation(c, {2, 9, 10, 8});
  const ValueId filtered =
      c.add(op::Conv{.groups = 8}, {x, c.random_constant({8, 2, 2, 1}), c.random_constant({8})});
  const ValueId pooled = c.add(op::Pool{.kernel = {2, 2}}, {filtered});
  const ValueId normal = c.add(op::Normalize{}, {pooled, c.random_constant({8}), c.random_constant({8})});
  const ValueId joined = c.add(op::Concat{3}, {normal, c.random_constant({2, 7, 8, 3})});
  const ValueId padded = c.add(op::Pad{op::PadMode::reflect}, {joined, c.integers({0, 1, 1, 0, 0, 1, 1, 0})});
  c.expose(c.add(op::Binary{BinaryFunction::sub},
                 {c.add(op::Transpose{{0, 3, 1, 2}}, {padded}), c.random_input({10})}));
  c.expose(c.add(op::Reduce{op::ReduceFunction::mean}, {x, c.integers({1, 2})}));
  c.check("opencl", in_half);

  // Rounding to half shows in the answer, so the values really were halves.
  Options options = shared_runtime().options().with(only_opencl).value();
  options.precision = Precision::fp16;
  Runner runner = shared_runtime().load(c.built(), options).value().runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  CHECK(relative_error(runner.output(0).value(), c.oracle().value()[0]) > 2e-5);
}

TEST_CASE("squares and masks stay out of half") {
  Case c;
  const ValueId large =
      c.add(op::Unary{Activation::clamp(-900, 900)}, {c.random_input({4, 32}, f32, 700, 900)});
  const ValueId squares = c.add(op::Binary{BinaryFunction::mul}, {large, large});
  c.expose(c.add(op::Reduce{op::ReduceFunction::max}, {squares, c.integers({1})}));

  const ValueId kept = c.add(op::Cast{f32}, {c.fed_input(tensor_of(i64, {2, 1}, {0, 1}))});
  const ValueId mask =
      c.add(op::Binary{BinaryFunction::mul}, {kept, c.scalar(f32, std::numeric_limits<float>::lowest())});
  c.expose(c.add(op::Softmax{}, {c.add(op::Binary{}, {activation(c, {2, 8}), mask})}));
  c.check("opencl", in_half);
}

TEST_CASE("a value that leaves through a view, or is reinterpreted, stays fp32") {
  Case c;
  c.expose(c.add(op::Transpose{}, {activation(c, {9, 8})}));
  const ValueId bits = c.add(op::Reinterpret{}, {activation(c, {8})}, {i32});
  const ValueId copied = c.add(op::Concat{}, {bits, bits});
  c.expose(c.add(op::Reinterpret{}, {copied}, {f32}));
  c.check("opencl", {.options = in_half.options});
}

}  // namespace
}  // namespace inlay::test
