#include <cmath>

#include "kernels/cpu/reduce/axis_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce/norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/reduce/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// Each pass goes over a few rows before the next begins, so that the rows' long waits overlap.
constexpr size_t most_rows = 8;
size_t rows_together(size_t size) { return size <= 512 ? most_rows : 1; }

// out[i] = change(in[i], i, count), where the last vector may hold only `count` elements.
template <class Change>
HWY_INLINE void map_row(const float* in, size_t size, float* out, const Change& change) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) store(change(load(in + i), i, lanes), out + i);
  if (i < size) store_first(change(load_first(in + i, size - i), i, size - i), out + i, size - i);
}

// A logarithm's sum leaves out the terms that are 1, and counts them instead. They would round away the
// others, which are all of a confident answer's loss.
HWY_INLINE Floats unless_top(Floats shifted, Floats power) {
  return hn::IfThenZeroElse(shifted == hn::Zero(f32), power);
}
HWY_INLINE Floats one_if_top(Floats shifted) {
  return hn::IfThenElseZero(shifted == hn::Zero(f32), splat(1.0F));
}

HWY_INLINE Floats log_of_sum(Floats tops, Floats rest) {
  const Floats sum = tops + rest;
  return math::log(sum) + (rest - (sum - tops)) / sum;
}

void softmax_rows(const float* in, size_t rows, size_t size, bool log, float* out) {
  float highest[most_rows];
  float sums[most_rows];
  for (size_t row = 0; row < rows; ++row) highest[row] = reduce_row<Reduction::max>(in + row * size, size);
  for (size_t row = 0; row < rows; ++row) {
    const Floats top = splat(highest[row]);
    map_row(in + row * size, size, out + row * size,
            [&](Floats x, size_t, size_t) HWY_ATTR { return log ? x - top : math::exp_bounded(x - top); });
  }
  for (size_t row = 0; row < rows; ++row)
    sums[row] = reduce_row<Reduction::sum>(out + row * size, size, [&](Floats x) HWY_ATTR {
      return log ? unless_top(x, math::exp_bounded(x)) : x;
    });
  for (size_t row = 0; row < rows; ++row) {
    const auto tops = [](Floats x) HWY_ATTR { return one_if_top(x); };
    const Floats correction =
        log ? log_of_sum(splat(reduce_row<Reduction::sum>(out + row * size, size, tops)), splat(sums[row]))
            : splat(1 / sums[row]);
    map_row(out + row * size, size, out + row * size,
            [&](Floats x, size_t, size_t) HWY_ATTR { return log ? x - correction : x * correction; });
  }
}

// Reads a band of neighbouring lines a row at a time, which suits the caches whatever the stride.
void softmax_side_by_side(const float* in, const Lines& lines, bool log, float* out) {
  constexpr size_t band = 256;
  const size_t stride = lines.stride;
  const size_t end = lines.size * stride;
  for (size_t first = 0; first < lines.count; first += band) {
    const size_t count = std::min(band, lines.count - first);
    HWY_ALIGN float highest[band];
    HWY_ALIGN float sums[band];
    HWY_ALIGN float tops[band];
    for (size_t i = 0; i < count; i += lanes) {
      store(splat(-infinity), highest + i);
      store(hn::Zero(f32), sums + i);
      store(hn::Zero(f32), tops + i);
    }
    for (size_t row = first; row < end; row += stride) {
      for (size_t i = 0; i < count; i += lanes)
        store(hn::Max(load(highest + i), load_some(in + row + i, count - i)), highest + i);
    }
    for (size_t row = first; row < end; row += stride) {
      map_row(in + row, count, out + row, [&](Floats x, size_t i, size_t) HWY_ATTR {
        const Floats shifted = x - load(highest + i);
        const Floats power = math::exp_bounded(shifted);
        store(load(sums + i) + (log ? unless_top(shifted, power) : power), sums + i);
        if (log) store(load(tops + i) + one_if_top(shifted), tops + i);
        return log ? shifted : power;
      });
    }
    for (size_t i = 0; i < count; i += lanes)
      store(log ? log_of_sum(load(tops + i), load(sums + i)) : splat(1.0F) / load(sums + i), sums + i);
    for (size_t row = first; row < end; row += stride)
      map_row(out + row, count, out + row, [&](Floats x, size_t i, size_t) HWY_ATTR {
        return log ? x - load(sums + i) : x * load(sums + i);
      });
  }
}

void softmax(const float* in, const Lines& lines, bool log, float* out) {
  const size_t size = lines.size;
  if (lines.stride != 1) return softmax_side_by_side(in, lines, log, out);
  if (TurnedRows::pays(lines, TurnedRows::longest)) {
    TurnedRows turned(size);
    for (size_t row = 0; row < lines.count; row += TurnedRows::capacity) {
      const Lines columns = turned.take(in + row * size, lines.count - row);
      softmax_side_by_side(turned.columns, columns, log, turned.columns);
      turned.give(out + row * size, columns.count);
    }
    return;
  }
  for (size_t row = 0; row < lines.count; row += rows_together(size))
    softmax_rows(in + row * size, std::min(rows_together(size), lines.count - row), size, log,
                 out + row * size);
}

void normalize_rows(const float* in, size_t rows, size_t size, const RowNormalization& how, float* out) {
  const auto elements = static_cast<float>(size);
  const float* scale = how.scale;
  const float* bias = how.bias;
  float means[most_rows];
  float factors[most_rows];
  for (size_t row = 0; row < rows; ++row)
    means[row] = how.rms ? 0 : reduce_row<Reduction::sum>(in + row * size, size) / elements;
  for (size_t row = 0; row < rows; ++row) {
    const Floats mean = splat(means[row]);
    const float squares = reduce_row<Reduction::sum>(
        in + row * size, size, [&](Floats x) HWY_ATTR { return (x - mean) * (x - mean); });
    factors[row] = 1 / std::sqrt(squares / elements + how.epsilon);
  }
  for (size_t row = 0; row < rows; ++row) {
    const Floats mean = splat(means[row]);
    const Floats factor = splat(factors[row]);
    const auto map_with = [&](const auto& finish) HWY_ATTR {
      map_row(in + row * size, size, out + row * size, [&](Floats x, size_t i, size_t count) HWY_ATTR {
        return finish((x - mean) * factor, i, count);
      });
    };
    if (scale != nullptr && bias != nullptr) {
      map_with([&](Floats x, size_t i, size_t count) HWY_ATTR {
        return hn::MulAdd(x, load_some(scale + i, count), load_some(bias + i, count));
      });
    } else {
      map_with([&](Floats x, size_t i, size_t count) HWY_ATTR {
        return scale != nullptr  ? x * load_some(scale + i, count)
               : bias != nullptr ? x + load_some(bias + i, count)
                                 : x;
      });
    }
  }
}

void normalize(const float* in, const Lines& lines, const RowNormalization& how, float* out) {
  const size_t size = lines.size;
  for (size_t row = 0; row < lines.count; row += rows_together(size))
    normalize_rows(in + row * size, std::min(rows_together(size), lines.count - row), size, how,
                   out + row * size);
}

void normalize_channels(const float* in, const Lines& lines, const ChannelNormalization& how, float* out) {
  const UnaryFunction function = how.activation.function;
  const Floats alpha = splat(how.activation.alpha);
  const Floats beta = splat(how.activation.beta);
  for (size_t at = 0; at < lines.size * lines.count; at += lines.count) {
    map_row(in + at, lines.count, out + at, [&](Floats x, size_t i, size_t count) HWY_ATTR {
      const Floats y = hn::MulAdd(x - load_some(how.centres + i, count), load_some(how.factors + i, count),
                                  load_some(how.biases + i, count));
      if (function == UnaryFunction::silu) return math::silu(y);
      if (function == UnaryFunction::clamp) return math::clamp(y, alpha, beta);
      return function == UnaryFunction::leaky_relu ? hn::IfThenElse(y < hn::Zero(f32), y * alpha, y) : y;
    });
  }
}

constexpr RescaleKernels rescaling{softmax, normalize, normalize_channels};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const RescaleKernels& rescale_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, rescaling); }

}  // namespace inlay::detail::cpu
#endif
