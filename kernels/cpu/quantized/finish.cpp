#include "kernels/cpu/quantized/finish.hpp"

#include "kernels/cpu/quantized/tiles.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/finish.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"
#include "kernels/cpu/common/rounding-inl.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr Isa this_isa =
    HWY_TARGET == HWY_AVX3 ? Isa::avx512 : (HWY_TARGET == HWY_AVX2 ? Isa::avx2 : Isa::baseline);

// high * 256 + low, rounded once: both terms below are exact as floats.
HWY_INLINE Floats joined(Ints high, Ints low) {
  const Ints upper = hn::ShiftRight<8>(high) + hn::ShiftRight<16>(low);
  const Ints lower = hn::ShiftLeft<8>(hn::And(high, hn::Set(i32, 0xff))) + hn::And(low, hn::Set(i32, 0xffff));
  return hn::MulAdd(to_floats(upper), splat(1 << 16), to_floats(lower));
}

// Everything up to the bounds, for one row.
HWY_INLINE void scale_row(const std::int32_t* low, const std::int32_t* high, size_t columns,
                          const float* scales, const Epilogue& epilogue, const float* residual, float* to) {
  const Floats least = splat(epilogue.low);
  const Floats most = splat(epilogue.high);
  const float* bias = epilogue.bias;
  const auto value = [&](size_t i, size_t count) HWY_ATTR {
    const Ints sum = hn::Load(i32, low + i);
    Floats real = rounded_product(high == nullptr ? to_floats(sum) : joined(hn::Load(i32, high + i), sum),
                                  load(scales + i));
    if (bias != nullptr) real += load(bias + i);
    if (residual != nullptr) real += count == lanes ? load(residual + i) : load_first(residual + i, count);
    return math::clamp(real, least, most);
  };
  size_t i = 0;
  for (; i + lanes <= columns; i += lanes) store(value(i, lanes), to + i);
  if (i < columns) store_first(value(i, columns - i), to + i, columns - i);
}

// The sums of a 16-bit input may pass 32 bits, and then saturate.
HWY_INLINE void store_sums(const std::int32_t* low, const std::int32_t* high, size_t columns,
                           std::int32_t* to) {
  constexpr std::int32_t most_upper = (1 << 23) - 1;
  for (size_t i = 0; i < columns; i += lanes) {
    Ints sum = hn::Load(i32, low + i);
    if (high != nullptr) {
      const Ints carry = hn::ShiftRight<8>(sum);
      const Ints upper =
          hn::Min(hn::Max(hn::Load(i32, high + i), hn::Set(i32, -(1 << 30))), hn::Set(i32, 1 << 30)) + carry;
      sum = hn::Or(hn::ShiftLeft<8>(upper), hn::And(sum, hn::Set(i32, 0xff)));
      sum =
          hn::IfThenElse(upper > hn::Set(i32, most_upper), hn::Set(i32, hwy::LimitsMax<std::int32_t>()), sum);
      sum = hn::IfThenElse(upper < hn::Set(i32, -most_upper - 1),
                           hn::Set(i32, hwy::LimitsMin<std::int32_t>()), sum);
    }
    store_first(sum, i32, to + i, HWY_MIN(lanes, columns - i));
  }
}

void finish_sums(const RawSums& sums, const Requantization& how, const void* residual, void* output) {
  // A function is slow to call on a few numbers, so some rows go through it together.
  constexpr size_t together = 8;
  const Conversions& convert = conversions(this_isa);
  const Epilogue epilogue = how.epilogue.from_channel(sums.first_channel);
  const bool is_direct = how.output.type == DataType::f32 && !epilogue.function && epilogue.slopes == nullptr;
  const size_t columns = sums.columns;
  const auto place = [&](size_t row) { return sums.origin + sums.output_offsets[row]; };
  const auto target = [&, bytes = size_of(how.output.type)](size_t row) -> void* {
    return static_cast<std::byte*>(output) + place(row) * bytes;
  };
  HWY_ALIGN float reals[together * raw_columns];
  for (size_t first = 0; first < sums.output_offsets.size(); first += together) {
    const size_t end = HWY_MIN(first + together, sums.output_offsets.size());
    float* values = reals;
    for (size_t row = first; row < end; ++row, values += columns) {
      const std::int32_t* low = sums.low + row * raw_columns;
      const std::int32_t* high = sums.high == nullptr ? nullptr : sums.high + row * raw_columns;
      if (how.scales == nullptr) {
        store_sums(low, high, columns, static_cast<std::int32_t*>(target(row)));
        continue;
      }
      const float* addend = nullptr;
      if (residual != nullptr && how.residual.type == DataType::f32) {
        addend = static_cast<const float*>(residual) + place(row);
      } else if (residual != nullptr) {
        convert.decode(static_cast<const std::byte*>(residual) + place(row) * size_of(how.residual.type),
                       how.residual, values, columns);
        addend = values;
      }
      scale_row(low, high, columns, how.scales + sums.first_channel, epilogue, addend,
                is_direct ? static_cast<float*>(target(row)) : values);
    }
    if (is_direct || how.scales == nullptr) continue;
    if (epilogue.function) epilogue.function(reals, reals, (end - first) * columns);
    values = reals;
    for (size_t row = first; row < end; ++row, values += columns) {
      for (size_t i = 0; epilogue.slopes != nullptr && i < columns; i += lanes) {
        const size_t count = HWY_MIN(lanes, columns - i);
        store_first(math::leaky_relu(load_first(values + i, count), load_first(epilogue.slopes + i, count)),
                    values + i, count);
      }
      if (how.output.type != DataType::f32) {
        convert.encode(values, how.output, target(row), columns);
        continue;
      }
      auto* const to = static_cast<float*>(target(row));
      size_t i = 0;
      for (; i + lanes <= columns; i += lanes) store(load(values + i), to + i);
      if (i < columns) store_first(load_first(values + i, columns - i), to + i, columns - i);
    }
  }
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

FinishSums finish_kernel(Isa isa) { return INLAY_FOR_ISA(isa, finish_sums); }

}  // namespace inlay::detail::cpu
#endif
