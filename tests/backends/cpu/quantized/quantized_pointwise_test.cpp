#include <limits>
#include <numeric>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/backends/cpu/quantized/quantized.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TEST_CASE("conversions round as the specification does") {
  for (const DataType type : {i8, u8, i16, u16}) {
    for (const std::int64_t count : {1, 77, 50001}) {
      Case c;
      c.expose(c.add(op::Quantize{}, {c.random_input({count}, f32, -2, 2)}, stored_as(type, 1.5)));
      c.expose(c.add(op::Dequantize{}, {quantized_input(c, type, {count})}));
      c.expose(c.add(op::Quantize{}, {quantized_input(c, type, {count})}, stored_as(u8, 0.7)));
      check_on_every_machine(c, {.tolerance = 1e-7, .steps = 0});
    }

    constexpr double infinity = std::numeric_limits<double>::infinity();
    std::vector<double> edges{std::nan(""), infinity, -infinity, 3e9, -3e9};
    for (int half = -40; half < 40; ++half) edges.push_back(half * 0.25);
    Case c;
    c.expose(c.add(op::Quantize{}, {c.fed_input(tensor_of(f32, {std::ssize(edges)}, edges))},
                   {type, quantized(0.5F, 31)}));
    check_on_every_machine(c, {.steps = 0});
  }
}

TEST_CASE("conversions follow the axis of their scales") {
  const Shape shape{5, 5, 5};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto quantization = weight_quantization(u8, Scales::zero_per_channel, axis, 5, 1);
    Case c;
    c.expose(c.add(op::Quantize{}, {c.random_input(shape)}, {u8, quantization}));
    c.expose(c.add(op::Dequantize{}, {c.fed_input(full_range(u8, shape, 1), quantization)}));
    check_on_every_machine(c, {.tolerance = 1e-7, .steps = 0});
  }
}

TEST_CASE("Quantize rounds the floats around each tie as a division does") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const float scale : {0.1F, 0.0137F, 3.0F, 0x1.fffffep-5F, 7e-18F, 7e-25F, 3e30F}) {
    CAPTURE(scale);
    std::vector<double> values{infinity, -infinity, std::nan(""), 3e38, -3e38, 1e-42};
    for (int step = -130; step < 130; ++step) {
      const float tie = (static_cast<float>(step) + 0.5F) * scale;
      values.insert(values.end(), {std::nextafter(tie, -infinity), tie, std::nextafter(tie, infinity)});
    }
    Case c;
    c.expose(c.add(op::Quantize{}, {c.fed_input(tensor_of(f32, {std::ssize(values)}, values))},
                   {i8, quantized(scale, 0)}));
    check_on_every_machine(c, {.steps = 0, .algorithm = "convert"});
  }
}

TEST_CASE("DynamicQuantize finds the range of its input") {
  for (const auto& [low, high] : {std::pair{-1, 3}, {2, 5}, {-4, -1}, {0, 0}}) {
    for (const std::int64_t count : {3, 40003}) {
      Case c;
      for (const ValueId output :
           c.add_many(op::DynamicQuantize{}, {c.random_input({count}, f32, low, high)}, 3))
        c.expose(output);
      check_on_every_machine(c, {.tolerance = 0});
    }
  }
}

TEST_CASE("functions of one byte are exact tables") {
  for (const DataType type : {i8, u8}) {
    for (const UnaryFunction function :
         {UnaryFunction::sigmoid, UnaryFunction::hard_swish, UnaryFunction::sin}) {
      Case c;
      c.expose(c.add(op::Unary{{function}}, {quantized_input(c, type, {3, 999}, 4)}, stored_as(u8, 1)));
      check_on_every_machine(c, {.steps = 0, .algorithm = "table"});
    }
    Case c;
    const ValueId scalar = c.constant(tensor_of(type, {1, 1}, {90}), quantized(0.01F, 3));
    c.expose(c.add(op::Binary{BinaryFunction::sub}, {scalar, quantized_input(c, type, {999})},
                   stored_as(type, 2)));
    check_on_every_machine(c, {.steps = 0, .algorithm = "table"});
  }
}

TEST_CASE("a chain of byte functions is one table unless a value is read again") {
  for (const bool exposed : {false, true}) {
    Case c;
    const ValueId x = quantized_input(c, i8, {999}, 4);
    const ValueId gate = c.add(op::Unary{{UnaryFunction::tanh}}, {x}, stored_as(i8, 1));
    c.expose(c.add(op::Binary{BinaryFunction::mul}, {x, gate}, stored_as(i8, 4)));
    if (exposed) c.expose(gate);
    check_on_every_machine(c, {.steps = 0, .step_count = exposed ? 2U : 1U});
  }
}

TEST_CASE("byte arithmetic broadcasts along every axis") {
  const std::pair<Shape, Shape> shapes[] = {{{3}, {3}},
                                            {{2, 25001}, {2, 25001}},
                                            {{2, 3, 4, 70}, {2, 1, 1, 70}},
                                            {{67}, {5, 3, 67}},
                                            {{4, 1}, {3, 1, 99}},
                                            {{1}, {130}},
                                            {{3, 5, 40}, {5, 1}},
                                            {{}, {}}};
  for (const auto& [a, b] : shapes) {
    for (const BinaryFunction function : {BinaryFunction::add, BinaryFunction::sub, BinaryFunction::mul}) {
      CAPTURE(to_string(a), to_string(b));
      Case c;
      const op::Binary binary{function, a.rank() % 2 == 0 ? Activation::clamp(0, 1.5F) : Activation()};
      const ValueId first = c.add(op::Quantize{}, {c.random_input(a)}, stored_as(i8, 1));
      c.expose(c.add(binary, {first, quantized_input(c, u8, b, 1.7)}, stored_as(a.rank() < 2 ? u8 : i8, 2)));
      check_on_every_machine(c, {.steps = 0, .algorithm = "int8 arithmetic"});
    }
  }
}

TEST_CASE("every pair of bytes is added alike when one operand has the lowest zero point") {
  std::vector<double> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  for (const BinaryFunction function : {BinaryFunction::add, BinaryFunction::sub}) {
    Case c;
    const ValueId rectified = c.fed_input(tensor_of(u8, {256}, bytes), quantized(0.0137F, 0));
    const ValueId other = c.fed_input(tensor_of(u8, {256, 1}, bytes), quantized(0.0411F, 131));
    c.expose(c.add(op::Binary{function}, {rectified, other}, {i8, quantized(0.0274F, -3)}));
    c.expose(c.add(op::Binary{function}, {other, rectified}, {u8, quantized(0.0274F, 125)}));
    check_on_every_machine(c, {.steps = 0, .algorithm = "int8 arithmetic"});
  }
}

TEST_CASE("pools of bytes") {
  const std::pair<Shape, op::Pool> pools[] = {
      {{1, 9, 8, 24}, {.kernel = {3, 3}, .window = same_window({2, 2})}},
      {{2, 25, 5, 70}, {.kernel = {25, 5}}},
      {{1, 7, 8, 3},
       {.kernel = {3, 2}, .window = {{2, 3}, {}, {1, 1}, {1, 0}}, .ceil_mode = true, .count_padding = true}},
      {{1, 7, 8, 33}, {.kernel = {2, 3}, .window = {{}, {3, 2}, {1, 2}, {2, 1}}}},
      {{1, 40, 41, 64}, {.kernel = {3, 3}, .window = same_window()}},
      {{2, 11, 5}, {.kernel = {4}, .window = same_window({3})}},
      {{1, 4, 5, 3, 9}, {.kernel = {2, 2, 2}, .window = same_window({2, 1, 2})}}};
  for (auto [image, pool] : pools) {
    for (const DataType type : {i8, u8}) {
      CAPTURE(to_string(image));
      for (const op::PoolFunction function : {op::PoolFunction::max, op::PoolFunction::average}) {
        const bool maximum = function == op::PoolFunction::max;
        pool.function = function;
        Case c;
        const ValueId x = quantized_input(c, type, image);
        c.expose(c.add(pool, {x}, maximum ? StoredAs{type, c[x].quantization} : stored_as(u8, 0.5)));
        check_on_every_machine(c, {.steps = 0, .algorithm = "int8 pool"});
      }
    }
  }
}

TEST_CASE("sums and means of bytes") {
  const std::pair<std::vector<std::int64_t>, std::string> cases[] = {{{1, 2}, "int8 pool"},
                                                                     {{0}, "int8 pool"},
                                                                     {{-2}, "int8 pool"},
                                                                     {{0, 2}, "int8 pool"},
                                                                     {{3}, "exact sums"}};
  for (const auto& [axes, algorithm] : cases) {
    for (const op::ReduceFunction function : {op::ReduceFunction::sum, op::ReduceFunction::mean}) {
      Case c;
      c.expose(c.add(op::Reduce{function}, {quantized_input(c, i8, {2, 7, 6, 45}), c.integers(axes)},
                     stored_as(u8, function == op::ReduceFunction::sum ? 8 : 0.5)));
      check_on_every_machine(c, {.steps = 0, .algorithm = algorithm});
    }
  }
}

TEST_CASE("sums of 16 bits are exact at any length") {
  for (const DataType type : {i16, u16}) {
    for (const Shape& shape : {Shape{2, 9, 45}, Shape{1, 32768, 2}, Shape{1, 40001, 3}, Shape{2, 9001, 1}}) {
      for (const DataType result : {type, i8}) {
        // Near the top of the range, with the zero point at the bottom.
        const int top = middle_of(type) + half_range(type) - 1;
        Case c;
        const ValueId x =
            c.fed_input(random_tensor(type, shape, 1, top - 999, top), quantized(1e-5F, top - 65535));
        c.expose(c.add(op::Reduce{op::ReduceFunction::mean}, {x, c.integers({1})}, stored_as(result, 0.7)));
        check_on_every_machine(c, {.steps = 0, .algorithm = "exact sums"});
      }
    }
  }
}

TEST_CASE("softmax of integers, along long and short lines") {
  for (const DataType type : {i8, u16}) {
    for (const std::int64_t axis : {0, 1, 2}) {
      for (const bool log : {false, true}) {
        for (const Shape& shape : {Shape{3, 70, 5}, Shape{2, 1, 1001}}) {
          Case c;
          c.expose(c.add(op::Softmax{axis, log}, {quantized_input(c, type, shape, 20)},
                         stored_as(type, log ? 30 : 1)));
          check_on_every_machine(c, {.steps = 0, .algorithm = "exact sums"});
        }
      }
    }
  }
}

TEST_CASE("other quantised operators run their float kernels") {
  for (const DataType type : {u8, i16}) {
    const auto check = [&](const Op& op, FunctionRef<std::vector<ValueId>(Case&)> more_inputs) {
      Case c;
      std::vector<ValueId> inputs = more_inputs(c);
      inputs.insert(inputs.begin(), quantized_input(c, type, {2, 5, 6, 11}, 3, true));
      c.expose(c.add(op, inputs, stored_as(type, 2)));
      check_on_every_machine(c, {.step_count = 1, .algorithm = "through floats"});
    };
    const auto none = [](Case&) { return std::vector<ValueId>(); };
    check(op::Normalize{}, none);
    check(op::Pool{.kernel = {2, 2}}, none);
    check(op::Binary{BinaryFunction::squared_difference}, [&](Case& c) {
      return std::vector{quantized_input(c, type, {6, 1})};
    });
    check(op::Binary{BinaryFunction::prelu},
          [&](Case& c) { return std::vector{c.constant(full_range(i8, {11}, 1), quantized(0.004F, 2))}; });
    check(op::Resize{op::Interpolation::linear}, [](Case& c) {
      return std::vector{no_value, c.integers({2, 9, 12, 11})};
    });
  }
}

}  // namespace
}  // namespace inlay::test
