#pragma once

#include <cmath>
#include <limits>

namespace inlay::detail {

/// Truncates, giving the nearer end of the type's range for what lies outside, and 0 for NaN.
template <class Integer>
Integer saturated(double real) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(real)) return 0;
  if (real >= static_cast<double>((Limits::max)())) return (Limits::max)();
  if (real <= static_cast<double>((Limits::min)())) return (Limits::min)();
  return static_cast<Integer>(real);
}

}  // namespace inlay::detail
