#include <algorithm>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

using enum DataType;

constexpr DataType one_of_each_width[] = {u8, i16, f32, i64};

void check_exactly(const Case& c) {
  for (const char* options : {R"({"cpu": {"threads": 1}})", R"({"cpu": {"threads": 3}})"})
    c.check("cpu", {.options = options, .tolerance = 0});
}

TEST_CASE("every permutation of elements of every width") {
  for (const DataType type : one_of_each_width) {
    Case c;
    for (const Shape& shape : {Shape{2, 19, 35}, Shape{3, 1, 70}, Shape{5, 4, 3}}) {
      const ValueId x = c.random_input(shape, type, 0, 255);
      std::vector<std::int64_t> permutation{0, 1, 2};
      while (std::next_permutation(permutation.begin(), permutation.end()))
        c.expose(c.add(op::Transpose{permutation}, {x}));
    }
    for (const std::int64_t narrow : {2, 3})
      c.expose(c.add(op::Transpose{}, {c.random_input({37, narrow}, type, 0, 255)}));
    check_exactly(c);
  }
}

TEST_CASE("large copies are shared between threads") {
  Case c;
  const ValueId x = c.random_input({2, 201, 203});
  c.expose(c.add(op::Transpose{{0, 2, 1}}, {x}));
  c.expose(c.add(op::Transpose{{1, 2, 0}}, {x}));
  c.expose(c.add(op::Concat{0}, {x, x}));
  c.expose(c.add(op::Gather{1}, {x, c.random_input({150}, i32, -201, 200)}));
  check_exactly(c);
}

TEST_CASE("slices of every short length, and expansions") {
  Case c;
  const ValueId bytes = c.random_input({3, 300}, u8, 0, 255);
  for (const std::int64_t length : {1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 33, 64, 65, 256, 257})
    c.expose(c.add(op::Slice{}, {bytes, c.integers({-length}), c.integers({300}), c.integers({1})}));
  for (const DataType type : one_of_each_width) {
    const ValueId x = c.random_input({4, 1, 5}, type, 0, 255);
    c.expose(c.add(op::Slice{},
                   {x, c.integers({-1, -1}), c.integers({0, -9}), c.integers({0, 2}), c.integers({-1, -2})}));
    c.expose(c.add(op::Expand{}, {x, c.integers({2, 4, 3, 5})}));
    c.expose(c.add(op::Expand{}, {c.random_input({3, 1}, type, 0, 255), c.integers({3, 35})}));
  }
  check_exactly(c);
}

TEST_CASE("concatenation along every axis, of views and empty parts") {
  Case c;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<ValueId> parts{c.add(op::Transpose{}, {c.random_input({6, 5, 4})})};
    for (const std::int64_t size : {1, 0, 3}) {
      Shape shape{4, 5, 6};
      shape[axis] = size;
      parts.push_back(c.random_input(shape));
    }
    c.expose(c.add(op::Concat{axis}, parts));
  }
  check_exactly(c);
}

TEST_CASE("every padding mode, with crops and with pads wider than the input") {
  using enum op::PadMode;
  Case c;
  const ValueId x = c.random_input({3, 4, 5});
  const ValueId stored = c.fed_input(random_tensor(u8, {3, 4, 5}, 7, 0, 255), quantized(0.5F, 77));
  for (const op::PadMode mode : {constant, edge, reflect, symmetric, wrap}) {
    for (const std::vector<std::int64_t>& pads :
         {std::vector<std::int64_t>{1, 2, 0, 0, 1, 3}, {-1, 9, -2, 2, -1, 11}, {0, -3, 0, 0, 2, 0}}) {
      c.expose(c.add(op::Pad{mode}, {x, c.integers(pads), c.random_input({})}));
      c.expose(c.add(op::Pad{mode}, {stored, c.integers(pads)}));
    }
  }
  c.expose(c.add(op::Pad{}, {x, c.integers({-4, 0, 0, 3, 0, 0})}));
  c.check("cpu", {.tolerance = 0, .steps = 0});
}

TEST_CASE("gathers with fed and with constant indices") {
  for (const bool fed : {true, false}) {
    Case c;
    const auto indices = [&](const AnyTensor& tensor) {
      return fed ? c.fed_input(tensor) : c.constant(tensor);
    };
    for (const DataType type : one_of_each_width) {
      const ValueId x = c.random_input({4, 4, 4}, type, 0, 255);
      for (int axis = 0; axis < 3; ++axis) {
        c.expose(c.add(op::Gather{axis}, {x, indices(random_tensor(i64, {2, 3}, axis, -4, 3))}));
        c.expose(c.add(op::Gather{axis}, {x, indices(tensor_of(i32, {4}, {2, 3, 0, 1}))}));
        c.expose(c.add(op::GatherElements{axis}, {x, indices(random_tensor(i32, {3, 2, 3}, axis, -4, 3))}));
        c.expose(c.add(op::GatherND{axis / 2},
                       {x, indices(random_tensor(i64, {4, 2, 1 + axis % 2}, axis, -4, 3))}));
      }
    }
    check_exactly(c);
  }
}

TEST_CASE("scatters apply repeated indices in order") {
  using enum op::ScatterFunction;
  Case c;
  for (const DataType type : {f32, i64}) {
    const auto random = [&](const Shape& shape) { return c.random_input(shape, type, -5, 5); };
    const ValueId x = random({3, 4, 9});
    for (const op::ScatterFunction function : {replace, add, mul, min, max}) {
      const ValueId first = c.add(op::ScatterElements{1, function},
                                  {x, c.random_input({2, 6, 5}, i32, -4, 3), random({2, 6, 5})});
      const ValueId second =
          c.add(op::ScatterND{function}, {first, c.random_input({7, 2}, i64, -3, 2), random({7, 9})});
      const ValueId neighbours = c.constant(tensor_of(i64, {4, 2}, {1, 3, 2, 0, 0, 1, 0, 2}));
      c.expose(c.add(op::ScatterND{function}, {second, neighbours, random({4, 9})}));
    }
  }
  c.check("cpu");
}

TEST_CASE("an index that is out of range fails the run") {
  for (const bool fed : {true, false}) {
    Case c;
    const AnyTensor indices = tensor_of(i64, {2}, {0, -4});
    c.expose(c.add(op::Gather{}, {c.random_input({3, 2}), fed ? c.fed_input(indices) : c.constant(indices)}));
    expect_failed_run(c, "the index -4 is out of range");
  }
}

}  // namespace
}  // namespace inlay::test
