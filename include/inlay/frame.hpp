#pragma once

// From a camera's or a decoder's 8-bit pixels to a model's input.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/view.hpp>
#include <inlay/result.hpp>

namespace inlay {

/// The bytes of one pixel, in memory order. Alpha is ignored.
enum class PixelFormat : std::uint8_t { gray, rgb, bgr, rgba, bgra };

/// Rows of pixels, from the top, that belong to someone else.
struct Frame {
  std::span<const std::uint8_t> bytes;
  int width = 0;
  int height = 0;
  PixelFormat format = PixelFormat::rgb;
  /// In bytes, from one row to the next; 0 if nothing lies between them.
  std::size_t row_stride = 0;
};

struct FrameOptions {
  /// What becomes of a frame whose proportions are not the tensor's.
  enum class Fit : std::uint8_t {
    stretch,
    crop,       ///< The middle of the frame fills the tensor.
    letterbox,  ///< The whole frame lies in the middle of the tensor, between bars of `padding`.
  };
  enum class Layout : std::uint8_t { from_shape, nchw, nhwc };
  enum class Order : std::uint8_t { rgb, bgr };

  Fit fit = Fit::stretch;
  /// `from_shape` looks for the axis of size 1 or 3, and fails if both ends have one.
  Layout layout = Layout::from_shape;
  /// Of the tensor's channels.
  Order order = Order::rgb;
  /// An element is (pixel - mean) / deviation, for pixels from 0 to 255, by the tensor's channel.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};
  /// The grey of a letterbox's bars, as a pixel.
  std::uint8_t padding = 0;
  /// The input's `PortInfo::quantization`, which is applied last. Integers are rounded and saturate.
  std::optional<Quantization> quantization = {};
};

/// The rectangle of a frame, in its pixels, that a tensor shows. With a letterbox it reaches past the frame.
struct FrameRegion {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;

  /// From a fraction of the tensor's width or height, as detectors give, to the frame's pixels.
  double x(double fraction) const { return left + fraction * width; }
  double y(double fraction) const { return top + fraction * height; }
};

/// Resizes and normalises a frame into a float32, float16, uint8 or int8 tensor that holds one picture of 1
/// or 3 channels, with or without a batch axis. The filter is bilinear, and averages all pixels when it
/// shrinks. It allocates nothing, and leaves the tensor alone if it fails.
inline Result<FrameRegion> frame_to_tensor(const Frame& frame, const AnyMutableView& tensor,
                                           const FrameOptions& options = {});

}  // namespace inlay

#include <inlay/detail/tensor/frame-inl.hpp>
