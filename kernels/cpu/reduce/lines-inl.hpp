// What the kernels along an axis share.

#if defined(INLAY_LINES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_LINES_INL
#undef INLAY_LINES_INL
#else
#define INLAY_LINES_INL
#endif

#include <algorithm>

#include "kernels/cpu/common/math-inl.hpp"
#include "kernels/cpu/copy/copy_matrix.hpp"
#include "kernels/cpu/reduce/axis_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

// A sum starts afresh after this many terms, so that rounding errors grow slowly.
inline constexpr size_t terms_per_sum = 128;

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

// Whole vectors skip the mask.
HWY_INLINE Floats load_some(const float* from, size_t count) {
  return count >= lanes ? load(from) : load_first(from, count);
}

// Short rows leave lanes idle and wait on sums across them, so some at a time are turned into columns.
class TurnedRows {
 public:
  static constexpr size_t longest = 31;
  static constexpr size_t capacity = 128;

  explicit TurnedRows(size_t size)
      : size_(size),
        to_columns_(sizeof(float), size, capacity, {1, to_signed(size)}, {capacity, 1}),
        to_rows_(sizeof(float), capacity, size, {1, capacity}, {to_signed(size), 1}) {}

  static bool pays(const Lines& lines, size_t below) {
    return lines.stride == 1 && lines.size < below && lines.count >= 4;
  }

  // Takes as many of `count` rows as fit.
  Lines take(const float* rows, size_t count) {
    count = std::min(count, capacity);
    to_columns_(reinterpret_cast<const std::byte*>(rows), reinterpret_cast<std::byte*>(columns), size_,
                count);
    return {count, size_, capacity};
  }

  void give(float* rows, size_t count) const {
    to_rows_(reinterpret_cast<const std::byte*>(columns), reinterpret_cast<std::byte*>(rows), count, size_);
  }

  HWY_ALIGN float columns[longest * capacity];

 private:
  size_t size_;
  MatrixCopy to_columns_;
  MatrixCopy to_rows_;
};

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
