#include <limits>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

using enum DataType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

ValueId binary(Case& c, BinaryFunction function, ValueId a, ValueId b) {
  return c.add(op::Binary{function}, {a, b});
}

TEST_CASE("every unary function on floats") {
  Case c;
  const ValueId wide = c.random_input({83}, f32, -4, 4);
  const ValueId special = c.fed_input(tensor_of(f32, {5}, {not_a_number, infinity, -infinity, 0, 2.5}));
  for (int number = 0; number <= static_cast<int>(UnaryFunction::is_inf); ++number) {
    const Activation function{static_cast<UnaryFunction>(number), 0.25F, 0.75F};
    if (function.function == UnaryFunction::bitwise_not || function.function == UnaryFunction::logical_not)
      continue;
    c.expose(c.add(op::Unary{function}, {wide}));
    if (!function.is_fusable()) c.expose(c.add(op::Unary{function}, {special}));
  }
  check_on_every_machine(c);
}

TEST_CASE("sines of large angles, and constant powers") {
  Case c;
  for (const double limit : {1e-3, 1e2, 1e4, 1e9}) {
    const ValueId x = c.random_input({500}, f32, -limit, limit);
    for (const UnaryFunction function : {UnaryFunction::sin, UnaryFunction::cos, UnaryFunction::atan})
      c.expose(c.add(op::Unary{{function}}, {x}));
  }
  const ValueId bases = c.fed_input(tensor_of(f32, {6}, {0, 0.02, 1, 7, -3, infinity}));
  for (const double exponent : {-2.0, -1.0, -0.75, -0.5, 0.3, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0})
    c.expose(binary(c, BinaryFunction::pow, bases, c.scalar(f32, exponent)));
  check_on_every_machine(c, {.tolerance = 1e-6});
}

TEST_CASE("every binary function on every common type") {
  for (const DataType type : {f32, f16, i8, u8, i16, i32, u32, i64}) {
    Case c;
    const bool is_unsigned = type == u8 || type == u32;
    const ValueId a = c.random_input({3, 37}, type, is_unsigned ? 0 : -100, 100);
    const ValueId b = c.random_input({37}, type, 1, 40);
    const ValueId negative = c.add(op::Unary{{UnaryFunction::neg}}, {b});
    for (int number = 0; number <= static_cast<int>(BinaryFunction::greater_equal); ++number) {
      const auto function = static_cast<BinaryFunction>(number);
      const bool on_bits = function >= BinaryFunction::bitwise_and && function <= BinaryFunction::shift_right;
      const bool on_reals = function == BinaryFunction::pow || function == BinaryFunction::atan2 ||
                            function == BinaryFunction::prelu;
      if (is_float(type) ? on_bits : on_reals) continue;
      c.expose(binary(c, function, a, b));
      c.expose(binary(c, function, a, negative));
    }
    c.expose(c.add(op::Binary{BinaryFunction::mul, Activation::relu()}, {a, b}));
    c.check("cpu", {.tolerance = type == f16 ? 1e-3 : 1e-5});
  }
}

TEST_CASE("NaN wins a minimum or a maximum from either side") {
  Case c;
  const ValueId a = c.fed_input(tensor_of(f32, {3}, {not_a_number, 1, 2}));
  const ValueId b = c.fed_input(tensor_of(f32, {3}, {1, not_a_number, 3}));
  c.expose(binary(c, BinaryFunction::min, a, b));
  c.expose(binary(c, BinaryFunction::max, a, b));
  check_on_every_machine(c);
}

TEST_CASE("casts between all types") {
  Case c;
  const ValueId extremes = c.fed_input(tensor_of(f32, {6}, {not_a_number, 3e9, -3e9, 1e30, -300.7, 0}));
  for (int to = 0; to < detail::data_type_count; ++to)
    c.expose(c.add(op::Cast{static_cast<DataType>(to)}, {extremes}));
  for (int from = 0; from < detail::data_type_count; ++from) {
    const auto type = static_cast<DataType>(from);
    const ValueId x = c.random_input({35}, type, 0, type == boolean ? 1 : 127);
    for (int to = 0; to < detail::data_type_count; ++to)
      c.expose(c.add(op::Cast{static_cast<DataType>(to)}, {x}));
  }
  c.check("cpu", {.tolerance = 0});
}

TEST_CASE("every broadcast axis of either operand") {
  for (const Shape& full : {Shape{2, 3, 5}, Shape{3, 41, 67}, Shape{2, 3, 2500}}) {
    Case c;
    std::vector<ValueId> operands;
    for (int ones = 0; ones < 8; ++ones) {
      Shape shape = full;
      for (int axis = 0; axis < 3; ++axis) {
        if ((ones >> axis & 1) != 0) shape[axis] = 1;
      }
      operands.push_back(c.random_input(shape));
    }
    for (std::size_t a = 0; a < 8; ++a) {
      for (std::size_t b = 0; b < 8; ++b) {
        if ((a & b) == 0) c.expose(binary(c, BinaryFunction::sub, operands[a], operands[b]));
      }
    }
    c.check("cpu");
  }
}

TEST_CASE("a tree of element-wise nodes is one pass") {
  for (const std::int64_t rows : {1, 1500}) {
    Case c;
    const ValueId x = c.random_input({rows, 21});
    const ValueId y = c.random_input({rows, 21});
    const ValueId shared = binary(c, BinaryFunction::mul, x, c.random_constant({21}));
    const ValueId cube = binary(c, BinaryFunction::pow, y, c.scalar(f32, 3));
    const ValueId above = binary(c, BinaryFunction::greater, shared, c.random_input({rows, 1}));
    const ValueId chosen =
        c.add(op::Where{}, {above, c.add(op::Unary{{UnaryFunction::tanh}}, {shared}), cube});
    c.expose(binary(c, BinaryFunction::sub, chosen, c.add(op::Cast{f32}, {above})));
    check_on_every_machine(c, {.step_count = 1});
  }
}

TEST_CASE("a value that is exposed or broadcast ends its pass") {
  Case c;
  const ValueId exposed = c.add(op::Unary{{UnaryFunction::exp}}, {c.random_input({4, 9})});
  const ValueId small = c.add(op::Unary{{UnaryFunction::sin}}, {c.random_input({4, 1})});
  c.expose(binary(c, BinaryFunction::sub, exposed, small));
  c.expose(exposed);
  c.check("cpu", {.step_count = 3});
}

TEST_CASE("a chain longer than one program") {
  Case c;
  ValueId x = c.random_input({50}, i16, -9, 9);
  for (int link = 0; link < 40; ++link)
    x = binary(c, BinaryFunction::sub, c.random_input({50}, i16, -9, 9), x);
  c.expose(x);
  c.check("cpu", {.step_count = 3});
}

TEST_CASE("element-wise nodes read views where they lie") {
  Case c;
  const ValueId x = c.random_input({40, 600});
  const auto slice = [&](std::int64_t start, std::int64_t end, std::int64_t step) {
    return c.add(op::Slice{},
                 {x, c.integers({start}), c.integers({end}), c.integers({1}), c.integers({step})});
  };
  c.expose(binary(c, BinaryFunction::mul, slice(1, 600, 2), slice(299, -601, -1)));
  c.expose(c.add(op::Unary{{UnaryFunction::sigmoid}}, {slice(7, 20, 1)}));
  const ValueId filled = c.add(op::Expand{}, {c.random_input({1}), c.integers({3, 500})});
  c.expose(c.add(op::Unary{{UnaryFunction::tanh}}, {filled}));
  check_on_every_machine(c);
}

TEST_CASE("an integer divisor of zero fails the run") {
  Case c;
  c.expose(binary(c, BinaryFunction::div, c.integers({1, 2}), c.fed_input(tensor_of(i64, {2}, {1, 0}))));
  expect_failed_run(c, "divided by zero");
}

}  // namespace
}  // namespace inlay::test
