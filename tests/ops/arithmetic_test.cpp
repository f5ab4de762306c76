#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>

#include "tests/ops/literal.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TensorInfo binary(BinaryFunction function, const TensorInfo& a, const TensorInfo& b) {
  return result_of(op::Binary{function}, {a, b});
}

TEST_CASE("unary functions give their textbook values") {
  const auto check = [](const Activation& function, const Reals& expected) {
    CAPTURE(function.label());
    expect(result_of(op::Unary{function}, {floats({3}, {-1.5, 0.5, 2.5})}), {3}, expected);
  };
  check(Activation::relu(), {0, 0.5, 2.5});
  check({UnaryFunction::round}, {-2, 0, 2});
  check({UnaryFunction::sigmoid}, {0.18242552, 0.62245933, 0.92414182});
  check({UnaryFunction::gelu}, {-0.10021080, 0.34573123, 2.48447584});
  check({UnaryFunction::gelu_tanh}, {-0.10042842, 0.34571401, 2.48491573});
  check({UnaryFunction::hard_swish}, {-0.375, 0.29166667, 2.29166667});
  check({UnaryFunction::elu, 2}, {-1.55373968, 0.5, 2.5});
  check({UnaryFunction::softplus}, {0.20141328, 0.97407698, 2.57888973});
  expect(result_of(op::Unary{Activation::relu()}, {floats({1}, {not_a_number})}), {1}, {not_a_number});
  expect(result_of(op::Unary{{UnaryFunction::is_inf, 0, 1}}, {floats({3}, {-infinity, 1, infinity})}), {3},
         {1, 0, 0});
  expect_refusal(op::Unary{{UnaryFunction::sqrt}}, {list({4})}, "Sqrt is not defined on int64");
  expect_refusal(op::Unary{{static_cast<UnaryFunction>(200)}}, {floats({}, {1})}, "numbered 200");
}

TEST_CASE("either operand broadcasts") {
  expect(binary(BinaryFunction::sub, floats({2, 1}, {10, 20}), floats({3}, {1, 2, 3})), {2, 3},
         {9, 8, 7, 19, 18, 17});
  expect(binary(BinaryFunction::div, floats({}, {6}), floats({2}, {2, 3})), {2}, {3, 2});
  expect(binary(BinaryFunction::add, floats({0, 1}, {}), floats({2}, {2, 3})), {0, 2}, {});
  expect(binary(BinaryFunction::max, floats({2}, {not_a_number, 1}), floats({2}, {1, not_a_number})), {2},
         {not_a_number, not_a_number});
  expect(result_of(op::Where{}, {literal(boolean, {2, 1}, {1, 0}), list({1, 2}), list({7})}), {2, 2},
         {1, 2, 7, 7});
  expect_refusal(op::Binary{}, {shaped({2}), shaped({3})}, "do not broadcast");
  expect_refusal(op::Binary{}, {shaped({2}), list({1, 2})}, "must be float32");
}

TEST_CASE("integers wrap, and divide as stated") {
  const TensorInfo a = literal(i32, {5}, {7, -7, 7, -7, -2147483648.0});
  const TensorInfo b = literal(i32, {5}, {2, 2, -2, -2, -1});
  expect(binary(BinaryFunction::div, a, b), {5}, {3, -3, -3, 3, -2147483648.0});
  expect(binary(BinaryFunction::floor_div, a, b), {5}, {3, -4, -4, 3, -2147483648.0});
  expect(binary(BinaryFunction::floor_mod, a, b), {5}, {1, 1, -1, -1, 0});
  expect(binary(BinaryFunction::trunc_mod, a, b), {5}, {1, -1, 1, -1, 0});
  expect(binary(BinaryFunction::div, list({-0x1p63}), list({-1})), {1}, {-0x1p63});
  expect(binary(BinaryFunction::add, literal(u8, {1}, {200}), literal(u8, {1}, {100})), {1}, {44});
  expect(binary(BinaryFunction::less, literal(u64, {1}, {1}), literal(u64, {1}, {0x1p63})), {1}, {1});
  expect(binary(BinaryFunction::shift_left, list({1, 1}), list({3, 64})), {2}, {8, 0});
  expect(binary(BinaryFunction::pow, list({3, 2, -1}), list({4, -1, -3})), {3}, {81, 0, -1});
  expect(binary(BinaryFunction::pow, list({9}), floats({}, {0.5})), {1}, {3});
  expect_refusal(op::Binary{BinaryFunction::floor_mod}, {list({1}), list({0})}, "divided by zero");
}

TEST_CASE("casts saturate, then wrap") {
  const TensorInfo x = floats({5}, {-1.9, 300.5, 1e20, not_a_number, 0});
  expect(result_of(op::Cast{i32}, {x}), {5}, {-1, 300, 2147483647, 0, 0});
  expect(result_of(op::Cast{u8}, {x}), {5}, {255, 44, 255, 0, 0});
  expect(result_of(op::Cast{boolean}, {x}), {5}, {1, 1, 1, 1, 0});
  expect(result_of(op::Cast{f32}, {literal(u64, {}, {0x1p63})}), {}, {0x1p63});
}

TEST_CASE("results keep a narrow type, or take their declared quantisation") {
  const TensorInfo half = binary(BinaryFunction::add, literal(f16, {1}, {2048}), literal(f16, {1}, {1}));
  CHECK(half.type == f16);
  CHECK(half.real() == 2048);
  const TensorInfo stored{.type = i8, .quantization = quantized(2, 1)};
  expect(result_of(op::Quantize{}, {floats({5}, {1, 3, -1, 1000, -1000})}, stored), {5},
         {1, 3, 1, 127, -128});
  const TensorInfo x = literal(u8, {2}, {10, 14}, quantized(0.5F, 8));
  expect(result_of(op::Binary{BinaryFunction::mul}, {x, x}, stored), {2}, {1, 5});
  expect_refusal(op::Quantize{}, {shaped({2})}, "declared");
}

TEST_CASE("scales follow their axis and their blocks") {
  const auto dequantized = [](const Shape& shape, const Quantization& how) {
    const Reals fours(shape.count(), 4);
    return result_of(op::Dequantize{}, {literal(i8, shape, fours, std::make_shared<Quantization>(how))});
  };
  expect(dequantized({2, 2}, {{1, 10}, {0, 1}, 0}), {2, 2}, {4, 4, 30, 30});
  expect(dequantized({2, 2}, {{1, 10}, {0, 1}, 1}), {2, 2}, {4, 30, 4, 30});
  expect(dequantized({3, 2}, {{1, 2, 3, 4}, {0, 0, 0, 0}, 0, 2}), {3, 2}, {4, 8, 4, 8, 12, 16});
  CHECK_FALSE(detail::check_quantization({{1, 2, 3}, {0, 0, 0}, 1}, i8, {3, 2}).ok());
  CHECK_FALSE(detail::check_quantization({{1}, {128}}, i8, {3}).ok());
  CHECK_FALSE(detail::check_quantization({{1}, {0}}, f32, {3}).ok());
}

TEST_CASE("dynamic quantisation spans the range and zero") {
  const auto outputs = results_of(op::DynamicQuantize{}, {floats({3}, {-51, 0.5, 204})}, 3);
  expect(outputs[0], {3}, {0, 51, 255});
  expect(outputs[1], {}, {1});
  expect(outputs[2], {}, {51});
}

TEST_CASE("reductions") {
  using enum op::ReduceFunction;
  const TensorInfo x = floats({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  expect(result_of(op::Reduce{sum}, {x, list({0, -1})}), {1, 2, 1}, {14, 22});
  expect(result_of(op::Reduce{mean, false}, {x}), {}, {4.5});
  expect(result_of(op::Reduce{product, false}, {x, list({1})}), {2, 2}, {3, 8, 35, 48});
  expect(result_of(op::Reduce{min}, {list({3, 1}), list({})}), {2}, {3, 1});
  expect(result_of(op::Reduce{max, false}, {floats({0}, {})}), {}, {-infinity});
  expect(result_of(op::Reduce{min, false}, {literal(i8, {0}, {})}), {}, {127});
  expect_refusal(op::Reduce{}, {x, list({3})}, "has no axis 3");

  expect(result_of(op::CumSum{.exclusive = true, .reverse = true}, {list({1, 2, 3}), list({0})}), {3},
         {5, 3, 0});
  expect(result_of(op::CumSum{.product = true}, {floats({2, 2}, {1, 2, 3, 4}), list({0})}), {2, 2},
         {1, 2, 3, 8});
}

TEST_CASE("rankings put the lower position first among equals") {
  const TensorInfo x = floats({4}, {-1, 5, -3, 5});
  expect(result_of(op::ArgReduce{}, {x}), {1}, {1});
  expect(result_of(op::ArgReduce{.keep_dims = false, .last_of_equals = true}, {x}), {}, {3});
  expect(result_of(op::ArgReduce{.largest = false}, {x}), {1}, {2});
  const auto top = results_of(op::TopK{}, {x, list({3})}, 2);
  expect(top[0], {3}, {5, 5, -1});
  expect(top[1], {3}, {1, 3, 0});
  expect_refusal(op::TopK{}, {x, list({5})}, "does not have 5");
}

TEST_CASE("softmax and normalisation") {
  expect(result_of(op::Softmax{.axis = 0}, {floats({2, 2}, {1000, 0, 1001, -infinity})}), {2, 2},
         {0.26894142, 1, 0.73105858, 0});
  expect(result_of(op::Softmax{.log = true}, {floats({2}, {0, 1})}), {2}, {-1.31326169, -0.31326169});
  expect(result_of(op::Normalize{.epsilon = 0},
                   {floats({2}, {1, 5}), floats({2}, {2, 3}), floats({2}, {10, 20})}),
         {2}, {8, 23});
  expect(result_of(op::Normalize{.epsilon = 0, .rms = true}, {floats({2}, {1, 7})}), {2}, {0.2, 1.4});
  expect_refusal(op::Normalize{}, {shaped({2, 3}), shaped({2})}, "as many elements");
}

TEST_CASE("selections size their outputs from the data") {
  expect(result_of(op::NonZero{}, {floats({2, 2}, {0, 3, 0.1, 0})}), {2, 2}, {0, 1, 1, 0});
  const auto unique = results_of(op::Unique{.sorted = false}, {literal(f16, {5}, {2, 1, 1, 3, 2})}, 4);
  expect(unique[0], {3}, {2, 1, 3});
  expect(unique[1], {3}, {0, 1, 3});
  expect(unique[2], {5}, {0, 1, 1, 2, 0});
  expect(unique[3], {3}, {2, 2, 1});
  const TensorInfo boxes = floats({1, 3, 4}, {0, 0, 1, 1, 1, 1.1, 0, 0.1, 0, 5, 1, 6});
  expect(result_of(op::NonMaxSuppression{},
                   {boxes, floats({1, 1, 3}, {0.5, 0.9, 0.2}), list({3}), floats({}, {0.5})}),
         {2, 3}, {0, 0, 1, 0, 0, 2});
}

}  // namespace
}  // namespace inlay::test
