#pragma once

#include "kernels/cpu/common/sizes.hpp"

// Toom-Cook transforms use the points 0, +a, -a for a few values of a, and infinity, in that order.

namespace inlay::detail::cpu {

template <size_t Points>
struct Coefficients {
  static constexpr size_t pairs = Points / 2 - 1;

  // a^k
  float power[pairs][Points] = {};
  // The product of (x^2 - a^2) over all pairs but one, by rising power of x^2. The last row leaves none out.
  float product[pairs + 1][pairs + 1] = {};
  // One over the product of a point's distances to the other finite points. The last entry is for zero.
  float weight[pairs + 1] = {};

  constexpr Coefficients() {
    // Points on both sides of 1 round about half as badly as the customary 1 and 2.
    constexpr double choices[3][3] = {{1}, {0.625, 1.5}, {0.5, 1, 2}};
    const double* a = choices[pairs - 1];
    for (size_t pair = 0; pair <= pairs; ++pair) {
      const double square = pair < pairs ? a[pair] * a[pair] : 0;
      double distances = pair < pairs ? 2 * square : 1;
      double terms[pairs + 1] = {1};
      for (size_t other = 0; other < pairs; ++other) {
        if (other == pair) continue;
        distances *= square - a[other] * a[other];
        for (size_t k = pairs + 1; k-- > 0;)
          terms[k] = (k > 0 ? terms[k - 1] : 0) - a[other] * a[other] * terms[k];
      }
      weight[pair] = static_cast<float>(1 / distances);
      for (size_t k = 0; k <= pairs; ++k) product[pair][k] = static_cast<float>(terms[k]);
    }
    for (size_t pair = 0; pair < pairs; ++pair) {
      double value = 1;
      for (size_t k = 0; k < Points; ++k, value *= a[pair]) power[pair][k] = static_cast<float>(value);
    }
  }
};

}  // namespace inlay::detail::cpu
