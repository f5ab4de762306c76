#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <inlay/detail/tensor/row_resampler.hpp>
#include <inlay/detail/tensor/saturate.hpp>
#include <inlay/detail/tensor/view_checks.hpp>
#include <inlay/frame.hpp>

namespace inlay {
namespace detail::frames {

inline int pixel_bytes(PixelFormat format) {
  if (format == PixelFormat::gray) return 1;
  return format == PixelFormat::rgb || format == PixelFormat::bgr ? 3 : 4;
}

/// The frame, with its stride spelled out.
inline Result<Frame> checked_frame(Frame frame) {
  constexpr ErrorCode wrong = ErrorCode::invalid_argument;
  if (frame.width <= 0 || frame.height <= 0)
    return fail(wrong, "a frame cannot be ", frame.width, " x ", frame.height, " pixels");
  const std::uint64_t row = static_cast<std::uint64_t>(frame.width) * pixel_bytes(frame.format);
  const std::uint64_t stride = frame.row_stride != 0 ? frame.row_stride : row;
  if (stride < row) return fail(wrong, "the frame's row stride is ", stride, " bytes, but a row takes ", row);
  // The last row needs no padding. Dividing cannot overflow.
  const std::uint64_t size = frame.bytes.size();
  if (size < row || (size - row) / stride < static_cast<std::uint64_t>(frame.height) - 1) {
    return fail(wrong, "the frame has ", size, " bytes, too few for ", frame.height, " rows of ", row,
                " at a stride of ", stride);
  }
  frame.row_stride = static_cast<std::size_t>(stride);
  return frame;
}

/// A tensor, seen as a picture.
struct Canvas {
  int channels = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channel_stride = 0;
  std::int64_t pixel_stride = 0;
};

inline Result<Canvas> canvas_of(const Shape& shape, FrameOptions::Layout layout) {
  constexpr ErrorCode wrong = ErrorCode::invalid_argument;
  if ((shape.rank() != 3 && (shape.rank() != 4 || shape[0] != 1)) || shape.count() == 0) {
    return fail(wrong, "the tensor must hold one picture, as [1, C, H, W] or [1, H, W, C] do, but is ",
                shape);
  }
  const std::int64_t* sizes = shape.end() - 3;
  const bool first = layout != FrameOptions::Layout::nhwc && (sizes[0] == 1 || sizes[0] == 3);
  const bool last = layout != FrameOptions::Layout::nchw && (sizes[2] == 1 || sizes[2] == 3);
  if (first && last) return fail(wrong, "the tensor ", shape, " could be NCHW or NHWC; set the layout");
  if (first) return Canvas{static_cast<int>(sizes[0]), sizes[1], sizes[2], sizes[1] * sizes[2], 1};
  if (last) return Canvas{static_cast<int>(sizes[2]), sizes[0], sizes[1], 1, sizes[2]};
  return fail(wrong, "the tensor must have 1 or 3 channels where its layout puts them, but is ", shape);
}

/// How one axis of the frame lies on the tensor's.
struct Placement {
  Placement(int frame_size, std::int64_t tensor_size, double zoom, FrameOptions::Fit fit)
      : last(tensor_size) {
    if (fit == FrameOptions::Fit::letterbox) {
      const auto used = std::clamp<std::int64_t>(std::llround(frame_size * zoom), 1, tensor_size);
      first = (tensor_size - used) / 2;
      last = first + used;
    }
    const auto used = static_cast<double>(last - first);
    step = fit == FrameOptions::Fit::crop ? 1 / zoom : frame_size / used;
    origin = (frame_size - used * step) / 2 - static_cast<double>(first) * step;
  }

  bool shows(std::int64_t index) const { return index >= first && index < last; }
  double centre(std::int64_t index) const { return origin + (static_cast<double>(index) + 0.5) * step; }

  /// The tensor's pixels that are not padding.
  std::int64_t first = 0;
  std::int64_t last;
  /// The tensor's edge, and the size of one of its pixels, in the frame's.
  double origin;
  double step;
};

/// Turns pixels into a tensor's elements.
class ElementWriter {
 public:
  ElementWriter(const AnyMutableView& tensor, const Canvas& canvas, const FrameOptions& options)
      : tensor_(tensor), canvas_(canvas), options_(options) {}

  void write(std::int64_t pixel, float red, float green, float blue) const {
    if (options_.order == FrameOptions::Order::bgr && canvas_.channels == 3) std::swap(red, blue);
    // BT.601's luma, in a form that leaves a grey exactly as it is.
    if (canvas_.channels == 1) red = green + 0.299F * (red - green) + 0.114F * (blue - green);
    const float levels[] = {red, green, blue};
    for (int channel = 0; channel < canvas_.channels; ++channel) {
      store(pixel * canvas_.pixel_stride + channel * canvas_.channel_stride,
            (levels[channel] - options_.mean[channel]) / options_.deviation[channel]);
    }
  }

 private:
  void store(std::int64_t index, float real) const {
    switch (tensor_.type) {
      case DataType::f32: static_cast<float*>(tensor_.data)[index] = real; break;
      case DataType::f16: static_cast<Half*>(tensor_.data)[index] = Half(real); break;
      case DataType::i8: static_cast<std::int8_t*>(tensor_.data)[index] = quantized<std::int8_t>(real); break;
      default: static_cast<std::uint8_t*>(tensor_.data)[index] = quantized<std::uint8_t>(real);
    }
  }

  template <class Integer>
  Integer quantized(float real) const {
    const auto& given = options_.quantization;
    const double steps = std::rint(given ? real / given->scales[0] : real);
    return saturated<Integer>(given ? steps + given->zero_points[0] : steps);
  }

  const AnyMutableView& tensor_;
  const Canvas& canvas_;
  const FrameOptions& options_;
};

template <int PixelBytes>
void paint(const Frame& frame, const Canvas& canvas, const Placement& across, const Placement& down,
           float padding, const ElementWriter& writer) {
  const bool blue_first = frame.format == PixelFormat::bgr || frame.format == PixelFormat::bgra;
  for (std::int64_t y = 0; y < canvas.height; ++y) {
    RowResampler<PixelBytes> row(frame.bytes.data(), frame.width, frame.row_stride,
                                 PixelWeights(down.centre(y), down.step, frame.height));
    for (std::int64_t x = 0; x < canvas.width; ++x) {
      if (down.shows(y) && across.shows(x)) {
        const auto pixel = row.pixel(PixelWeights(across.centre(x), across.step, frame.width));
        writer.write(y * canvas.width + x, blue_first ? pixel[2] : pixel[0], pixel[1],
                     blue_first ? pixel[0] : pixel[2]);
      } else {
        writer.write(y * canvas.width + x, padding, padding, padding);
      }
    }
  }
}

inline Status check_elements(DataType type, int channels, const FrameOptions& options) {
  constexpr ErrorCode wrong = ErrorCode::invalid_argument;
  if (type != DataType::f32 && type != DataType::f16 && type != DataType::u8 && type != DataType::i8)
    return fail(wrong, "the tensor must be of float32, float16, uint8 or int8, not ", type);
  for (int channel = 0; channel < channels; ++channel) {
    if (!std::isfinite(options.mean[channel]) || !std::isnormal(options.deviation[channel])) {
      return fail(wrong, "channel ", channel, " cannot be normalised by a mean of ", options.mean[channel],
                  " and a deviation of ", options.deviation[channel]);
    }
  }
  return {};
}

}  // namespace detail::frames

inline Result<FrameRegion> frame_to_tensor(const Frame& frame, const AnyMutableView& tensor,
                                           const FrameOptions& options) {
  using namespace detail::frames;
  return detail::guarded([&]() -> Result<FrameRegion> {
    INLAY_ASSIGN(const Frame source, checked_frame(frame));
    INLAY_TRY(detail::check_view(tensor, options.quantization));
    INLAY_ASSIGN(const Canvas canvas, canvas_of(tensor.shape, options.layout));
    INLAY_TRY(check_elements(tensor.type, canvas.channels, options));

    const auto width = static_cast<double>(canvas.width);
    const auto height = static_cast<double>(canvas.height);
    const double zoom = options.fit == FrameOptions::Fit::crop
                            ? (std::max)(width / source.width, height / source.height)
                            : (std::min)(width / source.width, height / source.height);
    const Placement across(source.width, canvas.width, zoom, options.fit);
    const Placement down(source.height, canvas.height, zoom, options.fit);
    const int bytes = pixel_bytes(source.format);
    const auto painter = bytes == 1 ? &paint<1> : bytes == 3 ? &paint<3> : &paint<4>;
    painter(source, canvas, across, down, options.padding, ElementWriter(tensor, canvas, options));
    return FrameRegion{across.origin, down.origin, width * across.step, height * down.step};
  });
}

}  // namespace inlay
