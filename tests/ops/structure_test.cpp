#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/ops/literal.hpp"

namespace inlay::test {
namespace {

constexpr std::int64_t batch = -2;
constexpr std::int64_t length = -3;
constexpr double far = 0x1p62;

TensorInfo counting(const Shape& shape) {
  Reals elements(shape.count());
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<double>(i);
  return floats(shape, elements);
}

TEST_CASE("views") {
  expect(result_of(op::Transpose{}, {counting({2, 3})}), {3, 2}, {0, 3, 1, 4, 2, 5});
  expect(result_of(op::Transpose{{1, 2, 0}}, {counting({2, 2, 2})}), {2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7});
  expect(result_of(op::Slice{}, {counting({2, 5}), list({-1}), list({-far}), list({1}), list({-2})}), {2, 3},
         {4, 2, 0, 9, 7, 5});
  expect(result_of(op::Slice{}, {counting({3}), list({1}), list({far}), absent, list({far})}), {1}, {1});
  expect(result_of(op::Slice{}, {counting({3}), list({2}), list({1})}), {0}, {});
  expect(result_of(op::Expand{}, {counting({2, 1}), list({2, 1, 2})}), {2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1});
  expect_refusal(op::Transpose{{0, 0}}, {shaped({2, 2})}, "listed twice");
  expect_refusal(op::Slice{}, {shaped({3}), list({0}), list({1}), absent, list({0})}, "step");
  expect_refusal(op::Expand{}, {shaped({1}), list({0x1p40, 0x1p40})}, "too large");
}

TEST_CASE("a transpose larger than a tile") {
  const TensorInfo got = result_of(op::Transpose{}, {counting({35, 70})});
  Reals expected;
  for (int row = 0; row < 70; ++row) {
    for (int column = 0; column < 35; ++column) expected.push_back(column * 70 + row);
  }
  expect(got, {70, 35}, expected);
}

TEST_CASE("reshapes") {
  expect_shape(result_of(op::Reshape{}, {shaped({2, 3, 4}), list({0, -1})}), {2, 12});
  expect_shape(result_of(op::Reshape{.allow_zero = true}, {shaped({3, 0}), list({0, 7})}), {0, 7});
  expect_shape(result_of(op::Squeeze{}, {shaped({1, 3, 1})}), {3});
  expect_shape(result_of(op::Unsqueeze{}, {shaped({3}), list({-1, 0})}), {1, 3, 1});
  expect_refusal(op::Reshape{}, {shaped({2, 3}), list({4, -1})}, "cannot take the shape");
  expect_refusal(op::Reshape{}, {shaped({2, 3}), list({-1, -1})}, "more than one -1");
  expect_refusal(op::Squeeze{}, {shaped({2, 3}), list({0})}, "is not 1");
  expect_refusal(op::Unsqueeze{}, {shaped(Shape::filled(max_rank, 1)), list({0})}, "at most 12 axes");
}

TEST_CASE("ranges") {
  expect(result_of(op::Range{}, {list({10}), list({3}), list({-3})}), {3}, {10, 7, 4});
  expect(result_of(op::Range{}, {floats({}, {1}), floats({}, {2.1}), floats({}, {0.5})}), {3}, {1, 1.5, 2});
  expect_refusal(op::Range{}, {list({-0x1p63}), list({far}), list({1})}, "too large");
}

TEST_CASE("every padding mode") {
  const auto padded = [](op::PadMode mode, double before, double after) {
    return result_of(op::Pad{mode}, {floats({3}, {1, 2, 3}), list({before, after})});
  };
  expect(padded(op::PadMode::constant, 1, -1), {3}, {0, 1, 2});
  expect(padded(op::PadMode::edge, 2, 1), {6}, {1, 1, 1, 2, 3, 3});
  expect(padded(op::PadMode::reflect, 4, 1), {8}, {1, 2, 3, 2, 1, 2, 3, 2});
  expect(padded(op::PadMode::symmetric, 4, 1), {8}, {3, 3, 2, 1, 1, 2, 3, 3});
  expect(padded(op::PadMode::wrap, 2, -1), {4}, {1, 2, 1, 2});
  expect(result_of(op::Pad{}, {literal(DataType::u8, {1}, {5}, quantized(1, 128)), list({1, 0})}), {2},
         {128, 5});
  expect_refusal(op::Pad{op::PadMode::edge}, {shaped({0}), list({1, 1})}, "empty axis");
}

TEST_CASE("gathers, scatters and concatenation") {
  const TensorInfo x = counting({2, 3});
  const auto indices = [](const Shape& shape, const Reals& elements) {
    return literal(DataType::i32, shape, elements);
  };
  expect(result_of(op::Concat{-1}, {x, floats({2, 0}, {}), floats({2, 1}, {8, 9})}), {2, 4},
         {0, 1, 2, 8, 3, 4, 5, 9});
  expect(result_of(op::Gather{1}, {x, indices({}, {-1})}), {2}, {2, 5});
  expect(result_of(op::GatherElements{0}, {x, indices({1, 2}, {1, 0})}), {1, 2}, {3, 1});
  expect(result_of(op::GatherND{1}, {x, indices({2, 1}, {2, 0})}), {2}, {2, 3});
  expect(result_of(op::ScatterElements{1, op::ScatterFunction::add},
                   {x, indices({1, 2}, {1, 1}), floats({1, 2}, {10, 20})}),
         {2, 3}, {0, 31, 2, 3, 4, 5});
  expect(result_of(op::ScatterND{}, {x, indices({1, 1}, {-1}), floats({1, 3}, {7, 8, 9})}), {2, 3},
         {0, 1, 2, 7, 8, 9});
  expect_refusal(op::Gather{}, {x, list({2})}, "the index 2 is out of range");
  expect_refusal(op::GatherElements{0}, {x, indices({1, 4}, {0, 0, 0, 0})}, "reach outside");
  expect_refusal(op::Concat{0}, {x, shaped({2, 4})}, "must have the shape");
}

TEST_CASE("names survive where sizes are certain") {
  const TensorInfo x = shaped({batch, length, 8});
  expect_shape(result_of(op::Binary{}, {x, shaped({1, length, 1})}), x.shape);
  expect_shape(result_of(op::Binary{}, {x, shaped({length, 5, 1})}), {unknown_dim, 5, 8});
  expect_shape(result_of(op::Reshape{}, {x, list({0, -1, 2, 4})}), {batch, length, 2, 4});
  expect_shape(result_of(op::Reshape{}, {x, list({-1, 8})}), {unknown_dim, 8});
  expect_shape(result_of(op::Slice{}, {x, list({0, 1}), list({far, far})}), {batch, unknown_dim, 8});
  expect_shape(result_of(op::Concat{2}, {x, shaped({4, unknown_dim, 2})}), {4, length, 10});
  expect_shape(result_of(op::Reshape{}, {x, {DataType::i64, {2}}}), {unknown_dim, unknown_dim});
  expect_shape(result_of(op::Squeeze{}, {x}), Shape::unknown_rank());
}

TEST_CASE("exported shape arithmetic resolves") {
  const TensorInfo x = shaped({batch, length, 8});
  const TensorInfo dims = result_of(op::ShapeOf{}, {x});
  const auto dim = [&](double axis) {
    return result_of(op::Gather{}, {dims, literal(DataType::i64, {}, {axis})});
  };
  const auto as_list = [](const TensorInfo& scalar) {
    return result_of(op::Unsqueeze{}, {scalar, list({0})});
  };
  expect(result_of(op::Binary{BinaryFunction::div}, {dim(2), list({2})}), {1}, {4});
  expect_shape(result_of(op::Range{}, {list({0}), dim(1), list({1})}), {length});

  const TensorInfo target = result_of(op::Concat{}, {as_list(dim(1)), as_list(dim(0)), list({-1, 2})});
  expect_shape(result_of(op::Reshape{}, {x, result_of(op::Cast{DataType::i32}, {target})}),
               {length, batch, 4, 2});
  const TensorInfo is_open = result_of(op::Binary{BinaryFunction::equal}, {target, list({-1})});
  expect(is_open, {4}, {0, 0, 1, 0});
  expect_shape(
      result_of(op::Expand{}, {shaped({5, 1}), result_of(op::Where{}, {is_open, list({1}), target})}),
      {length, batch, 5, 2});

  CHECK_FALSE(dim(3).is_constant());
  const TensorInfo doubled = result_of(op::Binary{BinaryFunction::mul}, {dims, list({1, 2, 2})});
  expect_shape(result_of(op::Expand{}, {shaped({}), doubled}), {batch, unknown_dim, 16});
  CHECK_FALSE(result_of(op::Binary{BinaryFunction::equal}, {dim(0), list({1})}).is_constant());
}

TEST_CASE("scales move with their axis, or the move is refused") {
  const TensorInfo x{
      DataType::i8, {3, 3}, std::make_shared<Quantization>(Quantization{{1, 2, 3}, {4, 5, 6}, 1})};
  const auto scales = [](const TensorInfo& tensor) { return *tensor.quantization; };
  CHECK(scales(result_of(op::Transpose{}, {x})) == Quantization{{1, 2, 3}, {4, 5, 6}, 0});
  CHECK(scales(result_of(op::Reshape{}, {x, list({3, 1, 3, 1})})) == Quantization{{1, 2, 3}, {4, 5, 6}, 2});
  CHECK(scales(result_of(op::Slice{}, {x, list({2}), list({0}), list({1}), list({-1})})) ==
        Quantization{{3, 2}, {6, 5}, 1});
  CHECK(scales(result_of(op::Gather{1}, {x, list({2, 0})})) == Quantization{{3, 1}, {6, 4}, 1});
  expect_refusal(op::Reshape{}, {x, list({9})}, "quantised along axis 1");
  expect_refusal(op::Concat{1}, {x, x}, "quantised along axis 1");

  const TensorInfo blocks{
      DataType::i8, {2, 4}, std::make_shared<Quantization>(Quantization{{1, 2, 3, 4}, {5, 6, 7, 8}, 1, 2})};
  CHECK(scales(result_of(op::Transpose{}, {blocks})) == Quantization{{1, 3, 2, 4}, {5, 7, 6, 8}, 0, 2});
}

}  // namespace
}  // namespace inlay::test
