#include "kernels/cpu/axis_kernels.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/axis_kernels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

// A sum starts afresh after this many terms, so that rounding errors grow slowly.
constexpr size_t terms_per_sum = 128;

template <Reduction How>
HWY_INLINE Floats neutral() {
  return splat(How == Reduction::sum       ? 0
               : How == Reduction::product ? 1
               : How == Reduction::max     ? -infinity
                                           : infinity);
}

template <Reduction How>
HWY_INLINE Floats combine(Floats a, Floats b) {
  switch (How) {
    case Reduction::sum: return a + b;
    case Reduction::max: return math::max(a, b);
    case Reduction::min: return math::min(a, b);
    default: return a * b;
  }
}

template <Reduction How>
HWY_INLINE float combine_lanes(Floats values) {
  if constexpr (How == Reduction::sum) {
    return sum_of_lanes(values);
  } else {
    if constexpr (How != Reduction::product) {
      if (!hn::AllFalse(f32, hn::IsNaN(values))) return std::numeric_limits<float>::quiet_NaN();
      return How == Reduction::max ? max_of_lanes(values) : -max_of_lanes(hn::Neg(values));
    }
    float each[lanes];
    store(values, each);
    float product = 1;
    for (const float factor : each) product *= factor;
    return product;
  }
}

struct Unchanged {
  HWY_INLINE Floats operator()(Floats x) const { return x; }
};

template <Reduction How, class Term = Unchanged>
HWY_INLINE float reduce_row(const float* row, size_t size, const Term& term = {}) {
  Floats total = neutral<How>();
  size_t i = 0;
  while (i + 4 * lanes <= size) {
    Floats parts[4] = {neutral<How>(), neutral<How>(), neutral<How>(), neutral<How>()};
    for (const size_t end = std::min(size, i + 4 * lanes * terms_per_sum); i + 4 * lanes <= end;
         i += 4 * lanes) {
      INLAY_UNROLL for (size_t j = 0; j < 4; ++j) parts[j] =
          combine<How>(parts[j], term(load(row + i + j * lanes)));
    }
    total =
        combine<How>(total, combine<How>(combine<How>(parts[0], parts[1]), combine<How>(parts[2], parts[3])));
  }
  for (; i + lanes <= size; i += lanes) total = combine<How>(total, term(load(row + i)));
  if (i < size) {
    const Floats rest = term(load_first(row + i, size - i));
    total = combine<How>(total, hn::IfThenElse(hn::FirstN(f32, size - i), rest, neutral<How>()));
  }
  return combine_lanes<How>(total);
}

// `Vectors` vectors of neighbouring lines; a single one may hold only `count` of them.
template <Reduction How, size_t Vectors>
HWY_INLINE void reduce_columns(const float* in, const Lines& lines, size_t count, float divisor, float* out) {
  Floats totals[Vectors];
  INLAY_UNROLL for (Floats& total : totals) total = neutral<How>();
  for (size_t first = 0; first < lines.size; first += terms_per_sum) {
    Floats parts[Vectors];
    INLAY_UNROLL for (Floats& part : parts) part = neutral<How>();
    for (size_t row = first; row < std::min(first + terms_per_sum, lines.size); ++row) {
      const float* from = in + row * lines.stride;
      INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j) parts[j] =
          combine<How>(parts[j], Vectors == 1 ? load_first(from, count) : load(from + j * lanes));
    }
    INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j) totals[j] = combine<How>(totals[j], parts[j]);
  }
  INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j)
      store_first(totals[j] / splat(divisor), out + j * lanes, count);
}

// Rows shorter than this are turned into columns, a vector of them at a time.
constexpr size_t short_row = 8;

HWY_INLINE void rows_to_columns(const float* in, size_t rows, size_t size, float* columns) {
  for (size_t i = 0; i < size; ++i) {
    for (size_t row = 0; row < rows; ++row) columns[i * rows + row] = in[row * size + i];
  }
}

constexpr size_t turned_rows = 16 * lanes;

template <Reduction How>
void reduce_side_by_side(const float* in, const Lines& lines, float divisor, float* out) {
  size_t i = 0;
  for (; i + 4 * lanes <= lines.count; i += 4 * lanes)
    reduce_columns<How, 4>(in + i, lines, lanes, divisor, out + i);
  for (; i < lines.count; i += lanes)
    reduce_columns<How, 1>(in + i, lines, std::min(lanes, lines.count - i), divisor, out + i);
}

template <Reduction How>
void reduce_as(const float* in, const Lines& lines, float divisor, float* out) {
  if (lines.stride != 1) return reduce_side_by_side<How>(in, lines, divisor, out);
  if (lines.size >= short_row) {
    for (size_t row = 0; row < lines.count; ++row)
      out[row] = reduce_row<How>(in + row * lines.size, lines.size) / divisor;
    return;
  }
  float columns[short_row * turned_rows];
  for (size_t row = 0; row < lines.count; row += turned_rows) {
    const size_t count = std::min(turned_rows, lines.count - row);
    rows_to_columns(in + row * lines.size, count, lines.size, columns);
    reduce_side_by_side<How>(columns, {count, lines.size, count}, divisor, out + row);
  }
}

void reduce(Reduction reduction, const float* in, const Lines& lines, float divisor, float* out) {
  switch (reduction) {
    case Reduction::sum: return reduce_as<Reduction::sum>(in, lines, divisor, out);
    case Reduction::max: return reduce_as<Reduction::max>(in, lines, divisor, out);
    case Reduction::min: return reduce_as<Reduction::min>(in, lines, divisor, out);
    case Reduction::product: return reduce_as<Reduction::product>(in, lines, divisor, out);
  }
}

// out[i] = change(in[i], i), where the last vector may hold only `count` elements.
template <class Change>
HWY_INLINE void map_row(const float* in, size_t size, float* out, const Change& change) {
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) store(change(load(in + i), i, lanes), out + i);
  if (i < size) store_first(change(load_first(in + i, size - i), i, size - i), out + i, size - i);
}

void softmax_row(const float* in, size_t size, bool log, float* out) {
  const Floats highest = splat(reduce_row<Reduction::max>(in, size));
  const auto power = [&](Floats x) HWY_ATTR { return math::exp_bounded(x - highest); };
  if (log) {
    const Floats log_sum = splat(std::log(reduce_row<Reduction::sum>(in, size, power)));
    map_row(in, size, out, [&](Floats x, size_t, size_t) HWY_ATTR { return x - highest - log_sum; });
    return;
  }
  map_row(in, size, out, [&](Floats x, size_t, size_t) HWY_ATTR { return power(x); });
  const Floats factor = splat(1 / reduce_row<Reduction::sum>(out, size));
  map_row(out, size, out, [&](Floats x, size_t, size_t) HWY_ATTR { return x * factor; });
}

void softmax_side_by_side(const float* in, const Lines& lines, bool log, float* out) {
  const size_t end = lines.size * lines.stride;
  for (size_t first = 0; first < lines.count; first += lanes) {
    const size_t count = std::min(lanes, lines.count - first);
    Floats highest = splat(-infinity);
    for (size_t i = first; i < end; i += lines.stride) highest = hn::Max(highest, load_first(in + i, count));
    Floats sum = hn::Zero(f32);
    for (size_t i = first; i < end; i += lines.stride) {
      const Floats shifted = load_first(in + i, count) - highest;
      const Floats power = math::exp_bounded(shifted);
      sum = sum + power;
      store_first(log ? shifted : power, out + i, count);
    }
    const Floats correction = log ? math::log(sum) : splat(1.0F) / sum;
    for (size_t i = first; i < end; i += lines.stride) {
      const Floats x = load_first(out + i, count);
      store_first(log ? x - correction : x * correction, out + i, count);
    }
  }
}

void softmax(const float* in, const Lines& lines, bool log, float* out) {
  if (lines.stride != 1) return softmax_side_by_side(in, lines, log, out);
  if (lines.size >= short_row) {
    for (size_t row = 0; row < lines.count; ++row)
      softmax_row(in + row * lines.size, lines.size, log, out + row * lines.size);
    return;
  }
  float columns[short_row * turned_rows];
  for (size_t row = 0; row < lines.count; row += turned_rows) {
    const size_t count = std::min(turned_rows, lines.count - row);
    rows_to_columns(in + row * lines.size, count, lines.size, columns);
    softmax_side_by_side(columns, {count, lines.size, count}, log, columns);
    for (size_t i = 0; i < lines.size; ++i) {
      for (size_t line = 0; line < count; ++line)
        out[(row + line) * lines.size + i] = columns[i * count + line];
    }
  }
}

void normalize(const float* in, const Lines& lines, const RowNormalization& how, float* out) {
  const size_t size = lines.size;
  const auto elements = static_cast<float>(size);
  const float* scale = how.scale;
  const float* bias = how.bias;
  for (size_t row = 0; row < lines.count; ++row, in += size, out += size) {
    const Floats mean = splat(how.rms ? 0 : reduce_row<Reduction::sum>(in, size) / elements);
    const float squares =
        reduce_row<Reduction::sum>(in, size, [&](Floats x) HWY_ATTR { return (x - mean) * (x - mean); });
    const Floats factor = splat(1 / std::sqrt(squares / elements + how.epsilon));
    map_row(in, size, out, [&](Floats x, size_t i, size_t count) HWY_ATTR {
      x = (x - mean) * factor;
      if (scale != nullptr) x = x * (count == lanes ? load(scale + i) : load_first(scale + i, count));
      return bias != nullptr ? x + (count == lanes ? load(bias + i) : load_first(bias + i, count)) : x;
    });
  }
}

constexpr AxisKernels along_axis{reduce, softmax, normalize};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const AxisKernels& axis_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, along_axis); }

}  // namespace inlay::detail::cpu
#endif
