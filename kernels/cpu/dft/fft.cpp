#include "kernels/cpu/dft/fft.hpp"

#include <cmath>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dft/fft.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

struct Complex {
  Floats real;
  Floats imaginary;
};

HWY_INLINE Complex sum(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
HWY_INLINE Complex difference(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
HWY_INLINE Complex turned(Complex a, Fft::Root root) {
  const Floats real = splat(root.real);
  const Floats imaginary = splat(root.imaginary);
  return {hn::NegMulAdd(a.imaginary, imaginary, a.real * real),
          hn::MulAdd(a.real, imaginary, a.imaginary * real)};
}

// Stockham's order, which needs no bit reversal.
void butterflies(const std::vector<Fft::Root>& all_roots, size_t radix, size_t stride, const float* in,
                 float* out) {
  const Fft::Root* roots = all_roots.data();
  const size_t length = all_roots.size();
  const size_t part = length / radix;
  for (size_t group = 0; group < part; group += stride) {
    for (size_t offset = 0; offset < stride; ++offset) {
      const auto get = [&](size_t index) HWY_ATTR {
        const float* from = in + (group + offset + index * part) * 2 * lanes;
        return Complex{load(from), load(from + lanes)};
      };
      const auto put = [&](size_t index, Complex value) HWY_ATTR {
        if (index != 0) value = turned(value, roots[index * group]);
        float* to = out + (group * radix + offset + index * stride) * 2 * lanes;
        store(value.real, to);
        store(value.imaginary, to + lanes);
      };
      if (radix == 4) {
        const Complex even = sum(get(0), get(2));
        const Complex odd = sum(get(1), get(3));
        const Complex even_gap = difference(get(0), get(2));
        const Complex odd_gap = difference(get(1), get(3));
        const Complex quarter_turn{odd_gap.imaginary, hn::Neg(odd_gap.real)};
        put(0, sum(even, odd));
        put(1, sum(even_gap, quarter_turn));
        put(2, difference(even, odd));
        put(3, difference(even_gap, quarter_turn));
        continue;
      }
      for (size_t k = 0; k < radix; ++k) {
        Complex total = get(0);
        for (size_t j = 1, power = 0; j < radix; ++j) {
          power += power + k * part < length ? k * part : k * part - length;
          total = sum(total, turned(get(j), roots[power]));
        }
        put(k, total);
      }
    }
  }
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

Fft::Fft(size_t length, Isa isa)
    : roots_(length), lanes_(*INLAY_FOR_ISA(isa, lanes)), round_(INLAY_FOR_ISA(isa, butterflies)) {
  for (size_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length);
    roots_[k] = {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))};
  }
  for (size_t rest = length; rest > 1; rest /= radices_.back()) {
    size_t radix = rest % 4 == 0 ? 4 : 2;
    while (rest % radix != 0) ++radix;
    radices_.push_back(radix);
  }
}

float* Fft::operator()(float* samples, float* spare) const {
  size_t stride = 1;
  for (const size_t radix : radices_) {
    round_(roots_, radix, stride, samples, spare);
    std::swap(samples, spare);
    stride *= radix;
  }
  return samples;
}

}  // namespace inlay::detail::cpu
#endif
