#include "kernels/cpu/resample/resample.hpp"

#include <algorithm>
#include <span>

#include <inlay/detail/ops/integers/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resample/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"
#include "kernels/cpu/common/rounding-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// Calls work(first, Group<vectors>) on groups of vectors that cover `count` floats. The last may overlap the
// one before; only fewer floats than one vector holds need a partial one, which is Group<0>.
template <size_t Vectors>
struct Group {
  static constexpr size_t vectors = Vectors == 0 ? 1 : Vectors;

  size_t count;

  HWY_INLINE Floats read(const float* from, size_t index) const {
    return Vectors == 0 ? load_first(from, count) : load(from + index * lanes);
  }
  HWY_INLINE void write(Floats values, float* to, size_t index) const {
    return Vectors == 0 ? store_first(values, to, count) : store(values, to + index * lanes);
  }
};

template <class Work>
HWY_INLINE void for_each_group(size_t count, const Work& work) {
  if (count < lanes) return work(0, Group<0>{count});
  size_t first = 0;
  for (; first + 4 * lanes <= count; first += 4 * lanes) work(first, Group<4>{count});
  if (first + 2 * lanes <= count) {
    work(first, Group<2>{count});
    first += 2 * lanes;
  }
  for (; first < count; first += lanes) work(first + lanes <= count ? first : count - lanes, Group<1>{count});
}

template <bool Average>
void pool_row(const Pooling& pooling, const float* image, const PoolSpan& depth, const PoolSpan& height,
              size_t first_window, float* out) {
  const size_t channels = pooling.channels;
  const size_t plane_step = pooling.depth.step;
  const size_t row_step = pooling.height.step;
  const size_t cell_step = pooling.width.step;
  const size_t planes = depth.cells;
  const size_t rows = height.cells;
  image += depth.first + height.first;
  for (const PoolSpan width : std::span(pooling.width.spans).subspan(first_window)) {
    // A window that holds only padding gives zero.
    const bool empty = planes * rows * width.cells == 0;
    const Floats start = splat(Average || empty ? 0 : -std::numeric_limits<float>::infinity());
    const Floats factor = splat(Average && !empty ? 1 / (depth.divisor * height.divisor * width.divisor) : 1);
    for_each_group(channels, [&]<class Vectors>(size_t first, Vectors group) HWY_ATTR {
      Floats results[Vectors::vectors];
      INLAY_UNROLL for (Floats& result : results) result = start;
      for (size_t plane = 0; plane < planes; ++plane) {
        for (size_t row = 0; row < rows; ++row) {
          const float* cell = image + plane * plane_step + row * row_step + width.first + first;
          for (size_t column = 0; column < width.cells; ++column, cell += cell_step) {
            INLAY_UNROLL for (size_t j = 0; j < Vectors::vectors; ++j) results[j] =
                Average ? results[j] + group.read(cell, j) : math::max(results[j], group.read(cell, j));
          }
        }
      }
      INLAY_UNROLL for (size_t j = 0; j < Vectors::vectors; ++j)
          group.write(Average ? results[j] * factor : results[j], out + first, j);
    });
    out += channels;
  }
}

// The commonest windows, without the loops that cost more than they do. Returns how many it has done.
size_t max_of_squares(const Pooling& pooling, const float* top, float* out) {
  const size_t channels = pooling.channels;
  const float* const right = top + pooling.width.step;
  const size_t below = pooling.height.step;
  size_t done = 0;
  for (const PoolSpan width : pooling.width.spans) {
    if (width.cells != 2) break;
    for (size_t next = 0; next < channels; next += lanes) {
      const size_t channel = std::min(next, channels - lanes);
      const size_t at = width.first + channel;
      store(math::max(math::max(load(top + at), load(right + at)),
                      math::max(load(top + at + below), load(right + at + below))),
            out + channel);
    }
    out += channels;
    ++done;
  }
  return done;
}

void pool(const Pooling& pooling, const float* image, const PoolSpan& depth, const PoolSpan& height,
          float* out) {
  const bool has_squares =
      !pooling.average && depth.cells == 1 && height.cells == 2 && pooling.channels >= lanes;
  const size_t done = has_squares ? max_of_squares(pooling, image + depth.first + height.first, out) : 0;
  (pooling.average ? pool_row<true> : pool_row<false>)(pooling, image, depth, height, done,
                                                       out + done * pooling.channels);
}

// Products are not fused with their sums, here and below, so that quantised results are the same everywhere.
void interpolate(const Interpolation& how, const float* in, size_t begin, size_t end, float* out) {
  const size_t taps = how.taps;
  const size_t slice = how.slice;
  for (size_t output = begin; output < end; ++output) {
    const std::int32_t* indices = how.indices + output * taps;
    const float* weights = how.weights + output * taps;
    if (slice == 1) {
      float sum = 0;
      for (size_t tap = 0; tap < taps; ++tap)
        sum += weights[tap] == 0 ? 0 : detail::rounded_product(weights[tap], in[indices[tap]]);
      out[output] = sum;
      continue;
    }
    for_each_group(slice, [&]<class Vectors>(size_t first, Vectors group) HWY_ATTR {
      Floats sums[Vectors::vectors];
      INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
      for (size_t tap = 0; tap < taps; ++tap) {
        if (weights[tap] == 0) continue;
        const float* from = in + static_cast<size_t>(indices[tap]) * slice + first;
        INLAY_UNROLL for (size_t j = 0; j < Vectors::vectors; ++j) sums[j] +=
            rounded_product(splat(weights[tap]), group.read(from, j));
      }
      INLAY_UNROLL for (size_t j = 0; j < Vectors::vectors; ++j)
          group.write(sums[j], out + output * slice + first, j);
    });
  }
}

void interpolate_lanes(const LaneTable& table, const float* in, float* out) {
  const size_t taps = table.taps;
  const size_t outputs = table.outputs;
  const std::int32_t* start = table.starts.data();
  const std::int32_t* picks = table.picks.data();
  const float* weights = table.weights.empty() ? nullptr : table.weights.data();
  for (size_t output = 0; output < outputs; output += lanes) {
    const float* inputs = in + *start++;
    const size_t first = output * taps;
    const auto pick = [&](size_t tap) HWY_ATTR {
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2
      const std::int32_t* at = picks + tap;  // SSE2 has no such shuffle.
      return Floats{_mm_setr_ps(inputs[at[0]], inputs[at[1]], inputs[at[2]], inputs[at[3]])};
#else
      return hn::TableLookupLanes(load(inputs), hn::SetTableIndices(f32, picks + tap));
#endif
    };
    Floats sum = weights == nullptr ? pick(first) : hn::Zero(f32);
    for (size_t tap = first; weights != nullptr && tap < first + taps * lanes; tap += lanes) {
      const Floats weight = load(weights + tap);
      sum += rounded_product(hn::IfThenZeroElse(weight == hn::Zero(f32), pick(tap)), weight);
    }
    store_first(sum, out + output, std::min(lanes, outputs - output));
  }
}

constexpr ResampleKernels resampling{lanes, pool, interpolate, interpolate_lanes};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

LaneTable LaneTable::of(const Interpolation& how, size_t inputs, size_t outputs, size_t lanes) {
  if (inputs < lanes) return {};
  LaneTable table{how.taps, outputs};
  for (size_t first = 0; first < outputs; first += lanes) {
    const size_t end = std::min(first + lanes, outputs);
    const auto [lowest, highest] =
        std::minmax_element(how.indices + first * how.taps, how.indices + end * how.taps);
    if (*highest - *lowest >= to_signed(lanes)) return {};
    table.starts.push_back(std::min(*lowest, static_cast<std::int32_t>(inputs - lanes)));
    for (size_t tap = 0; tap < how.taps; ++tap) {
      for (size_t lane = 0; lane < lanes; ++lane) {
        const size_t entry = std::min(first + lane, end - 1) * how.taps + tap;
        table.picks.push_back(how.indices[entry] - table.starts.back());
        if (how.weights != nullptr) table.weights.push_back(how.weights[entry]);
      }
    }
  }
  return table;
}

const ResampleKernels& resample_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, resampling); }

}  // namespace inlay::detail::cpu
#endif
