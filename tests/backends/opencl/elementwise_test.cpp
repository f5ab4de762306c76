#include <cfloat>
#include <cmath>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/devices.hpp"
#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

ValueId unary(Case& c, UnaryFunction function, ValueId x, float alpha = 0, float beta = 0) {
  return c.add(op::Unary{{function, alpha, beta}}, {x});
}

ValueId binary(Case& c, BinaryFunction function, ValueId a, ValueId b) {
  return c.add(op::Binary{function}, {a, b});
}

// Sums keep the number of programs small: six terms share a fusion group, and so a compile.
void expose_sums(Case& c, const std::vector<ValueId>& terms) {
  constexpr std::size_t per_fusion = 6;
  for (std::size_t first = 0; first < terms.size(); first += per_fusion) {
    ValueId sum = terms[first];
    for (std::size_t i = first + 1; i < std::min(first + per_fusion, terms.size()); ++i) {
      sum = binary(c, BinaryFunction::add, sum, terms[i]);
    }
    c.expose(sum);
  }
}

TEST_CASE("every unary function of a float") {
  Case c;
  const ValueId wide = c.random_input({3, 37}, f32, -3, 3);
  const ValueId unit = c.random_input({3, 37}, f32, 0.1, 0.9);
  const ValueId large = c.random_input({3, 37}, f32, 1.1, 3);
  std::vector<ValueId> terms;
  for (int code = 1; code <= static_cast<int>(UnaryFunction::atanh); ++code) {
    using enum UnaryFunction;
    const auto function = static_cast<UnaryFunction>(code);
    const bool needs_unit =
        (function >= sqrt && function <= log) || (function >= tan && function <= acos) || function == atanh;
    terms.push_back(unary(c, function, function == acosh ? large : needs_unit ? unit : wide, 0.25F, 0.75F));
  }
  expose_sums(c, terms);
  c.check("opencl");
}

bool keeps_subnormals() {
  using namespace detail::opencl;
  const Api api = load_api().value();
  cl_device_fp_config abilities = 0;
  REQUIRE(api.clGetDeviceInfo(choose_device(list_devices(api), "any").value().id, CL_DEVICE_SINGLE_FP_CONFIG,
                              sizeof abilities, &abilities, nullptr) == CL_SUCCESS);
  return (abilities & CL_FP_DENORM) != 0;
}

std::vector<double> special_numbers() {
  std::vector<double> numbers{NAN};
  for (const float size : {0.0F, 1e-45F, 3e-41F, 1e-38F, FLT_MIN, 1e-20F, 0.1F, 0.5F, 1.0F, 1.7F, 2.0F, 3.0F,
                           95.0F, 1e20F, FLT_MAX, INFINITY})
    numbers.insert(numbers.end(), {size, -size});
  return numbers;
}

/// Holds each element of each output to `reference`, within a few units in its own last place.
void check_each_element(const Case& c, const std::vector<std::string>& names) {
  if (!keeps_subnormals()) SKIP("the device flushes subnormals");
  Runner runner = load_on_device(c).runner().value();
  REQUIRE(run(runner, c.fed()).empty());
  const std::vector<AnyTensor> wanted = c.oracle().value();
  for (std::size_t output = 0; output < wanted.size(); ++output) {
    const std::vector<double> got = elements_of(runner.output(output).value());
    const std::vector<double> want = elements_of(wanted[output]);
    for (std::size_t i = 0; i < want.size(); ++i) {
      const double allowed = 1e-5 * std::abs(want[i]) + (want[i] == 0 ? 0 : 2 * FLT_TRUE_MIN);
      const bool near = std::isfinite(want[i])
                            ? std::abs(got[i] - want[i]) <= allowed
                            : got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
      if (!near) FAIL_CHECK(names[output] << ", element " << i << ": " << got[i] << " for " << want[i]);
    }
  }
}

// Selecting by row puts three functions in a program, where a sum would hide their small results.
void expose_rows(Case& c, const std::vector<ValueId>& rows, std::int64_t rank) {
  Shape shape = Shape::filled(static_cast<int>(rank) + 1, 1);
  shape[0] = 3;
  const ValueId is_first = c.fed_input(tensor_of(boolean, shape, {1, 0, 0}));
  const ValueId is_second = c.fed_input(tensor_of(boolean, shape, {0, 1, 0}));
  for (std::size_t first = 0; first < rows.size(); first += 3) {
    const auto row = [&](std::size_t i) { return rows[std::min(first + i, rows.size() - 1)]; };
    c.expose(c.add(op::Where{}, {is_first, row(0), c.add(op::Where{}, {is_second, row(1), row(2)})}));
  }
}

TEST_CASE("unary functions of subnormals, infinities and other special numbers", "[no-oclgrind]") {
  const std::vector<double> numbers = special_numbers();
  Case c;
  const ValueId x = c.fed_input(tensor_of(f32, {std::ssize(numbers)}, numbers));
  std::vector<ValueId> rows;
  std::vector<std::string> names;
  for (int code = 1; code <= static_cast<int>(UnaryFunction::atanh); ++code) {
    const Activation function{static_cast<UnaryFunction>(code), 0.25F, 0.75F};
    if (rows.size() % 3 == 0) names.push_back(detail::text("three functions from ", function.label()));
    rows.push_back(c.add(op::Unary{function}, {x}));
  }
  expose_rows(c, rows, 1);
  check_each_element(c, names);
}

TEST_CASE("binary functions of each pair of special numbers", "[no-oclgrind]") {
  const std::vector<double> numbers = special_numbers();
  Case c;
  const ValueId a = c.fed_input(tensor_of(f32, {std::ssize(numbers), 1}, numbers));
  const ValueId b = c.fed_input(tensor_of(f32, {std::ssize(numbers)}, numbers));
  std::vector<ValueId> rows;
  std::vector<std::string> names;
  for (int code = 0; code <= static_cast<int>(BinaryFunction::atan2); ++code) {
    if (rows.size() % 3 == 0) names.push_back(detail::text("three functions from number ", code));
    rows.push_back(binary(c, static_cast<BinaryFunction>(code), a, b));
  }
  expose_rows(c, rows, 2);
  check_each_element(c, names);
}

TEST_CASE("subnormal constants reach the kernels whole") {
  Case c;
  const ValueId mask = c.fed_input(tensor_of(f32, {2, 2}, {0, 1, 0, 0}));
  const auto log = [&](ValueId x) { return unary(c, UnaryFunction::log, x); };
  c.expose(log(binary(c, BinaryFunction::add, mask, c.scalar(f32, 1e-45))));
  c.expose(binary(c, BinaryFunction::div, mask, binary(c, BinaryFunction::add, mask, c.scalar(f32, 1e-38))));
  const ValueId weights = c.constant(AnyView(tensor_of(f32, {2, 2}, {1, 2, 3, 4})));
  c.expose(log(c.add(op::MatMul{.activation = Activation::clamp(1e-44F, INFINITY)}, {mask, weights})));
  check_each_element(c, {"Log", "Div", "MatMul"});
}

// Oclgrind 21.10 widens a lane of a vector comparison to 255, where its own optimiser has made one.
TEST_CASE("every binary function, on floats and on integers", "[no-oclgrind]") {
  const DataType type = GENERATE(f32, i32);
  Case c;
  const ValueId a = c.random_input({5, 14}, type, -40, 40);
  const ValueId b = c.fed_input(tensor_of(type, {5, 1}, {1, 2, 3, 4, 5}));
  const ValueId negative = c.fed_input(tensor_of(type, {5, 1}, {-1, -2, -3, -7, -5}));
  std::vector<ValueId> terms;
  for (int code = 0; code <= static_cast<int>(BinaryFunction::greater_equal); ++code) {
    using enum BinaryFunction;
    const auto function = static_cast<BinaryFunction>(code);
    if (type == f32 ? function >= bitwise_and && function <= shift_right : function == atan2) continue;
    const ValueId result = binary(c, function, a, function >= div && function <= trunc_mod ? negative : b);
    if (function == pow) {
      c.expose(result);
    } else {
      terms.push_back(detail::gives_boolean(function) ? c.add(op::Cast{type}, {result}) : result);
    }
  }
  expose_sums(c, terms);
  c.check("opencl");
}

TEST_CASE("a fusion group with broadcasts and a transposed operand is one launch") {
  const Shape shape = GENERATE(Shape{2, 3, 8}, Shape{3, 5, 7}, Shape{1, 1, 1});
  Case c;
  const ValueId x = c.random_input(shape);
  const ValueId turned = c.add(op::Transpose{}, {c.random_input({shape[2], 1, shape[0]})});
  const ValueId gate = unary(c, UnaryFunction::sigmoid, binary(c, BinaryFunction::sub, x, turned));
  const ValueId scaled = binary(c, BinaryFunction::div, gate, c.random_constant({shape[1], 1}, 1, 2));
  c.expose(binary(c, BinaryFunction::max, scaled, gate));
  c.check("opencl", {.step_count = 1});
}

TEST_CASE("a value with a reader outside its fusion group is still written") {
  Case c;
  const ValueId shared = unary(c, UnaryFunction::abs, c.random_input({9}));
  c.expose(unary(c, UnaryFunction::abs, binary(c, BinaryFunction::sub, shared, c.random_input({9}))));
  c.expose(shared);
  c.check("opencl", {.step_count = 2});
}

TEST_CASE("an attention mask is built from int64 and booleans in one launch") {
  Case c;
  const ValueId mask = c.random_input({2, 1, 13}, i64, 0, 1);
  const ValueId places = c.random_input({13, 1}, i64, -3, 3);
  const ValueId early =
      unary(c, UnaryFunction::logical_not, binary(c, BinaryFunction::less, places, c.scalar(i64, 0)));
  const ValueId kept = binary(c, BinaryFunction::bitwise_and, c.add(op::Cast{boolean}, {mask}), early);
  c.expose(c.add(op::Where{}, {kept, c.scalar(f32, 0), c.scalar(f32, -INFINITY)}));
  c.check("opencl", {.step_count = 1});
}

TEST_CASE("casts saturate, wrap and drop NaN as the operator says") {
  Case c;
  const ValueId x = c.fed_input(tensor_of(f32, {9}, {-1e20, -300.7, -0.9, 0, 1.5, 300.7, 70000, 3e9, NAN}));
  for (const DataType type : {u8, u32, i64, f16}) c.expose(c.add(op::Cast{type}, {x}));
  c.check("opencl");
}

TEST_CASE("quantising rounds ties to even, per tensor and per axis") {
  Case c;
  const ValueId x = c.fed_input(tensor_of(f32, {2, 3}, {0.25, 0.75, -1.25, 1000, -1000, 1.3}));
  const auto per_axis = std::make_shared<const Quantization>(Quantization{{0.5F, 0.1F, 2}, {1, -3, 7}, 1});
  const ValueId columns = c.add(op::Quantize{}, {x}, {i8, per_axis});
  c.expose(c.add(op::Quantize{}, {x}, {u8, quantized(0.5F, 3)}));
  c.expose(columns);
  c.expose(c.add(op::Dequantize{}, {columns}));
  c.check("opencl", {.steps = 0});
}

TEST_CASE("quantised addition") {
  Case c;
  const ValueId a = c.fed_input(random_tensor(i8, {3, 20}, 1, -128, 127), quantized(0.05F, -7));
  const ValueId b = c.fed_input(random_tensor(i8, {20}, 2, -128, 127), quantized(0.02F, 30));
  c.expose(c.add(op::Binary{BinaryFunction::add, Activation::relu()}, {a, b}, {i8, quantized(0.03F, -100)}));
  c.check("opencl");
}

TEST_CASE("an integer divisor of zero is an error, and the next run is right") {
  Case c;
  const ValueId a = c.random_input({3}, i32, 1, 9);
  c.name_nodes("ratio");
  c.expose(binary(c, BinaryFunction::div, a, c.random_input({3}, i32, 1, 9)));
  Runner runner = load_on_device(c).runner().value();
  const AnyTensor dividends = tensor_of(i32, {3}, {8, 9, -7});
  REQUIRE(run(runner, {dividends, tensor_of(i32, {3}, {2, 0, 2})}).find("divided by zero") !=
          std::string::npos);
  CHECK(run(runner, {dividends, tensor_of(i32, {3}, {2, 0, 2})}).find("ratio") != std::string::npos);
  REQUIRE(run(runner, {dividends, tensor_of(i32, {3}, {2, 3, 2})}).empty());
  CHECK(elements_of(runner.output(0).value()) == std::vector<double>{4, 3, -3});
}

}  // namespace
}  // namespace inlay::test
