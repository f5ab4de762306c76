// The points of a pair share their even and odd terms, which halves the arithmetic.

#include "kernels/cpu/conv/winograd_transforms.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/conv/winograd_points.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// The transforms along one axis.
template <size_t Points, size_t Outputs>
struct Line {
  static constexpr size_t taps = Points - Outputs + 1;
  static constexpr size_t pairs = Coefficients<Points>::pairs;
  static constexpr Coefficients<Points> c{};

  // The sum of terms[k] * d[2 * k], where the last of the `Degree + 1` terms is one.
  template <size_t Degree>
  static HWY_INLINE Floats alternate_sum(const float* terms, const Floats* d) {
    Floats sum = d[2 * Degree];
    INLAY_UNROLL for (size_t k = 0; k < Degree; ++k) sum = hn::MulAdd(splat(terms[k]), d[2 * k], sum);
    return sum;
  }

  static HWY_INLINE void input(const Floats (&d)[Points], Floats (&to)[Points]) {
    to[0] = alternate_sum<pairs>(c.product[pairs], d);
    to[Points - 1] = alternate_sum<pairs>(c.product[pairs], d + 1);
    INLAY_UNROLL for (size_t pair = 0; pair < pairs; ++pair) {
      const Floats even = alternate_sum<pairs - 1>(c.product[pair], d + 2);
      const Floats odd = alternate_sum<pairs - 1>(c.product[pair], d + 1);
      to[2 * pair + 1] = hn::MulAdd(splat(c.power[pair][1]), odd, even);
      to[2 * pair + 2] = hn::NegMulAdd(splat(c.power[pair][1]), odd, even);
    }
  }

  static HWY_INLINE void filter(const Floats (&g)[taps], Floats (&to)[Points]) {
    to[0] = g[0] * splat(c.weight[pairs]);
    to[Points - 1] = g[taps - 1];
    INLAY_UNROLL for (size_t pair = 0; pair < pairs; ++pair) {
      Floats by_parity[2] = {hn::Zero(f32), hn::Zero(f32)};
      INLAY_UNROLL for (size_t k = 0; k < taps; ++k) {
        by_parity[k % 2] = hn::MulAdd(splat(c.power[pair][k] * c.weight[pair]), g[k], by_parity[k % 2]);
      }
      to[2 * pair + 1] = by_parity[0] + by_parity[1];
      to[2 * pair + 2] = by_parity[0] - by_parity[1];
    }
  }

  static HWY_INLINE void recover(const Floats (&u)[Points], Floats (&g)[taps]) {
    // g[1] + a^2 g[3], and g[0] + a^2 g[2] + a^4 g[4].
    const auto odd = [&](size_t pair) HWY_ATTR {
      return (u[2 * pair + 1] - u[2 * pair + 2]) * splat(0.5F / (c.weight[pair] * c.power[pair][1]));
    };
    g[0] = u[0] * splat(1 / c.weight[pairs]);
    g[taps - 1] = u[Points - 1];
    if constexpr (taps == 3) {
      g[1] = odd(pairs - 1);
    } else {
      static_assert(taps == 5 && c.power[1][1] == 1);
      g[2] = (u[3] + u[4]) * splat(0.5F / c.weight[1]) - g[0] - g[4];
      g[3] = (odd(2) - odd(0)) * splat(1 / (c.power[2][2] - c.power[0][2]));
      g[1] = hn::NegMulAdd(g[3], splat(c.power[0][2]), odd(0));
    }
  }

  static HWY_INLINE void output(const Floats (&m)[Points], Floats (&to)[Outputs]) {
    INLAY_UNROLL for (size_t k = 0; k < Outputs; ++k) {
      Floats sum = k == 0 ? m[0] : m[Points - 1];
      INLAY_UNROLL for (size_t pair = 0; pair < pairs; ++pair) {
        const Floats both =
            k % 2 == 0 ? m[2 * pair + 1] + m[2 * pair + 2] : m[2 * pair + 1] - m[2 * pair + 2];
        const Floats power = splat(c.power[pair][k]);
        sum = pair == 0 && k != 0 && k != Outputs - 1 ? both * power : hn::MulAdd(both, power, sum);
      }
      to[k] = sum;
    }
  }
};

// Runs `transform` down the columns of a tile, if it has two axes, and then along its rows. Elements come
// from read(row * From + column), and each finished row goes to write(row, values).
template <size_t From, size_t To, bool TwoAxes, class Read, class Write>
HWY_INLINE void transform_tile(void (&transform)(const Floats (&)[From], Floats (&)[To]), const Read& read,
                               const Write& write) {
  constexpr size_t rows = TwoAxes ? To : 1;
  Floats halfway[rows][From];
  INLAY_UNROLL for (size_t column = 0; column < From; ++column) {
    if constexpr (TwoAxes) {
      Floats line[From];
      Floats result[To];
      INLAY_UNROLL for (size_t row = 0; row < From; ++row) line[row] = read(row * From + column);
      transform(line, result);
      INLAY_UNROLL for (size_t row = 0; row < To; ++row) halfway[row][column] = result[row];
    } else {
      halfway[0][column] = read(column);
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    Floats result[To];
    transform(halfway[row], result);
    write(row, result);
  }
}

template <size_t Points>
HWY_INLINE auto store_points(float* to, size_t point_stride) {
  return [=](size_t row, const Floats(&values)[Points]) HWY_ATTR {
    float* point = to + row * Points * point_stride;
    INLAY_UNROLL for (size_t column = 0; column < Points; ++column, point += point_stride)
        store(values[column], point);
  };
}

template <size_t Points, size_t Outputs, bool TwoAxes>
HWY_FLATTEN void transform_filter(const float* taps, size_t count, float* to, size_t point_stride) {
  using L = Line<Points, Outputs>;
  for (size_t i = 0; i < count; i += lanes) {
    transform_tile<L::taps, Points, TwoAxes>(
        L::filter, [&](size_t tap) HWY_ATTR { return load(taps + tap * count + i); },
        store_points<Points>(to + i, point_stride));
  }
}

template <size_t Points, size_t Outputs, bool TwoAxes>
HWY_FLATTEN void recover_filter(const float* from, size_t point_stride, size_t count, float* taps) {
  using L = Line<Points, Outputs>;
  for (size_t i = 0; i < count; i += lanes) {
    Floats largest = hn::Zero(f32);
    transform_tile<Points, L::taps, TwoAxes>(
        L::recover, [&](size_t point) HWY_ATTR { return load(from + point * point_stride + i); },
        [&](size_t row, const Floats(&values)[L::taps]) HWY_ATTR {
          store_points<L::taps>(taps + i, count)(row, values);
          for (const Floats& value : values) largest = hn::Max(largest, hn::Abs(value));
        });
    const Floats noise = largest * splat(0x1p-20F);
    for (size_t tap = 0; tap < (TwoAxes ? L::taps : 1) * L::taps; ++tap) {
      const Floats value = load(taps + tap * count + i);
      store(hn::IfThenZeroElse(hn::Abs(value) < noise, value), taps + tap * count + i);
    }
  }
}

template <size_t Points, bool TwoAxes>
HWY_FLATTEN float transform_input(const float* const* pixels, size_t channels, float* to,
                                  size_t point_stride) {
  // The last vector overlaps the one before it, unless it is the only one.
  HWY_ALIGN float padded[WinogradForm::max_tile_points][lanes];
  const float* padded_pixels[WinogradForm::max_tile_points];
  if (channels < lanes) {
    for (size_t point = 0; point < (TwoAxes ? Points * Points : Points); ++point) {
      store(load_first(pixels[point], channels), padded[point]);
      padded_pixels[point] = padded[point];
    }
    pixels = padded_pixels;
    channels = lanes;
  }
  Floats squares = hn::Zero(f32);
  for (size_t next = 0; next < channels; next += lanes) {
    const size_t channel = std::min(next, channels - lanes);
    Floats part[2] = {hn::Zero(f32), hn::Zero(f32)};
    const auto read = [&](size_t point) HWY_ATTR {
      const Floats value = load(pixels[point] + channel);
      Floats& sum = part[(point + point / Points) % 2];
      sum = hn::MulAdd(value, value, sum);
      return value;
    };
    transform_tile<Points, Points, TwoAxes>(Line<Points, 2>::input, read,
                                            store_points<Points>(to + channel, point_stride));
    squares += part[0] + part[1];
  }
  return sum_of_lanes(squares);
}

template <size_t Points, size_t Outputs, bool TwoAxes>
HWY_FLATTEN void transform_outputs(const float* from, size_t tile_stride, size_t point_stride,
                                   const OutputTiles& to) {
  const ptrdiff_t row_stride = to.row_stride;
  const ptrdiff_t column_stride = to.column_stride;
  for (size_t channel = 0; channel < to.channels; channel += lanes) {
    const size_t count = std::min(lanes, to.channels - channel);
    const VectorEpilogue epilogue(to.epilogue, channel, count);
    const Floats bias = load_bias(to.epilogue, channel, count);
    const float* products = from + channel;
    for (const OutputTile tile : to.tiles) {
      const Output out = to.out + (tile.offset + to_signed(channel));
      transform_tile<Points, Outputs, TwoAxes>(
          Line<Points, Outputs>::output,
          [&](size_t point) HWY_ATTR { return load(products + point * point_stride); },
          [&](size_t row, Floats(&values)[Outputs]) HWY_ATTR {
            if (row >= tile.rows) return;
            INLAY_UNROLL for (Floats& value : values) value += bias;
            epilogue.finish<1, Outputs>(values, {1, tile.columns, 0, to_size(column_stride)},
                                        out + to_signed(row) * row_stride);
          });
      products += tile_stride;
    }
  }
}

template <size_t Outputs, size_t Taps, bool TwoAxes, size_t Points = Outputs + Taps - 1>
constexpr WinogradForm form{Points,
                            Outputs,
                            TwoAxes,
                            transform_filter<Points, Outputs, TwoAxes>,
                            recover_filter<Points, Outputs, TwoAxes>,
                            transform_input<Points, TwoAxes>,
                            transform_outputs<Points, Outputs, TwoAxes>};

constexpr std::array forms = {form<2, 3, true>, form<4, 3, true>, form<4, 3, false>, form<4, 5, false>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

std::span<const WinogradForm> winograd_forms(Isa isa) { return *INLAY_FOR_ISA(isa, forms); }

}  // namespace inlay::detail::cpu
#endif
