#include "src/backends/opencl/decoder/sample_matrix.hpp"

#include <cstring>
#include <utility>

#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

void store(std::byte* to, std::int64_t index, DataType type, float number) {
  visit_type(type, [&]<class T>(T) {
    const auto element = static_cast<T>(number);
    std::memcpy(to + index * sizeof element, &element, sizeof element);
  });
}

void store_code(std::byte* to, std::int64_t index, std::int64_t bits, int code) {
  to[index * bits / 8] |= static_cast<std::byte>(code << (index * bits % 8));
}

/// Writes codes where `weights` has its made-up numbers, and then has it hold what they stand for.
void encode(const MatrixFormat& format, std::int64_t rows, std::vector<float>& weights, std::byte* to) {
  using enum MatrixFormat::Decoding;
  const MatrixSizes sizes = format.sizes();
  const MatrixFormat::Places places = format.places(rows);
  const int codes = 1 << format.bits;
  const std::vector<float> scales = made_up_numbers(rows * sizes.blocks, 2, 2.0F / static_cast<float>(codes));
  const std::vector<float> levels = made_up_numbers(codes, 3, static_cast<float>(codes) / 2);
  if (format.decoding == level) std::memcpy(to + places.decoding, levels.data(), codes * sizeof(float));
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    const std::int64_t row = i / format.depth;
    const std::int64_t k = i % format.depth;
    const std::int64_t block = row * sizes.blocks + k / format.block;
    const auto code = static_cast<int>((weights[i] + 1) / 2 * static_cast<float>(codes));
    const int zero_point = format.decoding == centred ? codes / 2 : static_cast<int>(block * 5 % codes);
    store_code(to + row * places.pitch, k, format.bits, code);
    store(to + places.scales, format.term_place(row, k / format.block, sizes.blocks), format.type,
          scales[block]);
    if (format.decoding == float_zero)
      store(to + places.decoding, block, DataType::f32, static_cast<float>(zero_point));
    if (format.decoding == packed_zero) {
      const std::int64_t per_byte = 8 / format.bits;
      const std::int64_t byte = format.term_place(row, k / format.block / per_byte, sizes.zero_point_bytes);
      store_code(to + places.decoding + byte, k / format.block % per_byte, format.bits, zero_point);
    }
    weights[i] =
        scales[block] * (format.decoding == level ? levels[code] : static_cast<float>(code - zero_point));
  }
}

}  // namespace

Result<SampleMatrix> SampleMatrix::like(Context& context, const MatrixFormat& format, std::int64_t rows) {
  const MatrixFormat::Places places = format.places(rows);
  std::vector<float> weights = made_up_numbers(rows * format.depth, 1);
  std::vector<std::byte> bytes(places.end);
  if (format.block > 0) encode(format, rows, weights, bytes.data());
  for (std::int64_t i = 0; format.block == 0 && i < std::ssize(weights); ++i)
    store(bytes.data() + i / format.depth * places.pitch, i % format.depth, format.type, weights[i]);
  INLAY_ASSIGN(Memory memory, context.upload(bytes));
  return SampleMatrix{{format, rows, std::move(memory)}, std::move(weights)};
}

}  // namespace inlay::detail::opencl
