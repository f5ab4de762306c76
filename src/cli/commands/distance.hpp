#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include <inlay/inlay.hpp>

namespace inlay::cli {

constexpr double fp32_tolerance = 1e-4;
constexpr double fp16_tolerance = 1e-2;
constexpr double bf16_tolerance = 3e-2;

struct Distance {
  /// |got - want| / |want| in the 2-norm.
  double relative = 0;
  double largest = 0;
};

inline Distance distance(const AnyTensor& got, const AnyTensor& want, double zero_point = 0) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (got.shape() != want.shape()) return {infinity, infinity};
  double difference = 0;
  double size = 0;
  double largest = 0;
  for (std::int64_t index = 0, count = want.shape().count(); index < count; ++index) {
    const double a = element_as_double(got.type(), got.data(), index) - zero_point;
    const double b = element_as_double(want.type(), want.data(), index) - zero_point;
    if (std::isfinite(a) && std::isfinite(b)) {
      difference += (a - b) * (a - b);
      size += b * b;
      largest = std::max(largest, std::abs(a - b));
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return {infinity, infinity};
    }
  }
  return {difference == 0 ? 0 : std::sqrt(difference / size), largest};
}

}  // namespace inlay::cli
