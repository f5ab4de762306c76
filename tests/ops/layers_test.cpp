#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>

#include "tests/ops/literal.hpp"

namespace inlay::test {
namespace {

// One channel along one spatial axis.
TensorInfo wave(const Reals& samples) { return floats({1, std::ssize(samples), 1}, samples); }
void expect_wave(const TensorInfo& got, const Reals& samples) {
  expect(got, {1, std::ssize(samples), 1}, samples);
}

TEST_CASE("convolution pads for the dilated kernel") {
  const auto convolved = [](const Window& window) {
    return result_of(op::Conv{window}, {wave({1, 2, 3, 4}), wave({1, 10})});
  };
  expect_wave(convolved({.strides = {2}, .pads_before = {1}, .pads_after = {1}}), {10, 32, 4});
  expect_wave(convolved({.dilations = {3}, .padding = Padding::same_upper}), {30, 41, 2, 3});
  expect_wave(convolved({.dilations = {3}, .padding = Padding::same_lower}), {20, 30, 41, 2});
}

TEST_CASE("filter layouts, groups and the epilogue") {
  const TensorInfo x = floats({1, 2, 2}, {1, 2, 3, 4});
  expect(result_of(op::Conv{}, {x, floats({1, 2, 2}, {1, 10, 100, 1000})}), {1, 1, 1}, {4321});
  expect(result_of(op::Conv{.layout = op::FilterLayout::oihw}, {x, floats({1, 2, 2}, {1, 100, 10, 1000})}),
         {1, 1, 1}, {4321});
  const op::Conv depthwise{
      .groups = 2, .layout = op::FilterLayout::ihwo, .activation = Activation::clamp(-100, 20)};
  expect(result_of(depthwise, {x, floats({1, 2, 2}, {1, -1, 10, -10}), floats({2}, {1, 2}),
                               floats({1, 1, 2}, {3, 4}), floats({2}, {9, 0.5})}),
         {1, 1, 2}, {20, -18});
}

TEST_CASE("convolution's rule") {
  const TensorInfo filter = shaped({8, 3, 3, 4});
  const Window same{.pads_before = {1, 1}, .pads_after = {1, 0}};
  expect_shape(result_of(op::Conv{same}, {shaped({-2, -3, -4, 4}), filter}), {-2, -3, unknown_dim, 8});
  expect_shape(result_of(op::Conv{}, {shaped(Shape::unknown_rank()), filter}), {-1, -1, -1, 8});
  expect_refusal(op::Conv{}, {shaped({1, 5, 5, 3}), filter}, "has 3 channels");
  expect_refusal(op::Conv{}, {shaped({1, 2, 5, 4}), filter}, "leaves no output");
  expect_refusal(op::Conv{}, {shaped({1, 5, 5, 4}), filter, shaped({7})}, "the bias");
  expect_refusal(op::Conv{{.strides = {1, 0}}}, {shaped({1, 5, 5, 4}), filter}, "strides cannot hold 0");
}

TEST_CASE("transposed convolution") {
  const auto spread = [](const op::ConvTranspose& op) {
    return result_of(op, {wave({1, 2}), wave({1, 10, 100})});
  };
  expect_wave(spread({.window = {.strides = {2}}}), {1, 10, 102, 20, 200});
  expect_wave(spread({.window = {.strides = {2}, .pads_before = {1}}, .output_padding = {1}}),
              {10, 102, 20, 200, 0});
  expect_wave(spread({.window = {.strides = {2}, .padding = Padding::same_upper}}), {1, 10, 102, 20});
  expect_wave(spread({.window = {.strides = {2}}, .output_sizes = {4}}), {10, 102, 20, 200});
  expect_wave(spread({.window = {.strides = {2}}, .output_sizes = {6}}), {1, 10, 102, 20, 200, 0});
}

TEST_CASE("matrix products") {
  const TensorInfo square = floats({2, 2}, {1, 2, 3, 4});
  expect(result_of(op::MatMul{}, {floats({2, 1, 2}, {1, 0, 1, 1}), square}), {2, 1, 2}, {1, 2, 4, 6});
  expect(result_of(op::MatMul{.transpose_b = true}, {floats({2}, {1, 10}), square}), {2}, {21, 43});
  expect(result_of(op::MatMul{}, {list({1, -2}), list({3, 4})}), {}, {-5});
  expect(result_of(op::MatMul{}, {floats({1, 0}, {}), floats({0, 2}, {}), floats({2}, {0, 7})}), {1, 2},
         {0, 7});
  expect_refusal(op::MatMul{}, {shaped({2, 3}), square}, "inner dimensions");

  const TensorInfo a = literal(DataType::u8, {2, 2}, {255, 255, 1, 2});
  const TensorInfo b = literal(DataType::i8, {2, 1}, {127, 127});
  expect(result_of(op::IntegerMatMul{}, {a, b, literal(DataType::u8, {2}, {0, 3})}), {2, 1}, {64770, -381});
  const auto per_row = std::make_shared<Quantization>(Quantization{{1, 10}, {0, 0}, 0});
  expect(
      result_of(op::MatMul{}, {floats({1, 2}, {1, 1}), literal(DataType::i8, {2, 2}, {1, 2, 3, 4}, per_row)}),
      {1, 2}, {31, 42});
}

TEST_CASE("attention with masked rows") {
  const std::vector<TensorInfo> inputs{floats({1, 3, 1, 1}, {2, 2, 2}), floats({1, 2, 1, 1}, {0, 1}),
                                       floats({1, 2, 1, 1}, {10, 20}),
                                       floats({3, 2}, {0, 0, 0, -infinity, -infinity, -infinity})};
  expect(result_of(op::Attention{0.5}, inputs), {1, 3, 1, 1}, {17.3105858, 10, not_a_number});
  expect(result_of(op::Attention{0.5, true}, inputs), {1, 3, 1, 1}, {17.3105858, 10, 0});
}

TEST_CASE("pooling at the edges") {
  const TensorInfo x = wave({-1, -2, -3, -4});
  op::Pool pool{
      op::PoolFunction::average, {3}, {.strides = {2}, .pads_before = {1}, .pads_after = {1}}, true};
  expect_wave(result_of(pool, {x}), {-1.5, -3, -4});
  pool.count_padding = true;
  expect_wave(result_of(pool, {x}), {-1, -3, -2});
  pool.function = op::PoolFunction::max;
  const auto maxima = results_of(pool, {x}, 2);
  expect_wave(maxima[0], {-1, -2, -4});
  expect_wave(maxima[1], {0, 1, 3});
  expect_wave(result_of(op::Pool{op::PoolFunction::max, {2}, {.strides = {2}, .pads_after = {1}}, true}, {x}),
              {-1, -3});
}

TEST_CASE("resizing") {
  Reals twenty(20);
  for (std::size_t i = 0; i < twenty.size(); ++i) twenty[i] = static_cast<double>(i);
  const auto sized = [](const op::Resize& resize, const Reals& x, double size) {
    return result_of(resize, {floats({std::ssize(x)}, x), absent, list({size})});
  };
  expect(sized({.rounding = op::Rounding::prefer_ceil}, twenty, 6), {6}, {1, 5, 8, 11, 15, 18});
  expect(sized({.rounding = op::Rounding::prefer_floor}, twenty, 6), {6}, {1, 4, 8, 11, 14, 18});
  constexpr auto linear = op::Interpolation::linear;
  expect(sized({linear}, {0, 4}, 4), {4}, {0, 1, 3, 4});
  expect(sized({linear, op::Coordinates::align_corners}, {0, 3}, 4), {4}, {0, 1, 2, 3});
  expect(sized({linear, op::Coordinates::asymmetric}, {0, 4}, 4), {4}, {0, 2, 4, 4});
  expect(sized({.interpolation = linear, .antialias = true}, {0, 8, 16, 24}, 2), {2}, {5, 19});
  expect(sized({op::Interpolation::cubic, op::Coordinates::asymmetric}, {0, 32, 0}, 6), {6},
         {0, 19, 32, 19, 0, -3});
  const op::Resize crop{
      .interpolation = linear, .coordinates = op::Coordinates::tf_crop_and_resize, .extrapolation = 9};
  expect(result_of(crop, {floats({3}, {0, 2, 4}), absent, list({3}), floats({2}, {0.25, 1.25})}), {3},
         {1, 3, 9});
  expect_shape(result_of(op::Resize{}, {shaped({-2, 10}), floats({2}, {1, 0.7})}), {-2, 7});
  expect_shape(result_of(op::Resize{.aspect_ratio = op::AspectRatio::not_larger},
                         {shaped({4, 10}), absent, list({8, 5})}),
               {2, 5});
  expect_refusal(op::Resize{}, {shaped({2}), floats({1}, {0})}, "a scale of 0");
}

// Identity activations make the arithmetic of each gate visible.
TEST_CASE("recurrent cells") {
  const Activation same;
  const TensorInfo x = floats({1, 1, 1}, {1});
  const TensorInfo state = floats({1, 1}, {2});
  op::Recurrent layer{.cell = op::Cell::lstm, .gate = same, .candidate = same, .output = same};
  const auto lstm = results_of(layer,
                               {x, floats({4, 1}, {1, 2, 3, 4}), floats({4, 1}, {1, 0, 0, 0}), absent, absent,
                                state, floats({1, 1}, {10}), floats({3}, {0, 1, 0})},
                               3);
  expect(lstm[2], {1, 1}, {42});
  expect(lstm[1], {1, 1}, {44 * 42});

  layer.cell = op::Cell::gru;
  const std::vector<TensorInfo> gru{
      x,    floats({3, 1}, {0.25, 3, 4}), floats({3, 1}, {0, 0, 1}), floats({6}, {0, 0, 0, 0, 0, 2}), absent,
      state};
  expect(result_of(layer, gru), {1, 1, 1}, {9.5});
  layer.linear_before_reset = true;
  expect(result_of(layer, gru), {1, 1, 1}, {12.5});

  layer.cell = op::Cell::rnn;
  layer.reverse = true;
  std::vector<TensorInfo> rnn{floats({3, 1, 1}, {1, 2, 3}), floats({1, 1}, {1}), floats({1, 1}, {10}), absent,
                              list({2})};
  expect(result_of(layer, rnn), {3, 1, 1}, {21, 2, 0});
  rnn.back() = list({4});
  expect_refusal(layer, rnn, "does not fit 3 steps");
}

}  // namespace
}  // namespace inlay::test
