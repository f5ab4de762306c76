#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/frame.hpp>

#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;
using Fit = FrameOptions::Fit;
constexpr auto nchw = FrameOptions::Layout::nchw;
constexpr auto nhwc = FrameOptions::Layout::nhwc;

template <class T = float>
std::vector<T> converted(const Frame& frame, const Shape& shape, const FrameOptions& options = {}) {
  std::vector<T> elements(shape.count());
  checked(frame_to_tensor(frame, TensorView(elements.data(), shape), options));
  return elements;
}

void check_near(const Floats& got, const Floats& want, float tolerance = 1e-3F) {
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!(std::abs(got[i] - want[i]) <= tolerance))
      FAIL("element " << i << " is " << got[i] << ", not " << want[i]);
  }
}

TEST_CASE("every pixel format gives the same tensor, and the bytes between rows are skipped") {
  struct Case {
    PixelFormat format;
    std::size_t stride;
    Bytes bytes;
  };
  const Case cases[] = {
      {PixelFormat::rgb, 0, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}},
      {PixelFormat::bgr, 7, {3, 2, 1, 6, 5, 4, 99, 9, 8, 7, 12, 11, 10}},
      {PixelFormat::rgba, 0, {1, 2, 3, 0, 4, 5, 6, 50, 7, 8, 9, 99, 10, 11, 12, 255}},
      {PixelFormat::bgra, 10, {3, 2, 1, 0, 6, 5, 4, 50, 99, 99, 9, 8, 7, 99, 12, 11, 10, 255}},
  };
  for (const auto& [format, stride, bytes] : cases) {
    const Frame frame{bytes, 2, 2, format, stride};
    CHECK(converted(frame, {1, 2, 2, 3}) == Floats{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
    CHECK(converted(frame, {1, 3, 2, 2}) == Floats{1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12});
    CHECK(converted(frame, {3, 2, 2}, {.order = FrameOptions::Order::bgr}) ==
          Floats{3, 6, 9, 12, 2, 5, 8, 11, 1, 4, 7, 10});
  }
}

TEST_CASE("grey frames fill three channels, and colour frames one") {
  const Bytes grey = {10, 200};
  CHECK(converted({grey, 2, 1, PixelFormat::gray}, {3, 1, 2}) == Floats{10, 200, 10, 200, 10, 200});
  CHECK(converted({grey, 2, 1, PixelFormat::gray}, {1, 1, 2}) == Floats{10, 200});
  const Bytes colours = {100, 0, 0, 0, 100, 0, 0, 0, 100, 7, 7, 7};
  check_near(converted({colours, 4, 1}, {1, 1, 4}), {29.9F, 58.7F, 11.4F, 7});
  check_near(converted({colours, 4, 1, PixelFormat::bgr}, {1, 1, 4}), {11.4F, 58.7F, 29.9F, 7});
}

TEST_CASE("elements are normalised by channel, then quantised") {
  const Bytes bytes = {0, 100, 255};
  const Frame frame{bytes, 1, 1};
  const Shape shape = {1, 1, 1, 3};
  FrameOptions options{.layout = nhwc};
  CHECK(converted<std::uint8_t>(frame, shape, options) == bytes);
  options.mean = {10, 20, 55};
  options.deviation = {4, 32, 2};
  CHECK(converted(frame, shape, options) == Floats{-2.5F, 2.5F, 100});
  CHECK(converted<Half>(frame, shape, options)[1].bits == 0x4100);
  options.quantization = Quantization{{0.3F}, {5}};  // -8.33, 8.33 and 333 steps.
  CHECK(converted<std::int8_t>(frame, shape, options) == std::vector<std::int8_t>{-3, 13, 127});
  CHECK(converted<std::uint8_t>(frame, shape, options) == Bytes{0, 13, 255});
}

TEST_CASE("enlarging interpolates between the pixels' centres") {
  const Bytes bytes = {0, 100, 40, 200};
  check_near(converted({bytes, 2, 2, PixelFormat::gray}, {1, 3, 4}),
             {0, 25, 75, 100, 20, 52.5F, 117.5F, 150, 40, 80, 160, 200});
}

TEST_CASE("shrinking a lot averages fine stripes instead of picking among them") {
  Bytes stripes(4000 * 3);
  for (std::size_t i = 0; i < stripes.size(); ++i) stripes[i] = i % 4 == 0 ? 200 : 0;
  check_near(converted({stripes, 4000, 3, PixelFormat::gray}, {1, 1, 5}), Floats(5, 50), 0.2F);
}

/// The definition, over every pixel of an RGB frame: a triangle as wide as two pixels of the coarser grid.
Floats resized_plainly(const Frame& frame, int width, int height) {
  const auto weight = [](int from, int from_size, int to, int to_size) {
    const double step = static_cast<double>(from_size) / to_size;
    return std::max(0.0, 1 - std::abs(from + 0.5 - (to + 0.5) * step) / std::max(step, 1.0));
  };
  Floats elements;
  for (int index = 0; index < height * width * 3; ++index) {
    double sum = 0;
    double total = 0;
    for (int y = 0; y < frame.height; ++y) {
      const double of_row = weight(y, frame.height, index / 3 / width, height);
      for (int x = 0; x < frame.width && of_row > 0; ++x) {
        const double share = of_row * weight(x, frame.width, index / 3 % width, width);
        sum += share * frame.bytes[y * frame.row_stride + x * 3 + index % 3];
        total += share;
      }
    }
    elements.push_back(static_cast<float>(sum / total));
  }
  return elements;
}

TEST_CASE("resizing follows the filter's definition at any ratio") {
  const int sizes[][4] = {{1, 1, 5, 4},    {7, 5, 1, 1},     {13, 9, 31, 4}, {64, 48, 10, 50},
                          {700, 6, 97, 2}, {300, 2, 333, 2}, {900, 3, 2, 2}, {3, 600, 4, 7}};
  std::minstd_rand random(1);
  for (const auto& size : sizes) {
    INFO(size[0] << " x " << size[1] << " to " << size[2] << " x " << size[3]);
    const std::size_t stride = size[0] * 3 + 5;
    Bytes bytes(stride * size[1] - 5);
    for (auto& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
    const Frame frame{bytes, size[0], size[1], PixelFormat::rgb, stride};
    check_near(converted(frame, {size[3], size[2], 3}, {.layout = nhwc}),
               resized_plainly(frame, size[2], size[3]));
  }
}

TEST_CASE("a crop keeps the middle, and a letterbox pads") {
  const Bytes bytes = {1, 2, 3, 4, 5, 6, 7, 8};
  const Frame wide{bytes, 4, 2, PixelFormat::gray};
  const Frame tall{bytes, 2, 4, PixelFormat::gray};
  CHECK(converted(wide, {1, 2, 2}, {.fit = Fit::crop}) == Floats{2, 3, 6, 7});
  CHECK(converted(tall, {1, 2, 2}, {.fit = Fit::crop}) == Floats{3, 4, 5, 6});
  const FrameOptions letterbox{.fit = Fit::letterbox, .mean = {1}, .padding = 10};
  CHECK(converted(wide, {1, 4, 4}, letterbox) == Floats{9, 9, 9, 9, 0, 1, 2, 3, 4, 5, 6, 7, 9, 9, 9, 9});
  CHECK(converted(tall, {1, 4, 4}, letterbox) == Floats{9, 0, 1, 9, 9, 2, 3, 9, 9, 4, 5, 9, 9, 6, 7, 9});
  const Bytes line(100, 4);
  check_near(converted({line, 100, 1, PixelFormat::gray}, {1, 3, 2}, letterbox), {9, 9, 3, 3, 9, 9});
}

TEST_CASE("the region maps a spot in the tensor back to the frame") {
  Bytes bytes(200 * 90);
  for (int y = 50; y < 70; ++y) std::fill_n(&bytes[y * 200 + 70], 20, 255);
  for (const Fit fit : {Fit::stretch, Fit::crop, Fit::letterbox}) {
    Tensor<float> tensor({1, 1, 50, 40});
    const FrameRegion region =
        checked(frame_to_tensor({bytes, 200, 90, PixelFormat::gray}, tensor, {.fit = fit}));
    double mass = 0;
    double across = 0;
    double down = 0;
    for (int y = 0; y < 50; ++y) {
      for (int x = 0; x < 40; ++x) {
        mass += tensor(0, 0, y, x);
        across += tensor(0, 0, y, x) * (x + 0.5) / 40;
        down += tensor(0, 0, y, x) * (y + 0.5) / 50;
      }
    }
    CHECK(std::abs(region.x(across / mass) - 80) < 0.1);
    CHECK(std::abs(region.y(down / mass) - 60) < 0.1);
  }
}

TEST_CASE("a wrong frame is refused, and the tensor left alone") {
  const Bytes bytes(24, 1);
  Tensor<float> tensor({1, 3, 2, 2});
  const auto refused = [&](const Frame& frame, const char* words) {
    require_error(frame_to_tensor(frame, tensor), ErrorCode::invalid_argument, words);
  };
  refused({bytes, 0, 2}, "cannot be 0 x 2 pixels");
  refused({bytes, 2, -1}, "cannot be 2 x -1 pixels");
  refused({bytes, 4, 2, PixelFormat::rgb, 11}, "stride is 11 bytes, but a row takes 12");
  refused({bytes, 4, 2, PixelFormat::rgb, 13}, "24 bytes, too few for 2 rows of 12 at a stride of 13");
  refused({bytes, 4, 2, PixelFormat::rgba}, "too few");
  refused({{}, 1, 1}, "0 bytes");
  refused({bytes, 1, 3, PixelFormat::gray, std::numeric_limits<std::size_t>::max() / 2 + 1}, "too few");
  refused({bytes, std::numeric_limits<int>::max(), std::numeric_limits<int>::max()}, "too few");
  CHECK(std::count(tensor.begin(), tensor.end(), 0.F) == 12);
}

TEST_CASE("a tensor that cannot take a picture is refused") {
  const Bytes bytes(12);
  float memory[64];
  const auto refused = [&](const AnyMutableView& tensor, const char* words, FrameOptions options = {}) {
    require_error(frame_to_tensor({bytes, 2, 2}, tensor, options), ErrorCode::invalid_argument, words);
  };
  refused(TensorView(memory, {4, 4}), "one picture");
  refused(TensorView(memory, {2, 3, 2, 2}), "but is [2, 3, 2, 2]");
  refused(TensorView(memory, {1, 3, 0, 2}), "one picture");
  refused(TensorView(memory, {1, 3, unknown_dim, 2}), "the shape [1, 3, ?, 2]");
  refused(TensorView(memory, {1, 4, 2, 2}), "1 or 3 channels");
  refused(TensorView(memory, {1, 2, 2, 3}), "1 or 3 channels", {.layout = nchw});
  refused(TensorView(memory, {1, 3, 2, 3}), "set the layout");
  refused({DataType::i32, {1, 3, 2, 2}, memory}, "not int32");
  refused({DataType::f32, {1, 3, 2, 2}, nullptr}, "no memory");
  refused(TensorView(memory, {1, 3, 2, 2}), "channel 1 cannot be normalised", {.deviation = {255}});
  refused(TensorView(memory, {1, 3, 2, 2}), "channel 2 cannot be normalised", {.mean = {0, 0, NAN}});
  refused({DataType::u8, {1, 3, 2, 2}, memory}, "scale", {.quantization = Quantization{{0}, {0}}});
}

}  // namespace
}  // namespace inlay::test
