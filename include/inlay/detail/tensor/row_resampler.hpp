#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace inlay::detail {

/// The pixels along one axis that make up one resized pixel. They are weighted by a triangle that widens with
/// the shrinking, so that every pixel counts and fine detail does not alias.
class PixelWeights {
 public:
  /// `centre` and `step` are in pixels of the source, which has `size` of them.
  PixelWeights(double centre, double step, int size) : centre_(centre - 0.5), radius_((std::max)(step, 1.0)) {
    first = static_cast<int>(std::clamp(centre - radius_ + 0.5, 0.0, size - 1.0));
    last = static_cast<int>(std::clamp<double>(centre + radius_ + 0.5, first + 1, size));
  }

  /// They do not add up to 1.
  float of(int pixel) const { return static_cast<float>(radius_ - std::abs(pixel - centre_)); }

  int first;
  int last;  ///< One past.

 private:
  double centre_;
  double radius_;
};

/// Makes one row of a resized picture. It blends the source's rows a strip of columns at a time, so that it
/// needs no heap whatever the sizes.
template <int Channels>
class RowResampler {
 public:
  RowResampler(const std::uint8_t* pixels, int width, std::size_t row_stride, const PixelWeights& rows)
      : pixels_(pixels), width_(width), row_stride_(row_stride), rows_(rows) {
    for (int row = rows.first; row < rows.last; ++row) row_total_ += rows.of(row);
  }

  /// The first three channels, or the only one three times. Cheapest when called from left to right.
  std::array<float, 3> pixel(const PixelWeights& columns) {
    std::array<float, 3> sums{};
    float total = 0;
    for (int x = columns.first; x < columns.last;) {
      const int end = x + (std::min)(columns.last - x, strip_width);
      if (x < strip_first_ || end > strip_last_) blend_strip(x);
      for (; x < end; ++x) {
        const float weight = columns.of(x);
        const float* blended = &strip_[(x - strip_first_) * Channels];
        // Spelled out, so that the sums stay in registers.
        sums[0] += weight * blended[0];
        if constexpr (Channels > 1) {
          sums[1] += weight * blended[1];
          sums[2] += weight * blended[2];
        }
        total += weight;
      }
    }
    const float scale = 1 / (total * row_total_);
    if constexpr (Channels == 1) sums[1] = sums[2] = sums[0];
    return {sums[0] * scale, sums[1] * scale, sums[2] * scale};
  }

 private:
  static constexpr int strip_width = 256;

  void blend_strip(int first) {
    strip_first_ = first;
    strip_last_ = first + (std::min)(width_ - first, strip_width);
    const int count = (strip_last_ - first) * Channels;
    std::fill_n(strip_, count, 0.F);
    for (int row = rows_.first; row < rows_.last; ++row) {
      const std::uint8_t* source = pixels_ + row * row_stride_ + static_cast<std::size_t>(first) * Channels;
      const float weight = rows_.of(row);
      // A fixed length, and a copy that cannot overlap the strip, let compilers vectorise this at -O2.
      constexpr int block = 16;
      int at = 0;
      for (; at + block <= count; at += block) {
        std::uint8_t bytes[block];
        std::memcpy(bytes, source + at, block);
        float* sums = strip_ + at;
        for (int i = 0; i < block; ++i) sums[i] += weight * static_cast<float>(bytes[i]);
      }
      for (; at < count; ++at) strip_[at] += weight * static_cast<float>(source[at]);
    }
  }

  const std::uint8_t* pixels_;
  int width_;
  std::size_t row_stride_;
  PixelWeights rows_;
  float row_total_ = 0;
  int strip_first_ = 0;
  int strip_last_ = 0;
  float strip_[strip_width * Channels];
};

}  // namespace inlay::detail
