#include "kernels/cpu/conv/bf16_rows.hpp"

#include "kernels/cpu/matrix/matrix_unit.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/bf16_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/bf16-inl.hpp"
#include "kernels/cpu/common/halves-inl.hpp"
#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 && HWY_ARCH_X86_64

static_assert(Bf16RowKernels::channels == 2 * lanes);
constexpr size_t sums_stride = DenseTile::most_vectors * lanes;

HWY_INLINE const float* as_floats(const std::byte* bytes) { return reinterpret_cast<const float*>(bytes); }

HWY_INLINE Floats read(Numbers16Or32<const std::byte> from) {
  if (from.bytes == sizeof(float)) return load(as_floats(from.data));
  return load_widened(reinterpret_cast<const BFloat16*>(from.data));
}

HWY_INLINE void write(Floats low, Floats high, Numbers16Or32<std::byte> to) {
  auto* const floats = reinterpret_cast<float*>(to.data);
  if (to.bytes != sizeof(float)) return store(hn::BitCast(f32, round_to_bf16(low, high)), floats);
  store(low, floats);
  store(high, floats + lanes);
}

void stage(Numbers16Or32<const std::byte> from, size_t stride, size_t pixels, size_t channels,
           std::byte* to) {
  for (; pixels > 0; --pixels, from = from + stride) {
    for (size_t channel = 0; channel < channels; channel += 2 * lanes, to += cache_line_bytes) {
      const float* const at = as_floats((from + channel).data);
      store(from.bytes == sizeof(float) ? hn::BitCast(f32, round_to_bf16(load(at), load(at + lanes)))
                                        : load(at),
            reinterpret_cast<float*>(to));
    }
  }
}

// The sizes are constants, so that the loop has no branches. A residual has none if it is absent.
template <size_t ResidualBytes, size_t OutBytes>
void add_and_bound(const float* sums, size_t rows, const float* bias, const Epilogue& epilogue,
                   const std::byte* residual, size_t stride, std::byte* out, size_t out_stride) {
  const Floats first_bias = bias == nullptr ? hn::Zero(f32) : load(bias);
  const Floats second_bias = bias == nullptr ? hn::Zero(f32) : load(bias + lanes);
  const Floats low = splat(epilogue.low);
  const Floats high = splat(epilogue.high);
  for (size_t row = 0; row < rows; ++row, sums += sums_stride) {
    Floats first = load(sums) + first_bias;
    Floats second = load(sums + lanes) + second_bias;
    if constexpr (ResidualBytes != 0) {
      first += read({residual + row * stride * ResidualBytes, ResidualBytes});
      second += read({residual + (row * stride + lanes) * ResidualBytes, ResidualBytes});
    }
    write(math::clamp(first, low, high), math::clamp(second, low, high),
          {out + row * out_stride * OutBytes, OutBytes});
  }
}

void finish(const float* sums, std::span<const TileRows> rows, size_t stride, size_t channel,
            const Bf16Results& results) {
  static constexpr decltype(&add_and_bound<0, 2>) kernels[3][2] = {
      {add_and_bound<0, 2>, add_and_bound<0, 4>},
      {add_and_bound<2, 2>, add_and_bound<2, 4>},
      {add_and_bound<4, 2>, add_and_bound<4, 4>}};
  const Epilogue epilogue = results.epilogue.from_channel(channel);
  const auto& by_size = kernels[results.residual.data == nullptr ? 0 : results.residual.bytes / 2];
  for (const auto [first, count, out] : rows) {
    const float* const from = sums + first * sums_stride;
    const std::byte* const residual = (results.residual + (out + channel)).data;
    const Numbers16Or32<std::byte> to = results.values + (out + channel);
    if (!epilogue.function && epilogue.slopes == nullptr) {
      by_size[to.bytes / sizeof(float)](from, count, epilogue.bias, epilogue, residual, stride, to.data,
                                        stride);
      continue;
    }
    HWY_ALIGN float values[MatrixUnit::tallest * 2 * lanes];
    by_size[1](from, count, epilogue.bias, epilogue, residual, stride, reinterpret_cast<std::byte*>(values),
               2 * lanes);
    if (epilogue.function) epilogue.function(values, values, count * 2 * lanes);
    const Floats first_slopes = epilogue.slopes == nullptr ? splat(1) : load(epilogue.slopes);
    const Floats second_slopes = epilogue.slopes == nullptr ? splat(1) : load(epilogue.slopes + lanes);
    for (size_t row = 0; row < count; ++row) {
      const float* const at = values + row * 2 * lanes;
      write(math::leaky_relu(load(at), first_slopes), math::leaky_relu(load(at + lanes), second_slopes),
            to + row * stride);
    }
  }
}

constexpr Bf16RowKernels row_kernels{stage, finish};
const Bf16RowKernels* find_kernels() { return &row_kernels; }

#else

const Bf16RowKernels* find_kernels() { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const Bf16RowKernels* bf16_row_kernels(Isa isa) { return INLAY_FOR_ISA(isa, find_kernels)(); }

}  // namespace inlay::detail::cpu
#endif
