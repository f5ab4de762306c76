#include "kernels/cpu/quantized/pointwise.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/rounding-inl.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// A sum is `rectified` if its b has the lowest zero point, as a ReLU's results do.
enum class Form : std::uint8_t { product, sum, rectified };

template <Form Kind>
void combine_as(const ByteArithmetic& how, ByteOperand a, ByteOperand b, std::uint8_t* to, size_t count) {
  const Narrower narrower(how.output);
  const Bytes a_flip = hn::Set(u8, how.a.flip);
  const Bytes b_flip = hn::Set(u8, how.b.flip);
  // Under the upper half of this float's bits, a byte is added to it, which saves a conversion.
  constexpr float base = 0x1p23F;
  const Shorts upper = hn::Set(i16, static_cast<std::int16_t>(std::bit_cast<std::int32_t>(base) >> 16));
  const Floats a_zero = splat(base + static_cast<float>(how.a.zero));
  const Floats b_zero = splat(base + static_cast<float>(how.b.zero));
  const Floats a_factor = splat(how.a_factor);
  const Floats b_factor = splat(how.b_factor);
  const Floats b_offset = b_zero * b_factor;
  const auto result = [&](Bytes a_bytes, Bytes b_bytes) HWY_ATTR {
    Ints left[4];
    Ints right[4];
    spread_blocks(hn::Xor(a_bytes, a_flip), left, upper);
    spread_blocks(hn::Xor(b_bytes, b_flip), right, upper);
    INLAY_UNROLL
    for (size_t part = 0; part < 4; ++part) {
      const Floats x = rounded_product(hn::BitCast(f32, left[part]) - a_zero, a_factor);
      const Floats y = hn::BitCast(f32, right[part]);
      if constexpr (Kind == Form::rectified) {
        // The zero is a power of two, so its product is exact, and this rounds as the other does.
        left[part] = to_ints(x + hn::MulSub(y, b_factor, b_offset));
      } else {
        left[part] =
            to_ints(Kind == Form::product ? x * (y - b_zero) : x + rounded_product(y - b_zero, b_factor));
      }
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
  if (how.product) return combine_as<Form::product>(how, a, b, to, count);
#if HWY_TARGET == HWY_AVX3
  if (how.b.zero == 0) return combine_as<Form::rectified>(how, a, b, to, count);
  if (how.a.zero == 0)
    return combine_as<Form::rectified>({false, how.b_factor, how.a_factor, how.b, how.a, how.output}, b, a,
                                       to, count);
#endif
  combine_as<Form::sum>(how, a, b, to, count);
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
      spread_blocks(hn::Xor(bytes, flips), parts, hn::Zero(i16));
      INLAY_UNROLL
      for (size_t part = 0; part < 4; ++part) sums[part] += parts[part];
    });
    INLAY_UNROLL
    for (Ints& sum : sums) sum = to_ints(hn::Min(to_floats(sum) * splat(factor), beyond_any_range));
    store_first(narrower.blocks(sums), u8, to + channel, HWY_MIN(vector_bytes, window.channels - channel));
  }
}

void scaled_short_sum(const ByteWindow& window, const Encoding& input, float factor, const Encoding& output,
                      std::uint16_t* to) {
  // Inputs are made unsigned, and results are signed until they are stored.
  constexpr int top_bit = 1 << 15;
  const int input_flip = input.type == DataType::i16 ? top_bit : 0;
  const int output_flip = output.type == DataType::u16 ? top_bit : 0;
  const auto pixels = static_cast<std::int32_t>(window.counts[0] * window.counts[1] * window.counts[2]);
  const Ints start = hn::Set(i32, -pixels * (input.zero + input_flip));
  const Shorts flips = hn::Set(i16, static_cast<std::int16_t>(input_flip));
  const auto result = [&](Ints sum) HWY_ATTR {
    const Floats beyond_any_range = splat(1 << 17);
    const Floats steps =
        hn::Max(hn::Min(to_floats(sum) * splat(factor), beyond_any_range), hn::Neg(beyond_any_range));
    return to_ints(steps) + hn::Set(i32, output.zero - output_flip);
  };
  for (size_t channel = 0; channel < window.channels; channel += 2 * lanes) {
    Ints lower = start;
    Ints upper = start;
    for_each_pixel(window, 2 * channel, [&](Bytes bytes) HWY_ATTR {
      const Shorts numbers = hn::Xor(hn::BitCast(i16, bytes), flips);
      lower += hn::ZipLower(i32, numbers, hn::Zero(i16));
      upper += hn::ZipUpper(i32, numbers, hn::Zero(i16));
    });
    const Shorts results = hn::Xor(Narrower::pack(result(lower), result(upper)),
                                   hn::Set(i16, static_cast<std::int16_t>(output_flip)));
    store_first(results, i16, reinterpret_cast<std::int16_t*>(to) + channel,
                HWY_MIN(2 * lanes, window.channels - channel));
  }
}

void scaled_float_sum(const ByteWindow& window, float factor, float* to) {
  // So many numbers of 16 bits add up exactly in a float.
  constexpr size_t most_terms = 256;
  // Vectors lie along the channels, or along a line of single numbers.
  const bool along_line = window.steps[2] == sizeof(float) && window.channels == 1;
  const size_t step = along_line ? lanes : window.steps[2] / sizeof(float);
  for (size_t channel = 0; channel < window.channels; channel += lanes) {
    const size_t some = HWY_MIN(lanes, window.channels - channel);
    const size_t last_count = along_line ? window.counts[2] % lanes : 0;
    ExactSums sums;
    for (size_t z = 0; z < window.counts[0]; ++z) {
      for (size_t y = 0; y < window.counts[1]; ++y) {
        const float* next =
            reinterpret_cast<const float*>(window.first + z * window.steps[0] + y * window.steps[1]) +
            channel;
        for (size_t left = along_line ? window.counts[2] / lanes : window.counts[2]; left > 0;) {
          Floats sum = hn::Zero(f32);
          for (const size_t stop = left - HWY_MIN(left, most_terms); left > stop; --left, next += step)
            sum += along_line ? load(next) : load_first(next, some);
          sums.add(sum);
        }
        if (last_count > 0) sums.add(load_first(next, last_count));
      }
    }
    store_first((along_line ? sums.of_all_lanes() : sums.of_each_lane()) * splat(factor), to + channel, some);
  }
}

constexpr PointwiseKernels pointwise_table{combine, maximum, scaled_sum, scaled_short_sum, scaled_float_sum};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const PointwiseKernels& pointwise_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, pointwise_table); }

}  // namespace inlay::detail::cpu
#endif
