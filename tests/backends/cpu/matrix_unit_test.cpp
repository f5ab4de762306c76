// Integer products that are large enough for a matrix unit. Those in bfloat16 are in precision_test.cpp.

#include "kernels/cpu/matrix/matrix_unit.hpp"

#include "tests/backends/cpu/quantized/quantized.hpp"

namespace inlay::test {
namespace {

using enum DataType;
using enum Scales;

// Float results show an error of one in a sum, which a step of a byte would hide.
const Arithmetic forms[] = {
    {i8, i8, i8, per_channel, Activation::clamp(-0.5F, 2)},
    {u8, u8, u8, shared_zero},
    {u8, i8, f32, symmetric},
    {i8, u8, f32, zero_per_channel},
    {i16, i8, i16, per_channel, {}, true},
};

const detail::cpu::MatrixUnit& required_unit() {
  const detail::cpu::MatrixUnit* unit = detail::cpu::int8_unit(detail::cpu::best_isa());
  if (unit == nullptr) SKIP("this processor has no matrix unit for bytes");
  return *unit;
}

void check_on_unit(const Case& c) {
  for (const int threads : {1, 3, 8}) {
    c.check("cpu", {.options = detail::text(R"({"cpu": {"threads": )", threads, "}}"),
                    .tolerance = 1e-6,
                    .steps = 0,
                    .algorithm = required_unit().remark});
  }
}

TEST_CASE("a matrix unit takes any number of rows, columns and steps") {
  const struct {
    std::int64_t rows, depth, columns;
  } sizes[] = {{16, 1024, 64}, {17, 513, 131}, {33, 1000, 33}, {49, 457, 48},  {70, 200, 77},
               {523, 64, 32},  {70, 256, 130}, {300, 100, 40}, {1030, 128, 33}};
  for (const Arithmetic& form : forms) {
    for (const auto [rows, depth, columns] : sizes) {
      CAPTURE(&form - forms, rows, depth, columns);
      check_on_unit(matmul_case({rows, depth}, {depth, columns}, false, form));
    }
  }
}

TEST_CASE("a matrix unit takes weights that pass the second-level cache") {
  check_on_unit(matmul_case({18, 4200}, {150, 4200}, true));
}

TEST_CASE("a matrix unit takes every kind of window") {
  for (const Arithmetic& form : forms) {
    CAPTURE(&form - forms);
    check_on_unit(conv_case({1, 27, 25, 3}, {40, {7, 7}, same_window({2, 2})}, form));
    check_on_unit(conv_case({2, 7, 6, 42}, {70, {3, 3}, same_window({}, {2, 2}), 2}, form));
    check_on_unit(conv_case({1, 19, 22, 101}, {99, {1, 1}, same_window({2, 2})}, form));
  }
}

TEST_CASE("a matrix unit takes pixels that are whole vectors") {
  for (const Arithmetic& form : forms) {
    CAPTURE(&form - forms);
    check_on_unit(conv_case({2, 7, 7, 64}, {40, {3, 3}, same_window()}, form));
    check_on_unit(conv_case({1, 5, 13, 128}, {64, {2, 3}, same_window({}, {2, 2}), 2}, form));
  }
  check_on_unit(conv_case({2, 14, 13, 64}, {40, {3, 3}, same_window({2, 2})}, forms[0]));
  check_on_unit(conv_case({1, 41, 70, 64}, {32, {4, 3}, same_window({3, 2}, {2, 1})}, forms[1]));
  check_on_unit(conv_case({1, 3, 9, 20, 64}, {32, {2, 2, 3}, same_window({1, 2, 3})}, forms[2]));
  check_on_unit(conv_case({1, 25, 23, 64}, {32, {1, 2}, same_window()}, forms[0]));
  check_on_unit(conv_case({1, 2, 600, 64}, {32, {1, 2}, same_window()}, forms[0]));
}

TEST_CASE("a matrix unit reads unsigned rows where they lie") {
  for (const std::int64_t rows : {31, 32, 33, 49, 530}) {
    CAPTURE(rows);
    Case c;
    // The zero point is that of a ReLU's results, which needs no terms.
    const ValueId x = c.fed_input(full_range(u8, {rows, 192}, 3), quantized(1.0F / 256, 0));
    const ValueId weights =
        c.constant(full_range(i8, {192, 200}, 7), weight_quantization(i8, per_channel, 1, 200, 0.2));
    c.expose(c.add(op::MatMul{}, {x, weights}, stored_as(u8, 3)));
    check_on_unit(c);
  }
}

TEST_CASE("weights that are packed for a matrix unit also serve a few rows") {
  required_unit();
  for (const std::int64_t rows : {1, 7}) {
    matmul_case({rows, 200}, {200, 77}, false, {.hide_sizes = true})
        .check("cpu", {.steps = 0, .algorithm = "dot products"});
  }
}

TEST_CASE("a matrix unit is exact on the largest bytes") {
  Case c;
  const ValueId x = c.fed_input(random_tensor(u8, {16, 9000}, 1, 255, 255), quantized(1, 0));
  c.expose(c.add(op::MatMul{}, {x, c.constant(random_tensor(i8, {9000, 32}, 1, -128, -128), quantized(1, 0))},
                 {i32, quantized(1, 0)}));
  check_on_unit(c);
}

}  // namespace
}  // namespace inlay::test
