#include "src/backends/opencl/ops/products/depthwise_bytes.hpp"

#include <algorithm>

#include "src/backends/opencl/gemm/cores.hpp"

namespace inlay::detail::opencl {

std::optional<DepthwiseBytes> DepthwiseBytes::of(const Setup& setup, DataType x, const Value& weights,
                                                 std::int64_t lines, std::int64_t line_taps) {
  const int middle = weights.type == DataType::i8 ? 0 : 128;
  const auto is_middle = [&](auto zero_point) { return zero_point == middle; };
  if (line_taps < 2 || !std::ranges::all_of(weights.quantization->zero_points, is_middle))
    return std::nullopt;
  const std::optional<Form> form = choose_integer_form(setup);
  if (!form) return std::nullopt;
  return DepthwiseBytes{lines, line_taps, x, takes_signed_bytes(setup.context->device(), *form, x)};
}

void DepthwiseBytes::pack(std::span<const float> filter, int x_zero_point, std::uint32_t* to) const {
  const std::int64_t channels = std::ssize(filter) / (lines * line_taps);
  const int zero_point = x_zero_point + zero_point_shift(multiplies_signed, x);
  std::fill_n(to, filter_words(channels), 0);
  std::uint32_t* const first_sums = to + lines * line_words() * channels;
  for (std::int64_t tap = 0; tap < lines * line_taps; ++tap) {
    const std::int64_t across = tap % line_taps;
    std::uint32_t* const words = to + (tap / line_taps * line_words() + across / 4) * channels;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto weight = static_cast<int>(filter[tap * channels + channel]);
      words[channel] |= static_cast<std::uint32_t>(weight & 255) << across % 4 * 8;
      first_sums[channel] -= static_cast<std::uint32_t>(weight * zero_point);
    }
  }
}

}  // namespace inlay::detail::opencl
