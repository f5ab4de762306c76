// Preparing inputs for the tiles of tiles.cpp.

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_STAGING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_STAGING_INL
#undef INLAY_STAGING_INL
#else
#define INLAY_STAGING_INL
#endif

#include "kernels/cpu/quantized/integer-inl.hpp"
#include "kernels/cpu/quantized/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

// May write up to a vector past the line.
template <class D>
HWY_INLINE void stage_line_as(D d, const BytePlane plane, const StagedLine line, hn::TFromD<D>* to) {
  constexpr size_t step = hn::MaxLanes(D());
  const hn::Rebind<std::uint8_t, D> source;
  const auto zero = hn::Set(d, plane.zero);
  const auto flip = hn::Set(source, plane.flip);
  const auto put = [&](auto bytes, size_t at) HWY_ATTR {
    if constexpr (sizeof(hn::TFromD<D>) == 1) {
      hn::StoreU(hn::Xor(bytes, flip), d, to + at);
    } else {
      hn::StoreU(hn::PromoteTo(d, hn::Xor(bytes, flip)), d, to + at);
    }
  };
  for (size_t i = 0; i < line.before; i += step) hn::StoreU(zero, d, to + i);
  to += line.before;
  if (line.inside >= step) {
    const size_t last = line.inside - step;
    for (size_t i = 0; i < last; i += step) put(hn::LoadU(source, plane.data + i), i);
    put(hn::LoadU(source, plane.data + last), last);
  } else {
    for (size_t i = 0; i < line.inside; ++i) to[i] = plane.data[i] ^ plane.flip;
  }
  to += line.inside;
  // Four more, since the last step of a row reads on into what follows.
  for (size_t i = 0; i < line.after + 4; i += step) hn::StoreU(zero, d, to + i);
}

inline void stage_line(const BytePlane& from, const StagedLine& line, bool words, std::uint8_t* to) {
  if (words) return stage_line_as(i16, from, line, reinterpret_cast<std::int16_t*>(to));
  stage_line_as(u8, from, line, to);
}

// Sums `term` over the vectors of each row. Lanes past the end of a run are given to it as zeros.
template <class Term>
HWY_INLINE void sum_rows(const RowTerms job, size_t step_bytes, std::int32_t* terms, const Term& add_term) {
  const size_t run_bytes = job.run_steps * step_bytes;
  const size_t last = (run_bytes - 1) / vector_bytes * vector_bytes;
  const Bytes last_mask = hn::VecFromMask(u8, hn::FirstN(u8, run_bytes - last));
  for (const size_t row : job.row_offsets) {
    Ints sum = hn::Zero(i32);
    for (size_t step = 0; step < job.step_offsets.size(); step += job.run_steps) {
      const std::uint8_t* run = job.staged + row + job.step_offsets[step];
      for (size_t i = 0; i < last; i += vector_bytes) sum = add_term(sum, load_bytes(run + i));
      sum = add_term(sum, hn::And(load_bytes(run + last), last_mask));
    }
    *terms++ = hn::GetLane(hn::SumOfLanes(i32, sum));
  }
}

inline void row_terms(const RowTerms& job, bool words, std::int32_t* terms) {
  const Shorts zero = hn::Set(i16, static_cast<std::int16_t>(job.weight_zero));
  if (!words) {
    sum_rows(job, 4, terms, [&](Ints sum, Bytes inputs) HWY_ATTR {
      return add_pair_products(sum, hn::BitCast(i16, hn::SumsOf8(inputs)), zero);
    });
  } else if (job.paired) {
    sum_rows(job, 8, terms, [&](Ints sum, Bytes inputs) HWY_ATTR {
      const auto partners = hn::ShiftRight<32>(hn::BitCast(hn::ScalableTag<std::uint64_t>(), inputs));
      return add_pair_products(sum, hn::BitCast(i16, inputs), hn::BitCast(i16, partners) + zero);
    });
  } else {
    sum_rows(job, 8, terms, [&](Ints sum, Bytes inputs) HWY_ATTR {
      return add_pair_products(sum, hn::BitCast(i16, inputs), zero);
    });
  }
}

// A byte from each line in every lane.
HWY_INLINE Ints interleave_lines(const std::uint8_t* upper, const std::uint8_t* lower) {
#if HWY_TARGET == HWY_AVX3
  constexpr __mmask64 lowest_bytes = 0x1111111111111111;
  const __m512i picks = _mm512_set_epi16(15, 15, 14, 14, 13, 13, 12, 12, 11, 11, 10, 10, 9, 9, 8, 8, 7, 7, 6,
                                         6, 5, 5, 4, 4, 3, 3, 2, 2, 1, 1, 0, 0);
  const __m512i first = _mm512_maskz_shuffle_epi8(lowest_bytes, hn::LoadDup128(u8, upper).raw, picks);
  return Ints{_mm512_mask_shuffle_epi8(first, lowest_bytes << 2, hn::LoadDup128(u8, lower).raw, picks)};
#else
  const hn::Rebind<std::uint8_t, IntTag> source;
  const auto first = hn::LoadU(source, upper);
  const auto second = hn::LoadU(source, lower);
#if HWY_TARGET == HWY_AVX2
  return Ints{_mm256_cvtepu8_epi16(_mm_unpacklo_epi8(first.raw, second.raw))};
#else
  return hn::Or(hn::PromoteTo(i32, first), hn::ShiftLeft<16>(hn::PromoteTo(i32, second)));
#endif
#endif
}

template <size_t Vectors>
void stage_pair(const BytePlane& from, const LinePair& given, std::uint8_t* target) {
  if constexpr (Vectors > 1) {
    if (given.columns <= Vectors / 2 * lanes) return stage_pair<Vectors / 2>(from, given, target);
  }
  constexpr size_t width = Vectors * lanes;
  const LinePair pair = given;
  auto* to = reinterpret_cast<std::int32_t*>(target);
  const Ints zero = hn::BitCast(i32, hn::Set(i16, from.zero));
  const Ints flip = hn::BitCast(i32, hn::Set(i16, from.flip));
  const auto pad = [&](size_t pixels) HWY_ATTR {
    for (size_t i = 0; i < pixels * Vectors; ++i, to += lanes) hn::Store(zero, i32, to);
  };
  const auto put = [&](const std::uint8_t* upper, const std::uint8_t* lower) HWY_ATTR {
    INLAY_UNROLL
    for (size_t v = 0; v < Vectors; ++v, to += lanes) {
      hn::Store(hn::Xor(interleave_lines(upper + v * lanes, lower + v * lanes), flip), i32, to);
    }
  };

  // A line of padding reads this one pixel again and again.
  std::uint8_t padding[width];
  std::memset(padding, from.zero ^ from.flip, width);
  const std::uint8_t* upper = pair.lines[0] != nullptr ? pair.lines[0] : padding;
  const std::uint8_t* lower = pair.lines[1] != nullptr ? pair.lines[1] : padding;
  const size_t upper_step = pair.lines[0] != nullptr ? pair.channels : 0;
  const size_t lower_step = pair.lines[1] != nullptr ? pair.channels : 0;
  // A narrow panel reads on into the next pixel, except at the end of the tensor.
  size_t whole = pair.pixels.inside;
  if (const std::uint8_t* last = pair.lines[pair.lines[1] != nullptr ? 1 : 0]; last != nullptr) {
    while (whole > 0 && (whole - 1) * pair.channels + width > static_cast<size_t>(pair.end - last)) --whole;
  }

  pad(pair.pixels.before);
  for (size_t pixel = 0; pixel < whole; ++pixel) put(upper + pixel * upper_step, lower + pixel * lower_step);
  for (size_t pixel = whole; pixel < pair.pixels.inside; ++pixel) {
    std::uint8_t copies[2][width] = {};
    std::memcpy(copies[0], upper + pixel * upper_step, HWY_MIN(pair.columns, width));
    std::memcpy(copies[1], lower + pixel * lower_step, HWY_MIN(pair.columns, width));
    put(copies[0], copies[1]);
  }
  pad(pair.pixels.after);
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
