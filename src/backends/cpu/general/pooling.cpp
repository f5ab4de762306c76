#include "src/backends/cpu/general/pooling.hpp"

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

// `cell` is the number of floats from one index of this axis to the next.
PoolAxis pool_axis(const WindowAxis& axis, std::int64_t cell, bool count_padding) {
  PoolAxis result{std::vector<PoolSpan>(static_cast<size_t>(axis.output)),
                  static_cast<size_t>(cell) * static_cast<size_t>(axis.dilation)};
  std::int64_t origin = -axis.before;
  for (PoolSpan& span : result.spans) {
    const auto taps_before = [&](std::int64_t index) {
      return std::clamp<std::int64_t>((index - origin + axis.dilation - 1) / axis.dilation, 0, axis.kernel);
    };
    const std::int64_t skipped = taps_before(0);
    const std::int64_t cells = taps_before(axis.input) - skipped;
    span = {static_cast<size_t>(cells == 0 ? 0 : (origin + skipped * axis.dilation) * cell),
            static_cast<size_t>(cells),
            static_cast<float>(count_padding ? taps_before(axis.input + axis.after) : cells)};
    origin += axis.stride;
  }
  return result;
}

}  // namespace

Pooling pooling_of(const op::Pool& op, const WindowGeometry& g) {
  return {op.function == op::PoolFunction::average, static_cast<size_t>(g.input_channels),
          pool_axis(g.depth, g.height.input * g.width.input * g.input_channels, op.count_padding),
          pool_axis(g.height, g.width.input * g.input_channels, op.count_padding),
          pool_axis(g.width, g.input_channels, op.count_padding)};
}

}  // namespace inlay::detail::cpu
