#include <limits>

#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

void check_product(const Shape& a, const Shape& b, bool transpose_b = false) {
  for (const bool constant : {true, false}) {
    CAPTURE(to_string(a), to_string(b), constant);
    Case c;
    const ValueId left = c.random_input(a);
    c.expose(c.add(op::MatMul{transpose_b}, {left, constant ? c.random_constant(b) : c.random_input(b)}));
    check_on_every_machine(c);
  }
}

TEST_CASE("every tile of the matrix kernel") {
  Case c;
  for (std::int64_t rows = 1; rows <= 13; ++rows) {
    const ValueId a = c.random_input({rows, 7 + rows});
    for (const std::int64_t columns : {3, 8, 12, 16, 27, 32, 48, 64, 77}) {
      c.expose(c.add(op::MatMul{.activation = Activation::clamp(-1, 2)},
                     {a, c.random_constant({7 + rows, columns}), c.random_constant({columns}),
                      c.random_input({rows, columns})}));
    }
  }
  check_on_every_machine(c, {.algorithm = "gemm"});
}

TEST_CASE("products that are cut into blocks finish each result once") {
  const auto check = [](std::int64_t rows, std::int64_t depth, std::int64_t columns, bool constant) {
    Case c;
    const ValueId a = c.random_input({rows, depth}, DataType::f32, -0.2, 0.2);
    const ValueId b = constant ? c.random_constant({columns, depth}) : c.random_input({columns, depth});
    c.expose(
        c.add(op::MatMul{true, {UnaryFunction::gelu}},
              {a, b, c.random_input({columns}), c.random_input({rows, columns}), c.random_input({columns})}));
    check_on_every_machine(c);
  };
  for (const bool constant : {true, false}) {
    check(15, 701, 83, constant);
    check(251, 9, 35, constant);
    check(2, 130, 1030, constant);
    check(1, 50, 600, constant);
  }
}

TEST_CASE("matrix products broadcast, and take vectors") {
  check_product({2, 3, 17, 20}, {20, 33});
  check_product({2, 1, 17, 20}, {3, 20, 33});
  check_product({17, 20}, {2, 3, 33, 20}, true);
  check_product({4, 40, 30}, {4, 30, 50});
  check_product({5, 1, 37}, {5, 37, 21});
  check_product({37}, {2, 37, 21});
  check_product({3, 9, 37}, {37});
  check_product({37}, {37});
  check_product({4, 0}, {0, 5});
}

TEST_CASE("matrix products read transposed views in place") {
  Case c;
  const ValueId a = c.add(op::Transpose{{0, 2, 1, 3}}, {c.random_input({2, 19, 3, 10})});
  const ValueId b = c.add(op::Transpose{{0, 3, 1, 2}}, {c.random_input({2, 10, 21, 3})});
  c.expose(c.add(op::MatMul{}, {a, b}));
  check_on_every_machine(c);
}

TEST_CASE("NaN passes through a product's bounds") {
  Case c;
  const ValueId a =
      c.fed_input(tensor_of(DataType::f32, {2, 1}, {std::numeric_limits<double>::quiet_NaN(), 1}));
  c.expose(c.add(op::MatMul{.activation = Activation::clamp(0, 6)}, {a, c.random_constant({1, 67})}));
  check_on_every_machine(c);
}

TEST_CASE("fused attention") {
  const auto check = [](const Shape& q, const Shape& k, std::int64_t value_depth, const Shape& mask) {
    CAPTURE(to_string(q), to_string(k), to_string(mask));
    Case c;
    c.expose(c.add(op::Attention{.scale = 0.7F},
                   {c.random_input(q), c.random_input(k), c.random_input({k[0], k[1], k[2], value_depth}),
                    mask.rank() == 0 ? no_value : c.random_input(mask, DataType::f32, -3, 3)}));
    check_on_every_machine(c, {.algorithm = "fused attention"});
  };
  check({2, 53, 2, 16}, {2, 37, 2, 16}, 16, {});
  check({2, 9, 3, 5}, {1, 531, 1, 5}, 19, {2, 1, 1, 531});
  check({1, 101, 1, 12}, {1, 64, 1, 12}, 8, {101, 64});
  check({2, 1, 4, 20}, {2, 45, 4, 20}, 11, {2, 4, 1, 45});
  check({1, 7, 2, 8}, {1, 3, 2, 8}, 8, {7, 1});
}

TEST_CASE("attention rows that are masked out give NaN, or zeros on request") {
  constexpr double out = -std::numeric_limits<double>::infinity();
  for (const bool zeros : {false, true}) {
    Case c;
    const ValueId x = c.random_input({1, 3, 2, 4});
    const ValueId mask =
        c.fed_input(tensor_of(DataType::f32, {3, 3}, {0, out, out, out, out, out, 0, 0, out}));
    c.expose(c.add(op::Attention{.zero_masked_rows = zeros}, {x, x, x, mask}));
    check_on_every_machine(c);
  }
}

}  // namespace
}  // namespace inlay::test
