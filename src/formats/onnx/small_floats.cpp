#include "src/formats/onnx/small_floats.hpp"

#include <cmath>
#include <limits>

namespace inlay::detail::onnx {

std::vector<float> SmallFloat::levels() const {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const int count = 1 << (exponent_bits + mantissa_bits);
  const int one = 1 << mantissa_bits;
  const bool powers = specials == Specials::powers;
  std::vector<float> values(powers ? count : 2 * count);
  for (int code = 0; code < count; ++code) {
    const bool subnormal = code < one && !powers;
    float value = std::ldexp(static_cast<float>(subnormal ? code : one + code % one),
                             (subnormal ? 1 : code / one) - bias - mantissa_bits);
    if (specials == Specials::infinite && code >= count - one)
      value = code == count - one ? std::numeric_limits<float>::infinity() : nan;
    if ((specials == Specials::finite || powers) && code == count - 1) value = nan;
    values[code] = value;
    if (!powers) values[count + code] = -value;
  }
  if (specials == Specials::unsigned_zero) values[count] = nan;
  return values;
}

float SmallFloat::largest() const {
  float most = 0;
  for (const float value : levels()) {
    if (std::isfinite(value) && value > most) most = value;
  }
  return most;
}

}  // namespace inlay::detail::onnx
