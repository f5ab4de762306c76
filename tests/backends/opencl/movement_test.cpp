#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TEST_CASE("transposes, tiled and plain") {
  struct Example {
    Shape shape;
    std::vector<std::int64_t> permutation;
    const char* algorithm;
  };
  const Example example =
      GENERATE(Example{{2, 35, 3, 41}, {0, 3, 2, 1}, "tiled"}, Example{{64, 32}, {1, 0}, "tiled"},
               Example{{2, 3, 9, 10}, {0, 2, 3, 1}, "strided"},
               Example{{2, 3, 2, 3, 2, 3, 4}, {5, 3, 1, 4, 2, 0, 6}, "strided"});
  Case c;
  c.expose(
      c.add(op::Transpose{example.permutation}, {c.random_input(example.shape, GENERATE(f32, u8), 0, 200)}));
  c.check("opencl", {.tolerance = 0, .algorithm = example.algorithm});
}

TEST_CASE("slices start anywhere and run backwards; an expand repeats") {
  Case c;
  const ValueId x = c.random_input({5, 13}, GENERATE(f32, i64), -99, 99);
  c.expose(c.add(op::Slice{}, {x, c.integers({1, 1}), c.integers({4, 10})}));
  c.expose(c.add(op::Slice{},
                 {x, c.integers({4, 12}), c.integers({0, 0}), c.integers({0, 1}), c.integers({-2, -1})}));
  c.expose(c.add(op::Expand{}, {c.random_input({3, 1}), c.integers({2, 3, 9})}));
  c.check("opencl", {.tolerance = 0});
}

TEST_CASE("a concat of more parts than one launch takes, some empty") {
  const int axis = GENERATE(0, 1, 2);
  Case c;
  std::vector<ValueId> parts;
  for (int i = 0; i < 17; ++i) {
    Shape shape{2, 3, 4};
    shape[axis] = i % 6;
    parts.push_back(c.random_input(shape));
  }
  c.expose(c.add(op::Concat{axis}, parts));
  c.check("opencl", {.tolerance = 0});
}

TEST_CASE("every mode of padding, with cropping") {
  using enum op::PadMode;
  const op::Pad pad{GENERATE(constant, edge, reflect, symmetric, wrap)};
  Case c;
  const ValueId x = c.random_input({2, 4, 5, 6});
  c.expose(c.add(pad, {x, c.integers({0, 2, -1, 0, 0, 1, 3, 0}), c.random_input({})}));
  c.expose(c.add(pad, {x, c.integers({1, 0, 0, 2, 0, 0, 0, 3})}));
  const ValueId bytes = c.fed_input(random_tensor(i8, {3, 5}, 1, -128, 127), quantized(0.1F, -9));
  c.expose(c.add(pad, {bytes, c.integers({1, 2, 0, 1})}));
  c.check("opencl", {.tolerance = 0, .steps = 0});
}

TEST_CASE("gathers by slices, elements and tuples") {
  const DataType index = GENERATE(i32, i64);
  Case c;
  const ValueId x = c.random_input({3, 5, 7});
  for (const int axis : {0, 1, -1})
    c.expose(c.add(op::Gather{axis}, {x, c.random_input({2, 4}, index, -3, 2)}));
  c.expose(c.add(op::Gather{1}, {x, c.integers({4, -5, 2, 2})}));
  c.expose(c.add(op::GatherElements{1}, {x, c.random_input({2, 9, 6}, index, -5, 4)}));
  c.expose(c.add(op::GatherND{0}, {x, c.random_input({4, 2}, index, -3, 2)}));
  c.expose(c.add(op::GatherND{1}, {x, c.random_input({3, 6, 2}, index, -5, 4)}));
  c.check("opencl", {.tolerance = 0});
}

TEST_CASE("scattered updates that collide apply in order") {
  const auto function =
      GENERATE(op::ScatterFunction::replace, op::ScatterFunction::add, op::ScatterFunction::max);
  Case c;
  const ValueId x = c.random_input({4, 5, 3});
  c.expose(c.add(op::ScatterElements{1, function},
                 {x, c.random_input({3, 20, 2}, i64, -5, 4), c.random_input({3, 20, 2})}));
  c.expose(c.add(op::ScatterND{function}, {x, c.random_input({50, 2}, i32, -4, 3), c.random_input({50, 3})}));
  c.check("opencl");
}

TEST_CASE("an index out of range is an error that names its node, and the next run is right") {
  const double bad = GENERATE(4.0, -5.0, 4294967296.0);
  const bool gathers = GENERATE(true, false);
  Case c;
  const ValueId x = c.random_input({4});
  const ValueId indices = c.random_input({4}, i64, 0, 3);
  c.name_nodes("lookup");
  c.expose(gathers ? c.add(op::Gather{}, {x, indices}) : c.add(op::ScatterElements{}, {x, indices, x}));
  Runner runner = load_on_device(c).runner().value();
  const AnyTensor table = tensor_of(f32, {4}, {10, 11, 12, 13});
  const std::string error = run(runner, {table, tensor_of(i64, {4}, {0, bad, 1, 2})});
  CHECK(error.find("out of range") != std::string::npos);
  CHECK(error.find("lookup") != std::string::npos);
  REQUIRE(run(runner, {table, tensor_of(i64, {4}, {-1, 2, 1, 0})}).empty());
  CHECK(elements_of(runner.output(0).value()) == std::vector<double>{13, 12, 11, 10});
}

TEST_CASE("a range whose length is an input") {
  Case c;
  c.expose(
      c.add(op::Range{}, {c.scalar(f32, 1), c.fed_input(tensor_of(f32, {}, {3000})), c.scalar(f32, 0.5)}));
  c.check("opencl", {.tolerance = 0});
}

}  // namespace
}  // namespace inlay::test
