#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

// The modes in which runtimes most often disagree, on every back end.

namespace inlay::test {
namespace {

std::vector<Window> every_padding() {
  return {{.strides = {2, 3}, .pads_before = {1, 0}, .pads_after = {2, 1}},
          {.strides = {2, 1}, .dilations = {2, 3}, .padding = Padding::same_upper},
          {.strides = {3, 1}, .dilations = {1, 3}, .padding = Padding::same_lower}};
}

TEST_CASE("convolutions pad alike everywhere") {
  Case c;
  const ValueId x = c.random_input({1, 8, 7, 4});
  const ValueId filter = c.random_constant({4, 3, 2, 4});
  for (const Window& window : every_padding()) {
    c.expose(c.add(op::Conv{window}, {x, filter, c.random_constant({4})}));
    c.expose(c.add(op::ConvTranspose{window}, {x, filter, c.random_constant({4})}));
  }
  c.check_everywhere();
}

TEST_CASE("pools pad and round alike everywhere") {
  Case c;
  const ValueId x = c.random_input({1, 8, 7, 4}, DataType::f32, -2, -1);
  for (const Window& window : every_padding()) {
    for (const bool ceil_mode : {false, true}) {
      c.expose(c.add(op::Pool{op::PoolFunction::max, {3, 2}, window, ceil_mode}, {x}));
      for (const bool count_padding : {false, true})
        c.expose(c.add(op::Pool{op::PoolFunction::average, {3, 2}, window, ceil_mode, count_padding}, {x}));
    }
  }
  c.check_everywhere();
}

TEST_CASE("the cells of a Pad take part in the pool after it") {
  Case c;
  const ValueId x = c.random_input({1, 4, 5, 4}, DataType::f32, -2, -1);
  for (int mode = 0; mode <= static_cast<int>(op::PadMode::wrap); ++mode) {
    for (const op::PoolFunction function : {op::PoolFunction::max, op::PoolFunction::average}) {
      const std::int64_t left = function == op::PoolFunction::max ? 1 : 2;
      const ValueId padded =
          c.add(op::Pad{static_cast<op::PadMode>(mode)}, {x, c.integers({0, 1, left, 0, 0, 2, 1, 0})});
      c.expose(c.add(op::Pool{function, {3, 3}, {.pads_before = {1, 0}}}, {padded}));
    }
  }
  c.check_everywhere();
}

TEST_CASE("a resize rounds ties alike everywhere") {
  Case c;
  const ValueId x = c.random_input({1, 20, 3, 4});
  for (int rounding = 0; rounding <= static_cast<int>(op::Rounding::ceil); ++rounding) {
    for (int coordinates = 0; coordinates <= static_cast<int>(op::Coordinates::tf_half_pixel_for_nn);
         ++coordinates) {
      const op::Resize resize{.coordinates = static_cast<op::Coordinates>(coordinates),
                              .rounding = static_cast<op::Rounding>(rounding)};
      c.expose(c.add(resize, {x, no_value, c.integers({1, 6, 6, 4})}));
    }
  }
  c.check_everywhere({.tolerance = 0});
}

TEST_CASE("either operand broadcasts along any axis everywhere") {
  Case c;
  const ValueId full = c.random_input({4, 4, 4});
  for (const Shape& shape : {Shape{}, Shape{4}, Shape{4, 1}, Shape{4, 1, 1}, Shape{4, 1, 4}}) {
    const ValueId part = c.random_input(shape);
    c.expose(c.add(op::Binary{BinaryFunction::sub}, {full, part}));
    c.expose(c.add(op::Binary{BinaryFunction::sub}, {part, full}));
  }
  c.check_everywhere();
}

}  // namespace
}  // namespace inlay::test
