#include <limits>

#include <inlay/ops/image.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/cpu/machines.hpp"

namespace inlay::test {
namespace {

using enum DataType;

void expose_all(Case& c, const std::vector<ValueId>& values) {
  for (const ValueId value : values) c.expose(value);
}

TEST_CASE("reductions over every set of axes") {
  using enum op::ReduceFunction;
  for (const DataType type : {f32, i32}) {
    Case c;
    for (const Shape& shape : {Shape{3, 2, 5}, Shape{2, 9, 71}, Shape{2, 0, 3}}) {
      const ValueId x =
          type == f32 ? c.random_input(shape, f32, 0.9, 1.1) : c.random_input(shape, type, -9, 9);
      for (int set = 0; set < 8; ++set) {
        std::vector<std::int64_t> axes;
        for (int axis = 0; axis < 3; ++axis) {
          if ((set >> axis & 1) != 0) axes.push_back(axis);
        }
        for (const op::ReduceFunction function : {sum, mean, max, min, product})
          c.expose(c.add(op::Reduce{function, set % 2 == 0}, {x, c.integers(axes)}));
      }
    }
    type == f32 ? check_on_every_machine(c) : c.check("cpu");
  }
}

TEST_CASE("long sums stay accurate, and a NaN is the maximum") {
  Case c;
  const ValueId x = c.random_input({3000, 70}, f32, 100, 101);
  c.expose(c.add(op::Reduce{op::ReduceFunction::mean}, {x}));
  c.expose(c.add(op::Reduce{op::ReduceFunction::sum}, {x, c.integers({0})}));
  AnyTensor spoiled = random_tensor(f32, {9, 40}, 1);
  spoiled.as<float>()(3, 17) = std::numeric_limits<float>::quiet_NaN();
  for (const std::int64_t axis : {0, 1})
    c.expose(c.add(op::Reduce{op::ReduceFunction::max}, {c.fed_input(spoiled), c.integers({axis})}));
  check_on_every_machine(c, {.tolerance = 1e-6});
}

TEST_CASE("searches, rankings and running totals along every axis") {
  Case c;
  for (const DataType type : {f32, u8, i64}) {
    const ValueId x = c.random_input({3, 70, 4}, type, type == u8 ? 0 : -3, 3);
    for (std::int64_t axis = 0; axis < 3; ++axis) {
      for (const bool first : {false, true}) {
        c.expose(c.add(op::ArgReduce{first, axis, first, axis == 1}, {x}));
        c.expose(c.add(op::CumSum{first, axis != 0, axis == 2}, {x, c.integers({axis})}));
        expose_all(c, c.add_many(op::TopK{axis, first}, {x, c.integers({first ? 2 : 3})}, 2));
      }
    }
  }
  c.expose(
      c.add(op::Reduce{op::ReduceFunction::min}, {c.random_input({9, 2}, boolean, 0, 1), c.integers({1})}));
  c.check("cpu");
}

TEST_CASE("softmax and normalisation from every axis") {
  Case c;
  for (const Shape& shape : {Shape{2, 150, 3}, Shape{5, 1, 9}, Shape{3, 50, 133}}) {
    const ValueId x = c.random_input(shape, f32, 90, 110);
    for (int axis = 0; axis < 3; ++axis) {
      const Shape normalized{shape.count(axis, 3)};
      c.expose(c.add(op::Softmax{axis}, {x}));
      c.expose(c.add(op::Softmax{axis, true}, {x}));
      c.expose(c.add(op::Normalize{axis}, {x, c.random_constant(normalized), c.random_constant(normalized)}));
      c.expose(c.add(op::Normalize{axis, 0.5F, true}, {x, no_value, c.random_constant(normalized)}));
    }
  }
  constexpr double masked = -std::numeric_limits<double>::infinity();
  const ValueId scores = c.fed_input(tensor_of(f32, {2, 9},
                                               {masked, masked, masked, masked, masked, masked, masked,
                                                masked, masked, 1, masked, 2, 3, 4, 5, 6, 7, 8}));
  for (const std::int64_t axis : {0, 1}) c.expose(c.add(op::Softmax{axis}, {scores}));
  check_on_every_machine(c);
}

TEST_CASE("pooling with every padding and rounding") {
  const Window windows[] = {{},
                            {.strides = {2, 3}, .pads_before = {1, 0}, .pads_after = {2, 1}},
                            {.strides = {2, 2}, .dilations = {2, 3}, .padding = Padding::same_upper},
                            {.strides = {3, 1}, .padding = Padding::same_lower},
                            {.pads_before = {4, 0}, .pads_after = {0, 3}}};
  Case c;
  for (const std::int64_t channels : {1, 19, 120}) {
    const ValueId x = c.random_input({2, 7, 9, channels}, f32, -2, 1);
    for (const Window& window : windows) {
      for (const bool ceil_mode : {false, true}) {
        c.expose(c.add(op::Pool{op::PoolFunction::max, {3, 2}, window, ceil_mode}, {x}));
        for (const bool count_padding : {false, true})
          c.expose(c.add(op::Pool{op::PoolFunction::average, {3, 2}, window, ceil_mode, count_padding}, {x}));
      }
    }
  }
  c.expose(c.add(op::Pool{op::PoolFunction::max, {3}, {.strides = {2}}}, {c.random_input({2, 11, 8})}));
  c.expose(c.add(op::Pool{op::PoolFunction::average, {2, 3, 2}, {.padding = Padding::same_upper}},
                 {c.random_input({2, 3, 4, 5, 6})}));
  check_on_every_machine(c);
}

TEST_CASE("resizing in every mode") {
  Case c;
  const ValueId x = c.random_input({6, 5, 7});
  const ValueId region = c.constant(tensor_of(f32, {6}, {0, -0.2, 0.1, 1, 0.7, 1.3}));
  for (int interpolation = 0; interpolation < 3; ++interpolation) {
    for (int coordinates = 0; coordinates <= static_cast<int>(op::Coordinates::tf_crop_and_resize);
         ++coordinates) {
      const op::Resize resize{.interpolation = static_cast<op::Interpolation>(interpolation),
                              .coordinates = static_cast<op::Coordinates>(coordinates),
                              .rounding = static_cast<op::Rounding>(coordinates % 4),
                              .extrapolation = 3,
                              .antialias = coordinates % 2 == 1};
      c.expose(c.add(resize, {x, no_value, c.integers({4, 11, 7}), region}));
      c.expose(c.add(resize, {x, c.constant(tensor_of(f32, {3}, {2, 0.5, 1.5})), no_value, region}));
    }
  }
  const ValueId image = c.random_input({1, 20, 20, 43});
  for (const auto interpolation : {op::Interpolation::nearest, op::Interpolation::linear})
    c.expose(c.add(op::Resize{interpolation}, {image, no_value, c.integers({1, 47, 40, 43})}));
  c.expose(c.add(op::Resize{}, {c.random_input({3, 4}, i8, -99, 99), no_value, c.integers({7, 3})}));
  check_on_every_machine(c);
}

void add_recurrent(Case& c, const op::Recurrent& layer, std::int64_t batch, std::int64_t units,
                   bool every_input) {
  constexpr std::int64_t steps = 5;
  constexpr std::int64_t inputs = 7;
  const bool lstm = layer.cell == op::Cell::lstm;
  const std::int64_t rows = (lstm ? 4 : layer.cell == op::Cell::gru ? 3 : 1) * units;
  std::vector<ValueId> operands{c.random_input({steps, batch, inputs}), c.random_constant({rows, inputs}),
                                c.random_constant({rows, units}, -0.2, 0.2), c.random_constant({2 * rows})};
  if (every_input) {
    operands.push_back(c.random_input({batch}, i32, 0, steps));
    operands.push_back(c.random_input({batch, units}));
    if (lstm) operands.push_back(c.random_input({batch, units}));
    if (lstm) operands.push_back(c.random_constant({3 * units}));
  }
  expose_all(c, c.add_many(layer, operands, lstm ? 3 : 2));
}

TEST_CASE("recurrent layers of every kind") {
  using enum op::Cell;
  const Activation hard{UnaryFunction::hard_sigmoid, 0.2F, 0.5F};
  const op::Recurrent layers[] = {
      {.cell = rnn, .gate = {UnaryFunction::tanh}},
      {.cell = gru},
      {.cell = gru, .reverse = true, .linear_before_reset = true},
      {.cell = gru, .gate = hard, .clip = 0.5F, .linear_before_reset = true},
      {.cell = lstm},
      {.cell = lstm, .reverse = true, .clip = 1, .memory_clip = 0.4F, .coupled_gates = true},
      {.cell = lstm, .gate = hard, .candidate = Activation::relu(), .output = {}}};
  Case c;
  for (const op::Recurrent& layer : layers) {
    add_recurrent(c, layer, 1, 4, false);
    add_recurrent(c, layer, 1, 32, true);
    add_recurrent(c, layer, 3, 90, true);
    add_recurrent(c, layer, 7, 21, true);
    add_recurrent(c, layer, 9, 3, false);
  }
  check_on_every_machine(c);
}

}  // namespace
}  // namespace inlay::test
