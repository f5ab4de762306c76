#include "kernels/cpu/reduce/integer_softmax.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce/integer_softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/rounding-inl.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"
#include "kernels/cpu/reduce/lines-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// These two are softmax_weight and softmax_logarithm.
HWY_INLINE Floats weight_of(Floats halvings) {
  halvings = hn::Min(halvings, splat(most_halvings));
  const Ints whole = to_ints(halvings);
  const Floats rest = to_floats(whole) - halvings;
  Floats power = splat(power_of_two_coefficients[0]);
  INLAY_UNROLL
  for (size_t i = 1; i < power_of_two_coefficients.size(); ++i)
    power = rounded_product(power, rest) + splat(power_of_two_coefficients[i]);
  return hn::Round(power *
                   hn::BitCast(f32, hn::ShiftLeft<23>(hn::Set(i32, 127 + softmax_weight_bits) - whole)));
}

HWY_INLINE Floats logarithm_of(Floats sum) {
  const Ints bits = hn::BitCast(i32, sum);
  Floats mantissa = hn::Or(hn::BitCast(f32, hn::And(bits, hn::Set(i32, 0x7fffff))), splat(1));
  Floats fraction = hn::Zero(f32);
  for (int bit = 0; bit < logarithm_bits; ++bit) {
    mantissa *= mantissa;
    const auto carries = mantissa >= splat(2);
    fraction += fraction + hn::IfThenElseZero(carries, splat(1));
    mantissa = hn::IfThenElse(carries, mantissa * splat(0.5F), mantissa);
  }
  return hn::MulAdd(fraction, splat(1.0F / (1 << logarithm_bits)),
                    to_floats(hn::ShiftRight<23>(bits) - hn::Set(i32, 127 + softmax_weight_bits)));
}

// A group is a row, or as many lines that lie side by side as a vector holds. Each pass takes several groups,
// so that none waits for its own maximum or sum.
HWY_NOINLINE void softmax_lines(const float* in, const Lines& lines, const SoftmaxTerms& terms, float* out) {
  constexpr size_t most_groups = 8;
  const bool rows = lines.stride == 1;
  const bool log = terms.log;
  const size_t step = rows ? lanes : lines.stride;
  const size_t end = lines.size * lines.stride;
  const size_t group_step = rows ? end : lanes;
  const size_t all_groups = rows ? lines.count : ceil_div(lines.count, lanes);
  const Floats rate = splat(terms.rate);
  const Floats gain = splat(terms.gain);
  for (size_t first = 0; first < all_groups; first += most_groups) {
    const size_t last = HWY_MIN(first + most_groups, all_groups);
    // Calls visit(offset, count) on each vector of a group.
    const auto for_each_vector = [&](size_t group, const auto& visit) HWY_ATTR {
      const size_t width = rows ? lanes : HWY_MIN(lanes, lines.count - group * lanes);
      size_t i = 0;
      for (; width == lanes && i + lanes <= end; i += step) visit(group * group_step + i, lanes);
      for (; i < end; i += step) visit(group * group_step + i, HWY_MIN(width, end - i));
    };
    const auto read = [](const float* from, size_t count, Floats others) HWY_ATTR {
      return count == lanes ? load(from)
                            : hn::IfThenElse(hn::FirstN(f32, count), load_first(from, count), others);
    };
    const auto write = [](Floats values, float* to, size_t count) HWY_ATTR {
      return count == lanes ? store(values, to) : store_first(values, to, count);
    };

    Floats found[most_groups] = {};
    for (size_t group = first; group < last; ++group) {
      Floats top = splat(-infinity);
      for_each_vector(
          group, [&](size_t at, size_t count) HWY_ATTR { top = hn::Max(top, read(in + at, count, top)); });
      found[group - first] = rows ? hn::MaxOfLanes(f32, top) : top;
    }
    for (size_t group = first; group < last; ++group) {
      const Floats top = found[group - first];
      ExactSums sums;
      for_each_vector(group, [&](size_t at, size_t count) HWY_ATTR {
        const Floats halvings = rounded_product(top - read(in + at, count, top), rate);
        const Floats weight = weight_of(halvings);
        sums.add(count == lanes ? weight : hn::IfThenElseZero(hn::FirstN(f32, count), weight));
        write(log ? halvings : weight, out + at, count);
      });
      found[group - first] = rows ? sums.of_all_lanes() : sums.of_each_lane();
    }
    for (size_t group = first; group < last; ++group) {
      const Floats shift = log ? logarithm_of(found[group - first]) : hn::Zero(f32);
      const Floats factor = log ? gain : gain / found[group - first];
      for_each_vector(group, [&](size_t at, size_t count) HWY_ATTR {
        write((read(out + at, count, shift) + shift) * factor, out + at, count);
      });
    }
  }
}

void integer_softmax(const float* in, const Lines& lines, const SoftmaxTerms& terms, float* out) {
  if (!TurnedRows::pays(lines, TurnedRows::longest)) return softmax_lines(in, lines, terms, out);
  TurnedRows turned(lines.size);
  for (size_t row = 0; row < lines.count; row += TurnedRows::capacity) {
    const Lines columns = turned.take(in + row * lines.size, lines.count - row);
    softmax_lines(turned.columns, columns, terms, turned.columns);
    turned.give(out + row * lines.size, columns.count);
  }
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

IntegerSoftmax integer_softmax_kernel(Isa isa) { return INLAY_FOR_ISA(isa, integer_softmax); }

}  // namespace inlay::detail::cpu
#endif
