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

void stage_windows(const LineWindows& given, size_t count, std::byte* to) {
  const LineWindows windows = given;
  const size_t pixel_bytes = round_up(windows.length, 2 * lanes) * sizeof(BFloat16);
  for (size_t offset = 0; offset < windows.length; offset += 2 * lanes, to += cache_line_bytes) {
    const size_t length = HWY_MIN(windows.length - offset, 2 * lanes);
    const auto low = hn::FirstN(f32, HWY_MIN(length, lanes));
    const auto high = hn::FirstN(f32, length - HWY_MIN(length, lanes));
    ptrdiff_t start = windows.first + to_signed(offset);
    for (size_t window = 0; window < count; ++window, start += to_signed(windows.stride)) {
      HWY_ALIGN float edge[2 * lanes];
      const float* from = edge;
      if (HWY_LIKELY(start >= 0 && to_size(start) + length <= windows.line_length)) {
        from = windows.line + start;
      } else {
        for (size_t i = 0, at = to_size(start); i < length; ++i, ++at)
          edge[i] = at < windows.line_length ? windows.line[at] : 0;
      }
      write(hn::MaskedLoad(low, f32, from), hn::MaskedLoad(high, f32, from + lanes),
            {to + window * pixel_bytes, sizeof(BFloat16)});
    }
  }
}

// The sizes are constants, so that the loop has few branches. A residual has none if it is absent.
template <size_t ResidualBytes, size_t OutBytes>
void add_and_bound(const float* sums, std::span<const size_t> places, size_t channel,
                   const Bf16Results& results) {
  const float* const bias = results.epilogue.bias;
  const Floats first_bias = bias == nullptr ? hn::Zero(f32) : load(bias + channel);
  const Floats second_bias = bias == nullptr ? hn::Zero(f32) : load(bias + channel + lanes);
  const Floats low = splat(results.epilogue.low);
  const Floats high = splat(results.epilogue.high);
  const std::byte* const residual = results.residual.data + channel * ResidualBytes;
  std::byte* const out = results.values.data + channel * OutBytes;
  for (const size_t place : places) {
    Floats first = load(sums) + first_bias;
    Floats second = load(sums + lanes) + second_bias;
    sums += sums_stride;
    if (HWY_UNLIKELY(place == Bf16RowKernels::dropped)) continue;
    if constexpr (ResidualBytes != 0) {
      first += read({residual + place * ResidualBytes, ResidualBytes});
      second += read({residual + (place + lanes) * ResidualBytes, ResidualBytes});
    }
    write(math::clamp(first, low, high), math::clamp(second, low, high), {out + place * OutBytes, OutBytes});
  }
}

void finish_with_function(const float* sums, std::span<const size_t> places, size_t channel,
                          const Bf16Results& results) {
  const Epilogue epilogue = results.epilogue.from_channel(channel);
  HWY_ALIGN float values[MatrixUnit::tallest * 2 * lanes];
  float* next = values;
  for (const size_t place : places) {
    for (size_t i = 0; place != Bf16RowKernels::dropped && i < 2 * lanes; i += lanes, next += lanes) {
      Floats value = load(sums + i);
      if (epilogue.bias != nullptr) value += load(epilogue.bias + i);
      if (results.residual.data != nullptr) value += read(results.residual + (place + channel + i));
      store(math::clamp(value, splat(epilogue.low), splat(epilogue.high)), next);
    }
    sums += sums_stride;
  }
  if (epilogue.function) epilogue.function(values, values, to_size(next - values));
  const Floats first_slopes = epilogue.slopes == nullptr ? splat(1) : load(epilogue.slopes);
  const Floats second_slopes = epilogue.slopes == nullptr ? splat(1) : load(epilogue.slopes + lanes);
  next = values;
  for (const size_t place : places) {
    if (place == Bf16RowKernels::dropped) continue;
    write(math::leaky_relu(load(next), first_slopes), math::leaky_relu(load(next + lanes), second_slopes),
          results.values + (place + channel));
    next += 2 * lanes;
  }
}

Bf16RowKernels::Finish finish_for(const Bf16Results& results) {
  static constexpr Bf16RowKernels::Finish kernels[3][2] = {{add_and_bound<0, 2>, add_and_bound<0, 4>},
                                                           {add_and_bound<2, 2>, add_and_bound<2, 4>},
                                                           {add_and_bound<4, 2>, add_and_bound<4, 4>}};
  if (results.epilogue.function || results.epilogue.slopes != nullptr) return finish_with_function;
  return kernels[results.residual.data == nullptr ? 0 : results.residual.bytes / 2][results.values.bytes / 4];
}

// As integers, the bits of positive numbers rise with them and those of negative ones fall. Past either
// infinity lie the NaNs.
void max_pool(const Pooling& pooling, const std::uint16_t* image, const PoolSpan& height,
              std::uint16_t* out) {
  constexpr hn::ScalableTag<std::uint16_t> bits;
  constexpr hn::ScalableTag<std::int16_t> with_sign;
  const Bf16Bits lowest = hn::Set(bits, 0xff80);
  for (const PoolSpan& width : pooling.width.spans) {
    // A window that holds only padding gives zero.
    const Bf16Bits start = height.cells * width.cells == 0 ? hn::Zero(bits) : lowest;
    for (size_t channel = 0; channel < pooling.channels; channel += 2 * lanes, out += 2 * lanes) {
      auto positive = hn::BitCast(with_sign, start);
      Bf16Bits negative = lowest;
      Bf16Bits furthest = lowest;
      for (size_t y = 0; y < height.cells; ++y) {
        const std::uint16_t* cell = image + height.first + y * pooling.height.step + width.first + channel;
        for (size_t x = 0; x < width.cells; ++x, cell += pooling.width.step) {
          const Bf16Bits value = hn::LoadU(bits, cell);
          positive = hn::Max(positive, hn::BitCast(with_sign, value));
          negative = hn::Min(negative, value);
          furthest = hn::Max(furthest, value);
        }
      }
      const Bf16Bits largest = hn::IfThenElse(hn::RebindMask(bits, positive < hn::Zero(with_sign)), negative,
                                              hn::BitCast(bits, positive));
      hn::StoreU(hn::IfThenElse(furthest == lowest, largest, furthest), bits, out);
    }
  }
}

constexpr Bf16RowKernels row_kernels{stage, stage_windows, finish_for, max_pool};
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
