#include "kernels/cpu/depthwise/depthwise_rows.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise/depthwise_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t wide_tile = 8;
constexpr size_t narrow_tile = DepthwiseKernel::overrun + 1;
constexpr size_t any_taps = 0;

// Where blocks are narrow anyway, this saves registers.
constexpr bool pitch_is_constant = panel_columns <= cache_line_floats;

size_t pitch_of(size_t channels) {
  return pitch_is_constant ? panel_columns : std::min(round_up(channels, lanes), panel_columns);
}

// One filter row. Each input is loaded once, for all the outputs that it reaches.
template <size_t Taps, size_t Stride, size_t Pixels>
HWY_INLINE void add_filter_row(const FilterAxis& filter, const float* in, size_t pitch, const float* weights,
                               Floats (&sums)[Pixels]) {
  if constexpr (Taps == any_taps) {
    for (size_t tap = 0; tap < filter.taps; ++tap, in += filter.dilation * pitch) {
      const Floats weight = load(weights + tap * lanes);
      INLAY_UNROLL for (size_t x = 0; x < Pixels; ++x) {
        sums[x] = accumulate(sums[x], load(in + x * filter.stride * pitch), weight);
      }
    }
  } else {
    Floats weight[Taps];
    INLAY_UNROLL for (size_t tap = 0; tap < Taps; ++tap) weight[tap] = load(weights + tap * lanes);
    INLAY_UNROLL for (size_t column = 0; column < (Pixels - 1) * Stride + Taps; ++column) {
      const Floats value = load(in + column * pitch);
      INLAY_UNROLL for (size_t x = 0; x < Pixels; ++x) {
        if (column >= x * Stride && column - x * Stride < Taps)
          sums[x] = accumulate(sums[x], value, weight[column - x * Stride]);
      }
    }
  }
}

// Columns [begin, end) of every row. Tiles have `Pixels` outputs, of which the last may store fewer.
template <size_t Taps, size_t Stride, size_t Pixels>
HWY_NOINLINE void convolve_columns(const DepthwiseRows& rows, size_t begin, size_t end) {
  const FilterAxis filter = Taps == any_taps ? rows.filter : FilterAxis{Taps, Stride, 1};
  const size_t pitch = pitch_is_constant ? panel_columns : rows.pitch;
  const size_t out_stride = rows.out_stride;
  const size_t ring_floats = rows.ring_floats;
  const size_t ring_step = rows.ring_step;

  for (size_t channel = 0; channel < rows.channels; channel += lanes) {
    const size_t count = std::min(lanes, rows.channels - channel);
    const Floats bias = load_bias(rows.epilogue, channel, count);
    const VectorEpilogue epilogue(rows.epilogue, channel, count);
    size_t row_offset = channel;
    for (const RowWindow& window : rows.windows) {
      const float* const first_weights = rows.weights + channel * rows.taps + window.first_tap * lanes;
      for (size_t x = begin; x < end; x += Pixels) {
        Floats sums[Pixels];
        INLAY_UNROLL for (Floats& sum : sums) sum = bias;
        const float* const column = rows.ring + x * filter.stride * pitch + channel;
        const float* weights = first_weights;
        for (size_t left = window.rows, at = window.ring_offset; left > 0;
             --left, weights += filter.taps * lanes) {
          add_filter_row<Taps, Stride>(filter, column + at, pitch, weights, sums);
          at += ring_step;
          if (at >= ring_floats) at -= ring_floats;
        }
        epilogue.finish<1, Pixels, DepthwiseKernel::overrun>(
            sums, {1, std::min(Pixels, end - x), 0, out_stride}, rows.out + (row_offset + x * out_stride));
      }
      row_offset += rows.width * out_stride;
    }
  }
}

template <size_t Taps, size_t Stride>
void convolve(const DepthwiseRows& rows) {
  const size_t rest = rows.width % wide_tile;
  const size_t wide_end = rest > narrow_tile ? rows.width : rows.width - rest;
  if (wide_end > 0) convolve_columns<Taps, Stride, wide_tile>(rows, 0, wide_end);
  // So few sums wait on each other, and would gain nothing from sharing their loads.
  if (wide_end < rows.width) convolve_columns<any_taps, 1, narrow_tile>(rows, wide_end, rows.width);
}

void split_row(const float* in, size_t pixels, size_t in_stride, size_t channels, float* ring, size_t pitch,
               size_t block_stride) {
  size_t channel = 0;
  for (; channel + panel_columns <= channels; channel += panel_columns, ring += block_stride) {
    for (size_t x = 0; x < pixels; ++x) {
      INLAY_UNROLL for (size_t i = 0; i < panel_columns; i += lanes)
          store(load(in + x * in_stride + channel + i), ring + x * panel_columns + i);
    }
  }
  for (; channel < channels; channel += lanes, ring += lanes) {
    const size_t count = std::min(lanes, channels - channel);
    for (size_t x = 0; x < pixels; ++x)
      store(load_first(in + x * in_stride + channel, count), ring + x * pitch);
  }
}

DepthwiseKernel choose_depthwise(const FilterAxis& filter) {
  const auto is = [&](size_t taps, size_t stride) {
    return filter.taps == taps && filter.stride == stride && filter.dilation == 1;
  };
  if (is(3, 1)) return {convolve<3, 1>, split_row, pitch_of};
  if constexpr (HWY_TARGET > HWY_AVX2) {
    if (is(3, 2)) return {convolve<3, 2>, split_row, pitch_of};
  }
  // Without FMA, sharing the loads gains too little for its size.
  if constexpr (!HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2) {
    if (is(5, 1)) return {convolve<5, 1>, split_row, pitch_of};
    if (is(5, 2)) return {convolve<5, 2>, split_row, pitch_of};
    if (is(7, 1)) return {convolve<7, 1>, split_row, pitch_of};
  }
  return {convolve<any_taps, 1>, split_row, pitch_of};
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

DepthwiseKernel depthwise_kernel(Isa isa, const FilterAxis& along_row) {
  return INLAY_FOR_ISA(isa, choose_depthwise)(along_row);
}

}  // namespace inlay::detail::cpu
#endif
