#include <inlay/ops/experts.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

constexpr std::int64_t experts = 5;
constexpr std::int64_t columns = 37;
constexpr std::int64_t depth = 96;

ValueId constant(Case& c, DataType type, const Shape& shape, double low, double high) {
  return c.constant(random_tensor(type, shape, static_cast<unsigned>(shape.count()), low, high));
}

/// Everything but the weights, for tokens that choose three experts each.
std::vector<ValueId> routed(Case& c, std::int64_t tokens, std::int64_t rows_per_token) {
  return {c.random_input({tokens, rows_per_token, depth}), no_value, c.random_constant({experts, columns}),
          c.random_input({tokens, 3}, DataType::i64, 0, experts - 1)};
}

TEST_CASE("Experts of floats are read in place") {
  for (const DataType type : {DataType::f32, DataType::f16, DataType::bf16}) {
    for (const auto& [tokens, rows_per_token] : {std::pair{1, 1}, {4, 3}, {300, 1}}) {
      CAPTURE(type, tokens);
      Case c;
      std::vector<ValueId> inputs = routed(c, tokens, rows_per_token);
      inputs[op::product_weights] = constant(c, type, {experts * columns, depth}, -1, 1);
      c.expose(c.add(op::ExpertMatMul{experts}, inputs));
      check_on_every_machine(c, {.step_count = 1, .algorithm = "chosen experts"});
    }
  }
}

TEST_CASE("Experts of codes stay packed") {
  for (const op::BlockFormat& format : {op::BlockFormat{2, 16, depth}, {4, 32, depth}, {8, depth, depth}}) {
    for (const auto& [tokens, rows_per_token] : {std::pair{1, 3}, {300, 1}}) {
      CAPTURE(format.bits, tokens);
      constexpr std::int64_t rows = experts * columns;
      Case c;
      std::vector<ValueId> inputs = routed(c, tokens, rows_per_token);
      inputs[op::product_weights] = constant(c, DataType::u8, {rows, format.row_bytes()}, 0, 255);
      inputs.push_back(no_value);
      inputs.push_back(constant(c, DataType::f16, {rows, format.blocks()}, 0.01, 0.1));
      if (tokens > 1) inputs.push_back(constant(c, DataType::u8, {rows, format.zero_point_bytes()}, 0, 255));
      c.expose(c.add(op::ExpertMatMul{experts, format}, inputs));
      check_on_every_machine(c, {.tolerance = 1e-4, .step_count = 1, .algorithm = "-bit weights"});
    }
  }
}

TEST_CASE("Experts keep their scales when those of the first would fit 16 bits") {
  std::vector<double> scales(experts * columns, 0.1);
  std::fill_n(scales.begin(), columns, 0.125);
  Case c;
  std::vector<ValueId> inputs = routed(c, 4, 1);
  inputs[op::product_weights] = constant(c, DataType::u8, {experts * columns, depth}, 0, 255);
  inputs.push_back(no_value);
  inputs.push_back(c.constant(tensor_of(DataType::f32, {experts * columns, 1}, scales)));
  c.expose(c.add(op::ExpertMatMul{experts, {8, depth, depth}}, inputs));
  check_on_every_machine(c, {.tolerance = 1e-4});
}

TEST_CASE("Experts that do not exist cannot be chosen") {
  for (const double choice : {-1.0, double{experts}}) {
    Case c;
    c.expose(c.add(op::ExpertMatMul{experts},
                   {c.random_input({1, 1, depth}), c.random_constant({experts, depth}), no_value,
                    c.fed_input(tensor_of(DataType::i64, {1, 1}, {choice}))}));
    expect_failed_run(c, "out of range");
  }
}

}  // namespace
}  // namespace inlay::test
