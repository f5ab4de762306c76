#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

// The float functions that quantised operators are defined by. They only add, multiply and compare, and round
// after each operation, so that every processor and device can give the same bits. The kernels of `cpu` and
// `opencl` repeat them operation for operation.

namespace inlay::detail {

/// A product that no compiler can fuse with an addition.
inline float rounded_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}

/// Of 2^x for x within a half of zero, from the highest power down.
inline constexpr std::array power_of_two_coefficients{0.00132647001F, 0.00967155938F, 0.0555073425F,
                                                      0.240222413F,   0.693146976F,   1.0F};
/// The largest weight in a softmax is 2 to this power.
inline constexpr int softmax_weight_bits = 32;
/// After this many halvings, any weight is zero.
inline constexpr float most_halvings = 40;

/// 2^(32 - halvings), as a whole number: weights then add up exactly, in any order.
inline float softmax_weight(float halvings) {
  halvings = std::min(halvings, most_halvings);
  const float whole = std::nearbyint(halvings);
  float power = 0;
  for (const float coefficient : power_of_two_coefficients)
    power = rounded_product(power, whole - halvings) + coefficient;
  return std::nearbyint(power *
                        std::bit_cast<float>((127 + softmax_weight_bits - static_cast<int>(whole)) << 23));
}

inline constexpr int logarithm_bits = 24;

/// The binary logarithm of a sum of weights, less 32. Each squaring of the mantissa gives one bit.
inline float softmax_logarithm(float sum) {
  const auto bits = std::bit_cast<std::int32_t>(sum);
  auto mantissa = std::bit_cast<float>((bits & 0x7fffff) | 127 << 23);
  std::int32_t fraction = 0;
  for (int bit = 0; bit < logarithm_bits; ++bit) {
    mantissa *= mantissa;
    fraction = 2 * fraction + (mantissa >= 2 ? 1 : 0);
    if (mantissa >= 2) mantissa /= 2;
  }
  return static_cast<float>((bits >> 23) - 127 - softmax_weight_bits) +
         static_cast<float>(fraction) / (1 << logarithm_bits);
}

/// A softmax of integers. An element that is d below the largest of its line has d * rate halvings. In steps
/// of the output, its result is weight * (gain / sum of weights), or (halvings + logarithm of the sum) *
/// gain.
struct SoftmaxTerms {
  float rate = 0;
  float gain = 0;
  bool log = false;
};

}  // namespace inlay::detail
