#include <limits>

#include <inlay/ops/algebra.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/sampling.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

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

TEST_CASE("a sum of squares is one step") {
  for (const std::vector<std::int64_t>& axes : {std::vector<std::int64_t>{0}, {1, 2}, {3}, {2, 3}}) {
    Case c;
    Shape shape{3, 20, 11, 5};
    const ValueId x = c.random_input(shape);
    for (const std::int64_t axis : axes) shape[static_cast<int>(axis)] = 1;
    const ValueId distances =
        c.add(op::Binary{BinaryFunction::squared_difference}, {x, c.random_input(shape)});
    c.expose(c.add(op::Reduce{op::ReduceFunction::mean}, {distances, c.integers(axes)}));
    c.expose(c.add(op::Reduce{.keep_dims = false},
                   {c.add(op::Unary{{UnaryFunction::square}}, {x}), c.integers(axes)}));
    check_on_every_machine(c, {.step_count = 2});
  }
}

TEST_CASE("squares that one pass cannot sum stay apart") {
  Case c;
  const ValueId x = c.random_input({3, 4, 5});
  c.expose(c.add(op::Reduce{}, {c.add(op::Unary{{UnaryFunction::square}}, {x}), c.integers({0, 2})}));
  for (const Shape& centres : {Shape{1, 1, 5}, Shape{3, 4, 5}})
    c.expose(c.add(op::Reduce{},
                   {c.add(op::Binary{BinaryFunction::squared_difference}, {x, c.random_input(centres)}),
                    c.integers({1})}));
  c.check("cpu", {.step_count = 6});
}

TEST_CASE("float searches take the first of equals, and rank NaN highest") {
  Case c;
  for (const bool spoiled : {false, true}) {
    AnyTensor tensor = random_tensor(f32, {7, 45, 9}, 3, -4, 4);
    for (float& element : tensor.as<float>()) element = static_cast<float>(static_cast<int>(element));
    if (spoiled) tensor.as<float>()(3, 17, 4) = std::numeric_limits<float>::quiet_NaN();
    const ValueId x = c.fed_input(tensor);
    const ValueId rows = c.add(op::Reshape{}, {x, c.integers({7, -1})});
    for (const bool largest : {false, true}) {
      for (std::int64_t axis = 0; axis < 3; ++axis) c.expose(c.add(op::ArgReduce{largest, axis}, {x}));
      c.expose(c.add(op::ArgReduce{largest, 1}, {rows}));
    }
  }
  check_on_every_machine(c);
}

TEST_CASE("instance and group normalisation stay channels-last") {
  for (const std::int64_t groups : {1, 3, 12}) {
    Case c;
    const ValueId image = c.add(op::Transpose{{0, 3, 1, 2}}, {c.random_input({2, 5, 7, 12}, f32, 3, 5)});
    const ValueId grouped = c.add(op::Reshape{}, {image, c.integers({0, groups, -1})});
    ValueId y = c.add(op::Reshape{}, {c.add(op::Normalize{2}, {grouped}), c.integers({2, 12, 5, 7})});
    for (const BinaryFunction function : {BinaryFunction::mul, BinaryFunction::add})
      y = c.add(op::Binary{function}, {y, c.random_constant({12, 1, 1})});
    y = c.add(op::Unary{groups == 3 ? Activation::relu() : Activation{UnaryFunction::silu}}, {y});
    c.expose(c.add(op::Transpose{{0, 2, 3, 1}}, {y}));
    c.check("cpu", {.step_count = 1, .algorithm = "group normalisation"});
  }
}

TEST_CASE("group normalisation joins many slabs, far from zero") {
  Case c;
  for (const std::int64_t channels : {6, 136}) {
    c.expose(c.add(op::GroupNormalize{2, 1e-5F, {UnaryFunction::leaky_relu, 0.1F}},
                   {c.random_input({2, 41, 50, channels}, f32, 9, 11), c.random_constant({channels})}));
  }
  check_on_every_machine(c);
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
  for (const op::PoolFunction function : {op::PoolFunction::max, op::PoolFunction::average}) {
    const Window overlapping{.strides = {2, 1}, .pads_before = {2, 6}, .pads_after = {1, 2}};
    c.expose(
        c.add(op::Pool{function, {5, 5}, overlapping, true}, {c.random_input({2, 9, 8, 10}, f32, -2, 0)}));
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
  for (int interpolation = 0; interpolation < 3; ++interpolation)
    c.expose(c.add(op::Resize{static_cast<op::Interpolation>(interpolation)},
                   {c.random_input({3, 17}), no_value, c.integers({3, 75})}));
  c.expose(c.add(op::Resize{}, {c.random_input({3, 4}, i8, -99, 99), no_value, c.integers({7, 3})}));
  check_on_every_machine(c);
}

TEST_CASE("sampling a grid, inside the image and beyond") {
  Case c;
  for (const Shape& shape : {Shape{2, 6, 3}, Shape{2, 5, 1, 1}, Shape{2, 7, 6, 19}, Shape{2, 3, 4, 5, 2}}) {
    Shape points = Shape::filled(shape.rank(), 9);
    points[0] = 2;
    points[shape.rank() - 1] = shape.rank() - 2;
    const std::vector<ValueId> inputs{c.random_input(shape), c.random_input(points, f32, -2.5, 3.5)};
    for (int mode = 0; mode < 18; ++mode)
      c.expose(
          c.add(op::GridSample{static_cast<op::Interpolation>(mode % 2),
                               static_cast<op::Outside>(mode / 2 % 3), static_cast<op::GridUnits>(mode / 6)},
                inputs));
  }
  check_on_every_machine(c);
}

TEST_CASE("aligning regions, also reversed ones and those over the edge") {
  Case c;
  const std::vector<ValueId> inputs{c.random_input({2, 11, 13, 10}), c.random_input({30, 4}, f32, -8, 34),
                                    c.random_input({30}, i64, 0, 1)};
  for (const std::int64_t samples : {0, 2}) {
    for (const bool half_pixel : {false, true})
      c.expose(c.add(
          op::RoiPool{.height = 2, .width = 3, .samples = samples, .scale = 0.5F, .half_pixel = half_pixel},
          inputs));
  }
  check_on_every_machine(c);
}

TEST_CASE("Fourier transforms of every kind of length") {
  Case c;
  const ValueId real = c.random_input({19, 24, 3, 1});
  const ValueId complex = c.random_input({19, 24, 3, 2});
  for (const std::int64_t axis : {0, 1, 2}) {
    for (const double length : {1, 7, 32, 90}) {
      const auto transform = [&](const op::Fourier& op, ValueId x) {
        c.expose(c.add(op, {x, c.scalar(i64, static_cast<double>(axis)), c.scalar(i64, length)}));
      };
      transform({.one_sided = true}, real);
      transform({}, complex);
      transform({.inverse = true}, complex);
      transform({.inverse = true, .one_sided = true}, complex);
    }
  }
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
