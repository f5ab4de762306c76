#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// How depthwise_bytes.cl multiplies a layer's bytes.
struct DepthwiseBytes {
  std::int64_t lines = 0, line_taps = 0;
  DataType x = DataType::u8;
  bool multiplies_signed = false;

  /// Nothing if the device has no dot product, or the weights' zero points are not mid-range.
  static std::optional<DepthwiseBytes> of(const Setup& setup, DataType x, const Value& weights,
                                          std::int64_t lines, std::int64_t line_taps);

  std::int64_t filter_words(std::int64_t channels) const { return (lines * line_words() + 1) * channels; }
  /// `filter` is [tap][channel] whole numbers.
  void pack(std::span<const float> filter, int x_zero_point, std::uint32_t* to) const;

 private:
  std::int64_t line_words() const { return line_taps / 4 + 1; }
};

}  // namespace inlay::detail::opencl
