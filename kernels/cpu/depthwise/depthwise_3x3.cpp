#include "kernels/cpu/depthwise/depthwise_3x3.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/depthwise/depthwise_3x3.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2

constexpr size_t taps = 3;

// Eight outputs of one vector of channels. At a stride of 1, two rows of four share the most inputs.
template <size_t Stride>
struct Tile3x3 {
  static constexpr size_t rows = Stride == 1 ? 2 : 1;
  static constexpr size_t pixels = 8 / rows;
  static constexpr size_t in_rows = (rows - 1) * Stride + taps;
  static constexpr size_t columns = (pixels - 1) * Stride + taps;

  static ptrdiff_t first_column(const Rows3x3& pass, size_t x) {
    return to_signed(x * Stride) - pass.width.before;
  }

  // A bit for each column of a tile's inputs that lies in the image.
  static std::uint32_t columns_inside(const Rows3x3& pass, size_t x) {
    const auto before = [first = first_column(pass, x)](size_t column) {
      return (1U << std::clamp<ptrdiff_t>(to_signed(column) - first, 0, columns)) - 1;
    };
    return before(pass.width.input) & ~before(0);
  }

  // `at` may lie outside the row, so it is an address and no pointer.
  template <bool AtEdge>
  static HWY_INLINE void add_row(size_t row, std::uintptr_t at, size_t pitch_bytes, std::uint32_t inside,
                                 const float* weights, Floats (&sums)[rows * pixels]) {
    const auto meets = [row](size_t y) { return row >= y * Stride && row - y * Stride < taps; };
    Floats weight[rows][taps];
    INLAY_UNROLL for (size_t i = 0; i < rows * taps; ++i) {
      const size_t y = i / taps;
      if (meets(y)) weight[y][i % taps] = load(weights + ((row - y * Stride) * taps + i % taps) * lanes);
    }
    INLAY_UNROLL for (size_t column = 0; column < columns; ++column) {
      // One address serves three columns. Left to itself, GCC keeps one for each, or adds a step for each.
      if (column % 3 == 0) {
        if (column > 0) at += 3 * pitch_bytes;
        asm("" : "+r"(at));
      }
      if (AtEdge && HWY_UNLIKELY((inside >> column & 1) == 0)) continue;
      const Floats value = load(reinterpret_cast<const float*>(
          at + column % 3 * pitch_bytes));  // NOLINT(performance-no-int-to-ptr)
      INLAY_UNROLL for (size_t i = 0; i < rows * pixels; ++i) {
        const size_t tap = column - i % pixels * Stride;
        if (meets(i / pixels) && tap < taps) sums[i] = accumulate(sums[i], value, weight[i / pixels][tap]);
      }
    }
  }

  static HWY_INLINE void pool(const VectorEpilogue& epilogue, Floats (&sums)[rows * pixels],
                              const Block& stored, size_t count, float* out) {
    if constexpr (rows == 2) {
      epilogue.bound_and_slope<false>(sums);
      INLAY_UNROLL for (size_t x = 0; x < pixels; x += 2, out += stored.stride) {
        if (stored.rows < 2 || x + 2 > stored.pixels) break;
        store_first(
            math::max(math::max(sums[x], sums[x + 1]), math::max(sums[pixels + x], sums[pixels + x + 1])),
            out, count);
      }
    }
  }

  // Channels go innermost, so that each pixel is read and written in order.
  template <bool AtEdge>
  static HWY_NOINLINE void convolve_tiles(const Rows3x3& pass, Range ys, Range xs) {
    const size_t pitch_bytes = pass.pitch * sizeof(float);
    const size_t channels = pass.channels;
    const size_t out_stride = pass.out_stride;
    const bool pools = rows == 2 && pass.pools;
    const size_t out_row = (pass.width.output >> pools) * out_stride;
    const VectorEpilogue epilogue(pass.epilogue, 0, lanes);
    for (size_t y = ys.begin; y < ys.end; y += rows) {
      const size_t rows_left = AtEdge ? std::min(rows, ys.end - y) : rows;
      const float* in[in_rows];
      INLAY_UNROLL for (size_t row = 0; row < in_rows; ++row) in[row] =
          row < (rows_left - 1) * Stride + taps ? pass.in[y * Stride + row] : nullptr;
      size_t first_byte = to_size(first_column(pass, xs.begin)) * pitch_bytes + pass.offset * sizeof(float);
      size_t first_out = (y >> pools) * out_row + (xs.begin >> pools) * out_stride;
      std::uint32_t inside = AtEdge ? columns_inside(pass, xs.begin) : 0;
      for (size_t x = xs.begin, channel = 0;;) {
        const size_t count = std::min(lanes, channels - channel);
        const Floats bias = load_bias(pass.epilogue, channel, count);
        Floats sums[rows * pixels];
        INLAY_UNROLL for (size_t i = 0; i < rows * pixels; ++i) sums[i] = bias;
        const float* weights = pass.weights + channel * taps * taps;
        const size_t byte = first_byte + channel * sizeof(float);
        INLAY_UNROLL for (size_t row = 0; row < in_rows; ++row) {
          if (AtEdge && HWY_UNLIKELY(in[row] == nullptr)) continue;
          // With sixteen registers, GCC would spill sums to keep the weights.
          if (HWY_TARGET == HWY_AVX2) asm volatile("" : "+r"(weights));
          add_row<AtEdge>(row, reinterpret_cast<std::uintptr_t>(in[row]) + byte, pitch_bytes, inside, weights,
                          sums);
        }
        const Block stored{rows_left, AtEdge ? std::min(pixels, xs.end - x) : pixels, out_row, out_stride};
        const Output out = pass.out + (first_out + channel);
        if (HWY_UNLIKELY(pools)) {
          pool(epilogue.at(channel, count), sums, stored, count, out.values);
        } else {
          epilogue.at(channel, count).template finish<rows, pixels>(sums, stored, out);
        }
        if ((channel += lanes) < channels) continue;
        if ((x += pixels) >= xs.end) break;
        channel = 0;
        first_byte += pixels * Stride * pitch_bytes;
        first_out += (pixels >> pools) * out_stride;
        if (AtEdge) inside = columns_inside(pass, x);
      }
    }
  }

  // The whole tiles along an axis that meet no padding, which lies only at its ends.
  static Range inner_tiles(size_t count, size_t tile, const auto& is_inside) {
    Range inner{0, count / tile * tile};
    while (inner.begin < inner.end && !is_inside(inner.begin)) inner.begin += tile;
    while (inner.begin < inner.end && !is_inside(inner.end - tile)) inner.end -= tile;
    return inner;
  }

  static void convolve(const Rows3x3& pass) {
    const size_t width = pass.width.output;
    const Range ys = inner_tiles(pass.rows, rows, [&](size_t y) {
      return pass.in[y * Stride] != nullptr && pass.in[y * Stride + in_rows - 1] != nullptr;
    });
    const Range xs =
        inner_tiles(width, pixels, [&](size_t x) { return columns_inside(pass, x) == (1U << columns) - 1; });
    if (ys.size() == 0 || xs.size() == 0) return convolve_tiles<true>(pass, {0, pass.rows}, {0, width});
    if (ys.begin > 0) convolve_tiles<true>(pass, {0, ys.begin}, {0, width});
    if (xs.begin > 0) convolve_tiles<true>(pass, ys, {0, xs.begin});
    convolve_tiles<false>(pass, ys, xs);
    if (xs.end < width) convolve_tiles<true>(pass, ys, {xs.end, width});
    if (ys.end < pass.rows) convolve_tiles<true>(pass, {ys.end, pass.rows}, {0, width});
  }
};

constexpr Kernel3x3 stride_1{Tile3x3<1>::rows, Tile3x3<1>::convolve};
constexpr Kernel3x3 stride_2{Tile3x3<2>::rows, Tile3x3<2>::convolve};
const Kernel3x3* find_kernel(size_t stride) { return stride == 1 ? &stride_1 : &stride_2; }

#else

const Kernel3x3* find_kernel(size_t /*stride*/) { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const Kernel3x3* kernel_3x3(Isa isa, const FilterShape& shape) {
  const size_t stride = shape.axes[width_axis].stride;
  for (const SpatialAxis axis : {height_axis, width_axis}) {
    const FilterAxis& filter = shape.axes[axis];
    if (filter.taps != 3 || filter.dilation != 1 || filter.stride != stride || stride > 2) return nullptr;
  }
  return INLAY_FOR_ISA(isa, find_kernel)(stride);
}

}  // namespace inlay::detail::cpu
#endif
