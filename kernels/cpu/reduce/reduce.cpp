#include <cmath>

#include "kernels/cpu/reduce/axis_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/reduce/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t short_row = 12;

// What becomes of the elements of some lines before they are combined, and of the results afterwards.
template <bool Squares>
struct Terms {
  const float* centres;
  float divisor;
  float* out;

  HWY_INLINE Terms from_line(size_t line) const {
    return {centres == nullptr ? nullptr : centres + line, divisor, out + line};
  }
  HWY_INLINE static Floats of(Floats x, Floats centre) { return Squares ? (x - centre) * (x - centre) : x; }
};

// `Vectors` vectors of neighbouring lines; a single one may hold only `count` of them.
template <Reduction How, size_t Vectors, bool Squares>
HWY_INLINE void reduce_columns(const float* in, const Lines& lines, size_t count,
                               const Terms<Squares>& terms) {
  Floats totals[Vectors];
  Floats centres[Vectors];
  INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j) {
    totals[j] = neutral<How>();
    centres[j] =
        Squares && terms.centres != nullptr ? load_some(terms.centres + j * lanes, count) : hn::Zero(f32);
  }
  for (size_t first = 0; first < lines.size; first += terms_per_sum) {
    Floats parts[Vectors];
    INLAY_UNROLL for (Floats& part : parts) part = neutral<How>();
    for (size_t row = first; row < std::min(first + terms_per_sum, lines.size); ++row) {
      const float* from = in + row * lines.stride;
      INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j) parts[j] =
          combine<How>(parts[j], terms.of(load_some(from + j * lanes, count), centres[j]));
    }
    INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j) totals[j] = combine<How>(totals[j], parts[j]);
  }
  INLAY_UNROLL for (size_t j = 0; j < Vectors; ++j)
      store_first(totals[j] / splat(terms.divisor), terms.out + j * lanes, count);
}

template <Reduction How, bool Squares>
HWY_NOINLINE void reduce_side_by_side(const float* in, const Lines& lines, const Terms<Squares>& terms) {
  size_t i = 0;
  for (; i + 4 * lanes <= lines.count; i += 4 * lanes)
    reduce_columns<How, 4>(in + i, lines, lanes, terms.from_line(i));
  if (i + 2 * lanes <= lines.count) {
    reduce_columns<How, 2>(in + i, lines, lanes, terms.from_line(i));
    i += 2 * lanes;
  }
  for (; i < lines.count; i += lanes)
    reduce_columns<How, 1>(in + i, lines, std::min(lanes, lines.count - i), terms.from_line(i));
}

template <Reduction How, bool Squares>
void reduce_as(const float* in, const Lines& lines, const Terms<Squares>& terms) {
  if (lines.stride != 1) return reduce_side_by_side<How>(in, lines, terms);
  if (TurnedRows::pays(lines, short_row)) {
    TurnedRows turned(lines.size);
    for (size_t row = 0; row < lines.count; row += TurnedRows::capacity)
      reduce_side_by_side<How>(turned.columns, turned.take(in + row * lines.size, lines.count - row),
                               terms.from_line(row));
    return;
  }
  for (size_t row = 0; row < lines.count; ++row) {
    const Floats centre = splat(Squares && terms.centres != nullptr ? terms.centres[row] : 0);
    const auto term = [&](Floats x) HWY_ATTR { return terms.of(x, centre); };
    terms.out[row] = reduce_row<How>(in + row * lines.size, lines.size, term) / terms.divisor;
  }
}

void reduce(Reduction reduction, const float* in, const Lines& lines, float divisor, float* out) {
  const Terms<false> terms{nullptr, divisor, out};
  switch (reduction) {
    case Reduction::sum: return reduce_as<Reduction::sum>(in, lines, terms);
    case Reduction::max: return reduce_as<Reduction::max>(in, lines, terms);
    case Reduction::min: return reduce_as<Reduction::min>(in, lines, terms);
    case Reduction::product: return reduce_as<Reduction::product>(in, lines, terms);
  }
}

void sum_squares(const float* in, const Lines& lines, const float* centres, float divisor, float* out) {
  reduce_as<Reduction::sum>(in, lines, Terms<true>{centres, divisor, out});
}

// The smallest element is the largest of the negated ones.
bool find_side_by_side(const float* in, const Lines& lines, float sign, std::int64_t* out) {
  const hn::RebindToSigned<FloatTag> i32;
  constexpr size_t band = 256;
  auto unordered = hn::FirstN(f32, 0);
  for (size_t first = 0; first < lines.count; first += band) {
    const size_t count = std::min(band, lines.count - first);
    HWY_ALIGN float best[band];
    HWY_ALIGN std::int32_t positions[band] = {};
    std::fill_n(best, band, -infinity);
    for (size_t row = 0; row < lines.size; ++row) {
      const float* from = in + row * lines.stride + first;
      const auto position = hn::Set(i32, static_cast<std::int32_t>(row));
      for (size_t i = 0; i < count; i += lanes) {
        const Floats x = load_some(from + i, count - i) * splat(sign);
        const auto better = hn::RebindMask(i32, x > load(best + i));
        unordered = hn::Or(unordered, hn::IsNaN(x));
        store(hn::Max(x, load(best + i)), best + i);
        hn::Store(hn::IfThenElse(better, position, hn::Load(i32, positions + i)), i32, positions + i);
      }
    }
    std::copy_n(positions, count, out + first);
  }
  return hn::AllFalse(f32, unordered);
}

bool find_extreme(const float* in, const Lines& lines, bool largest, std::int64_t* out) {
  const float sign = largest ? 1 : -1;
  if (lines.stride != 1) return find_side_by_side(in, lines, sign, out);
  if (TurnedRows::pays(lines, TurnedRows::longest)) {
    TurnedRows turned(lines.size);
    for (size_t row = 0; row < lines.count; row += TurnedRows::capacity) {
      if (!find_side_by_side(turned.columns, turned.take(in + row * lines.size, lines.count - row), sign,
                             out + row))
        return false;
    }
    return true;
  }
  for (size_t row = 0; row < lines.count; ++row, in += lines.size) {
    const float best =
        sign * reduce_row<Reduction::max>(in, lines.size, [&](Floats x) HWY_ATTR { return x * splat(sign); });
    size_t i = 0;
    while (i + lanes <= lines.size && hn::AllFalse(f32, load(in + i) == splat(best))) i += lanes;
    out[row] = std::find(in + i, in + lines.size, best) - in;
    if (out[row] == to_signed(lines.size)) return false;
  }
  return true;
}

constexpr ReduceKernels reducing{reduce, sum_squares, find_extreme};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const ReduceKernels& reduce_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, reducing); }

}  // namespace inlay::detail::cpu
#endif
