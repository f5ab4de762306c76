// Zeros, subnormal numbers, infinities and NaNs. `reference` computes with the C library, in double
// precision.

#include <cmath>
#include <limits>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/sampling.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double least = std::numeric_limits<float>::denorm_min();

std::vector<double> special_values() {
  std::vector<double> values = {nan};
  for (const double size :
       {0.0, least, 3 * least, 1e-42, 1e-38, 1.2e-38, 1e-30, 1e-20,     0.3,  0.5,  1.0,    1.5,     2.0, 2.5,
        3.0, 87.5,  88.7,      89.0,  95.0,  103.0,   110.0, 8388609.0, 1e19, 1e30, 3.4e38, infinity}) {
    values.push_back(size);
    values.push_back(-size);
  }
  return values;
}

ValueId list(Case& c, const std::vector<double>& values, DataType type = DataType::f32) {
  return c.fed_input(tensor_of(type, {std::ssize(values)}, values));
}

ValueId unary(Case& c, UnaryFunction function, ValueId x) { return c.add(op::Unary{{function}}, {x}); }

TEST_CASE("every function of one float takes special values as the C library does") {
  using enum UnaryFunction;
  for (int number = static_cast<int>(clamp); number <= static_cast<int>(atanh); ++number) {
    const Activation function{static_cast<UnaryFunction>(number), 0.25F, 0.5F};
    CAPTURE(function.label());
    const bool is_gelu = function.function == gelu || function.function == gelu_tanh;
    std::vector<double> values = special_values();
    // Its formula gives NaN there, and its limit is zero.
    if (function.function == gelu) values.pop_back();
    Case c;
    c.expose(c.add(op::Unary{function}, {list(c, values)}));
    check_each_element(c, 2e-6, is_gelu ? 1e-6 : function.function == silu ? 100 * least : least);
  }
}

TEST_CASE("odd functions keep the sign of zero") {
  using enum UnaryFunction;
  for (const UnaryFunction function : {tanh, erf, sin, tan, atan, sqrt, floor, ceil, round, neg, silu}) {
    CAPTURE(Activation{function}.label());
    Case c;
    c.expose(unary(c, reciprocal, unary(c, function, list(c, {0.0, -0.0, 0.25, -0.25}))));
    check_each_element(c, 2e-6, 0);
  }
}

TEST_CASE("every function of two floats takes special values as the C library does") {
  const std::vector<double> values = special_values();
  for (int number = 0; number <= static_cast<int>(BinaryFunction::greater_equal); ++number) {
    const op::Binary binary{static_cast<BinaryFunction>(number)};
    if (binary.function > BinaryFunction::atan2 && binary.function < BinaryFunction::equal) continue;
    CAPTURE(binary.label());
    Case c;
    const ValueId column = c.fed_input(tensor_of(DataType::f32, {std::ssize(values), 1}, values));
    c.expose(c.add(binary, {column, list(c, values)}));
    check_each_element(c, 1e-6, least);
  }
}

TEST_CASE("constant powers take special values as the C library does") {
  for (const double exponent :
       {1.7, -1.7, 0.5, -0.5, 0.3, 7.5, 8.5, 0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 4.0, 5.0, infinity, nan}) {
    CAPTURE(exponent);
    Case c;
    c.expose(c.add(op::Binary{BinaryFunction::pow},
                   {list(c, special_values()), c.scalar(DataType::f32, exponent)}));
    check_each_element(c, 2e-5, least);
  }
}

TEST_CASE("subnormal numbers are kept, whatever mode the host is in") {
  using detail::cpu::Subnormals;
  constexpr std::int64_t count = 200'000;  // enough for the pool's workers
  for (const auto& [type, tiny] : {std::pair(DataType::f32, 1e-42), std::pair(DataType::f64, 1e-320)}) {
    Case c;
    const ValueId x = list(c, std::vector<double>(count, 0), type);
    const ValueId floored = c.add(op::Binary{BinaryFunction::add}, {x, c.scalar(type, tiny)});
    c.expose(c.add(op::Binary{BinaryFunction::div}, {x, floored}));
    c.expose(unary(c, UnaryFunction::log, floored));
    for (const Subnormals host : {Subnormals::kept, Subnormals::flushed}) {
      std::vector<std::vector<AnyTensor>> results;
      {
        const detail::cpu::FloatMode mode(host);
        results = {c.oracle().value(), outputs_on(c, static_cast<int>(detail::cpu::best_isa()))};
        CHECK(detail::cpu::FloatMode::current() == host);
      }
      for (const std::vector<AnyTensor>& outputs : results) {
        CHECK(elements_of(outputs[0]) == std::vector<double>(count, 0));
        CHECK(relative_error(outputs[1],
                             tensor_of(type, {count}, std::vector<double>(count, std::log(tiny)))) < 1e-5);
      }
    }
  }
}

TEST_CASE("softmax, sums and norms give subnormal results") {
  for (const Shape& shape : {Shape{2, 40}, Shape{16, 5}}) {
    std::vector<double> scores(80);
    for (std::size_t i = 0; i < scores.size(); ++i)
      scores[i] = std::array{0.0, -90.0, -100.0, -1e9, -infinity}[i % 5];
    Case c;
    c.expose(c.add(op::Softmax{}, {c.fed_input(tensor_of(DataType::f32, shape, scores))}));
    const ValueId tiny = c.random_input(shape, DataType::f32, 1e-42, 1e-40);
    c.expose(c.add(op::Reduce{}, {tiny}));
    c.expose(c.add(op::Normalize{.epsilon = 1e-40F, .rms = true}, {tiny}));
    check_each_element(c, 1e-5, least);
  }
}

TEST_CASE("a product keeps the subnormal numbers that something else can see") {
  const auto product = [](Case& c, const Activation& activation, ValueId bias, ValueId residual) {
    const ValueId zeros = c.random_input({64, 64}, DataType::f32, 0, 0);
    return c.add(op::MatMul{.activation = activation}, {zeros, c.random_constant({64, 64}), bias, residual});
  };
  Case c;
  for (const ValueId y :
       {product(c, {}, c.random_constant({64}, 1e-42, 1e-40), no_value),
        product(c, {}, no_value, c.random_input({64, 64}, DataType::f32, 1e-42, 1e-40)),
        product(c, Activation::clamp(1e-44F, 1), no_value, no_value),
        product(c, {UnaryFunction::sigmoid}, c.random_constant({64}, -92, -90), no_value)}) {
    c.expose(unary(c, UnaryFunction::log, y));
  }
  c.expose(c.add(op::MatMul{}, {c.random_input({64, 64}, DataType::f32, 1e-40, 1e-39),
                                c.random_constant({64, 64}, 1e29, 1e30)}));
  check_each_element(c, 1e-5, 0);
}

TEST_CASE("a product that only another one reads flushes subnormal numbers") {
  Case c;
  const ValueId tiny = c.random_input({64, 64}, DataType::f32, 1e-42, 1e-41);
  const ValueId hidden = c.add(op::MatMul{}, {tiny, c.random_constant({64, 64})});
  c.expose(c.add(op::MatMul{}, {hidden, c.random_constant({64, 64})}));
  CHECK(elements_of(outputs_on(c, 0)[0]) == std::vector<double>(64 * 64, 0));
}

TEST_CASE("recurrent layers keep subnormal states and biases") {
  // Small layers have a kernel of their own, and only a large product with the input changes the mode.
  for (const std::int64_t units : {5, 100}) {
    for (const op::Recurrent& layer : {op::Recurrent{},
                                       {.cell = op::Cell::gru},
                                       {.cell = op::Cell::gru, .linear_before_reset = true},
                                       {.cell = op::Cell::rnn, .gate = {UnaryFunction::tanh}}}) {
      CAPTURE(units, layer.label());
      const bool is_lstm = layer.cell == op::Cell::lstm;
      const bool is_rnn = layer.cell == op::Cell::rnn;
      const std::int64_t rows = (is_lstm ? 4 : is_rnn ? 1 : 3) * units;
      Case c;
      // The state comes from a product, which must not flush it either.
      const auto state = [&] {
        return c.add(op::MatMul{}, {c.random_input({4, 200}, DataType::f32, 1e-20, 2e-20),
                                    c.random_constant({200, units}, 1e-21, 2e-21)});
      };
      const ValueId y = c.add(layer, {c.random_input({3, 4, 64}, DataType::f32, 0, 0),
                                      c.random_constant({rows, 64}), c.random_constant({rows, units}, 0, 0),
                                      is_rnn ? c.random_constant({2 * rows}, 1e-39, 2e-39) : no_value,
                                      no_value, state(), is_lstm ? state() : no_value});
      c.expose(unary(c, UnaryFunction::log, y));
      check_each_element(c, 1e-5, 0);
    }
  }
}

TEST_CASE("sampling outside an image does not read its edge") {
  for (const std::int64_t channels : {1, 19}) {
    const Shape shape{1, 2, 2, channels};
    Case c;
    const ValueId image =
        c.fed_input(tensor_of(DataType::f32, shape, std::vector<double>(shape.count(), nan)));
    c.expose(c.add(op::GridSample{},
                   {image, c.fed_input(tensor_of(DataType::f32, {1, 1, 3, 2}, {-5, 0, 0, 9, 3, 3}))}));
    CHECK(elements_of(outputs_on(c, 0)[0]) == std::vector<double>(3 * channels, 0));
  }
}

TEST_CASE("narrow weights take infinities and outliers as floats do") {
  for (const double high : {7, 127}) {
    for (const int zero_point : {0, 3}) {
      AnyTensor x = random_tensor(DataType::f32, {7, 256}, 1);
      x.as<float>()[256 + 40] = std::numeric_limits<float>::infinity();
      x.as<float>()[2 * 256 + 7] = 1e30F;
      x.as<float>()[6 * 256 + 255] = std::numeric_limits<float>::quiet_NaN();
      Case c;
      const ValueId weights = c.constant(random_tensor(DataType::i8, {256, 70}, 2, -high, high),
                                         quantized(static_cast<float>(0.1 / high), zero_point));
      c.expose(c.add(op::MatMul{}, {c.fed_input(x), weights, c.random_constant({70})}));
      check_on_every_machine(c, {.algorithm = "-bit weights"});
      check_each_element(c, 1e-5, 1e-4);
    }
  }
}

}  // namespace
}  // namespace inlay::test
