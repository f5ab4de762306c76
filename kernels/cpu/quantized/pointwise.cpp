#include "kernels/cpu/quantized/pointwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

template <bool Product>
void combine_as(const ByteArithmetic& how, ByteOperand a, ByteOperand b, std::uint8_t* to, size_t count) {
  const Narrower narrower(how.output);
  const Bytes a_flip = hn::Set(u8, how.a.flip);
  const Bytes b_flip = hn::Set(u8, how.b.flip);
  const Floats a_zero = splat(how.a.zero);
  const Floats b_zero = splat(how.b.zero);
  const Floats a_factor = splat(how.a_factor);
  const Floats b_factor = splat(how.b_factor);
  const Floats offset = hn::Neg(hn::MulAdd(a_zero, a_factor, b_zero * b_factor));
  const auto result = [&](Bytes a_bytes, Bytes b_bytes) HWY_ATTR {
    Ints left[4];
    Ints right[4];
    spread_blocks(hn::Xor(a_bytes, a_flip), left);
    spread_blocks(hn::Xor(b_bytes, b_flip), right);
    INLAY_UNROLL
    for (size_t part = 0; part < 4; ++part) {
      const Floats x = to_floats(left[part]);
      const Floats y = to_floats(right[part]);
      left[part] = to_ints(Product ? (x - a_zero) * (y - b_zero) * a_factor
                                   : hn::MulAdd(x, a_factor, hn::MulAdd(y, b_factor, offset)));
    }
    return narrower.blocks(left);
  };
  const auto read = [&](ByteOperand operand, size_t at) HWY_ATTR {
    return operand.repeated ? hn::Set(u8, *operand.data)
                            : load_before(operand.data + at, operand.data + count);
  };
  // The last vector overlaps the one before. It is worked out first, since the output may lie over an input.
  const size_t last = count > vector_bytes ? count - vector_bytes : 0;
  const Bytes tail = result(read(a, last), read(b, last));
  if (a.repeated || b.repeated) {
    for (size_t i = 0; i < last; i += vector_bytes) hn::StoreU(result(read(a, i), read(b, i)), u8, to + i);
  } else {
    for (size_t i = 0; i < last; i += vector_bytes)
      hn::StoreU(result(load_bytes(a.data + i), load_bytes(b.data + i)), u8, to + i);
  }
  store_first(tail, u8, to + last, count - last);
}

void combine(const ByteArithmetic& how, ByteOperand a, ByteOperand b, std::uint8_t* to, size_t count) {
  (how.product ? combine_as<true> : combine_as<false>)(how, a, b, to, count);
}

template <class Visitor>
HWY_INLINE void for_each_pixel(const ByteWindow& window, size_t channel, const Visitor& visit) {
  for (size_t z = 0; z < window.counts[0]; ++z) {
    for (size_t y = 0; y < window.counts[1]; ++y) {
      const std::uint8_t* line = window.first + z * window.steps[0] + y * window.steps[1] + channel;
      for (size_t x = 0; x < window.counts[2]; ++x)
        visit(load_before(line + x * window.steps[2], window.end));
    }
  }
}

void maximum(const ByteWindow& window, std::uint8_t flip, std::uint8_t* to) {
  const Bytes flips = hn::Set(u8, flip);
  for (size_t channel = 0; channel < window.channels; channel += vector_bytes) {
    Bytes most = hn::Zero(u8);
    for_each_pixel(window, channel,
                   [&](Bytes bytes) HWY_ATTR { most = hn::Max(most, hn::Xor(bytes, flips)); });
    store_first(hn::Xor(most, flips), u8, to + channel, HWY_MIN(vector_bytes, window.channels - channel));
  }
}

void scaled_sum(const ByteWindow& window, const ByteRange& input, float factor, const ByteRange& output,
                std::uint8_t* to) {
  const Narrower narrower(output);
  const Bytes flips = hn::Set(u8, input.flip);
  const auto pixels = static_cast<std::int32_t>(window.counts[0] * window.counts[1] * window.counts[2]);
  const Ints start = hn::Set(i32, -pixels * input.zero);
  const Floats beyond_any_range = splat(1 << 16);
  for (size_t channel = 0; channel < window.channels; channel += vector_bytes) {
    Ints sums[4] = {start, start, start, start};
    for_each_pixel(window, channel, [&](Bytes bytes) HWY_ATTR {
      Ints parts[4];
      spread_blocks(hn::Xor(bytes, flips), parts);
      INLAY_UNROLL
      for (size_t part = 0; part < 4; ++part) sums[part] += parts[part];
    });
    INLAY_UNROLL
    for (Ints& sum : sums) sum = to_ints(hn::Min(to_floats(sum) * splat(factor), beyond_any_range));
    store_first(narrower.blocks(sums), u8, to + channel, HWY_MIN(vector_bytes, window.channels - channel));
  }
}

constexpr PointwiseKernels pointwise_table{combine, maximum, scaled_sum};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const PointwiseKernels& pointwise_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, pointwise_table); }

}  // namespace inlay::detail::cpu
#endif
