#include "src/backends/opencl/gemm/integer_weights.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

namespace inlay::detail::opencl {

void IntegerWeights::pack(Form form, std::int8_t* to) const {
  const auto nothing = static_cast<std::int8_t>(signed_zero_point());
  std::fill_n(to, packing.count, nothing);
  const std::int64_t columns = packing.packed_columns;
  std::vector<std::int8_t> line(static_cast<std::size_t>(packing.packed_depth));
  for (std::int64_t output = 0; output < filter.outputs; ++output) {
    const std::int64_t column = output % packing.columns;
    std::ranges::fill(line, nothing);
    std::int8_t* const own = line.data() + column / packing.group_columns * packing.group_channels;
    for (std::int64_t tap = 0; tap < filter.taps; ++tap) {
      const std::int64_t first = output * filter.output_stride + tap * filter.tap_stride;
      for (std::int64_t i = 0; i < filter.group_inputs; ++i)
        own[tap * packing.channels + i] =
            static_cast<std::int8_t>(signed_weight(first + i * filter.input_stride));
    }

    // See gemm_tensor_layout.cl and gemm_core_portable.cl.
    std::int8_t* const matrix = to + output / packing.columns * packing.matrix_stride();
    const std::int64_t row = (column & ~30) | (column & 6) << 2 | (column & 24) >> 2;
    for (std::int64_t k = 0; is_tensor(form) && k < std::ssize(line); k += 16)
      std::copy_n(&line[k], 16, matrix + (k / 128 * columns + row) * 128 + (k % 128 ^ row % 8 * 16));
    for (std::int64_t k = 0; !is_tensor(form) && k < std::ssize(line); k += 4)
      std::copy_n(&line[k], 4, matrix + k * columns + 4 * column);
  }
}

void IntegerWeights::write_terms(int padding, std::span<const float> biases, std::span<const float> scales,
                                 std::int32_t* to) const {
  std::fill_n(to, term_words(), 0);
  std::memset(to, padding, 16);
  for (std::int64_t output = 0; output < filter.outputs; ++output) {
    std::int64_t sum = filter.taps * filter.group_inputs * signed_zero_point();
    for (std::int64_t tap = 0; tap < filter.taps; ++tap) {
      const std::int64_t first = output * filter.output_stride + tap * filter.tap_stride;
      for (std::int64_t i = 0; i < filter.group_inputs; ++i)
        sum -= signed_weight(first + i * filter.input_stride);
    }
    const std::int64_t column = output / packing.columns * packing.packed_columns + output % packing.columns;
    std::int32_t* const own = to + 4 + column / 4 * 12 + column % 4;
    own[0] = static_cast<std::int32_t>(sum);
    if (scales.empty()) continue;
    own[4] = std::bit_cast<std::int32_t>(biases[output]);
    own[8] = std::bit_cast<std::int32_t>(scales[output]);
  }
}

}  // namespace inlay::detail::opencl
