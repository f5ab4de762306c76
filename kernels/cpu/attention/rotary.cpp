#include "kernels/cpu/attention/rotary.hpp"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/rotary.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// Half a vector of floats, each twice.
HWY_INLINE Floats load_twice(const float* from) {
  const hn::Repartition<std::uint64_t, FloatTag> wide;
  const hn::Half<FloatTag> half;
  const hn::RebindToUnsigned<decltype(half)> bits;
  return hn::DupEven(hn::BitCast(f32, hn::PromoteTo(wide, hn::BitCast(bits, hn::LoadU(half, from)))));
}

template <bool Interleaved>
void rotate(const RotaryToken& token) {
  const auto [heads_in, head_stride, heads, size, cos, sin, pairs, heads_out] = token;
  constexpr size_t step = Interleaved ? lanes / 2 : lanes;
  for (size_t head = 0; head < heads; ++head) {
    const float* x = heads_in + to_signed(head) * head_stride;
    float* out = heads_out + head * size;
    size_t i = 0;
    for (; i + step <= pairs; i += step) {
      if constexpr (Interleaved) {
        const Floats both = load(x + 2 * i);
        const Floats sines = load_twice(sin + i);
        const Floats crossed = hn::Shuffle2301(both) * hn::OddEven(sines, hn::Neg(sines));
        store(hn::MulAdd(both, load_twice(cos + i), crossed), out + 2 * i);
      } else {
        const Floats a = load(x + i);
        const Floats b = load(x + pairs + i);
        const Floats cosines = load(cos + i);
        const Floats sines = load(sin + i);
        store(hn::NegMulAdd(b, sines, a * cosines), out + i);
        store(hn::MulAdd(a, sines, b * cosines), out + pairs + i);
      }
    }
    for (; i < pairs; ++i) {
      const size_t first = Interleaved ? 2 * i : i;
      const size_t second = Interleaved ? first + 1 : first + pairs;
      const float a = x[first];
      const float b = x[second];
      out[first] = a * cos[i] - b * sin[i];
      out[second] = a * sin[i] + b * cos[i];
    }
    if (out != x) std::copy(x + 2 * pairs, x + size, out + 2 * pairs);
  }
}

constexpr RotaryKernel rotations[] = {rotate<false>, rotate<true>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

RotaryKernel rotary_kernel(Isa isa, bool interleaved) {
  return (*INLAY_FOR_ISA(isa, rotations))[interleaved ? 1 : 0];
}

}  // namespace inlay::detail::cpu
#endif
