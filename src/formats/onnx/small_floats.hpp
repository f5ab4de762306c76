#pragma once

#include <cstdint>
#include <vector>

namespace inlay::detail::onnx {

/// A type of float of 8 bits or fewer.
struct SmallFloat {
  /// Which codes are not finite numbers.
  enum class Specials : std::uint8_t {
    none,
    /// As in IEEE 754: the top exponent is for infinity and NaN.
    infinite,
    /// The largest magnitude is NaN.
    finite,
    /// What would be negative zero is NaN.
    unsigned_zero,
    /// All ones is NaN. There is no sign and no zero.
    powers,
  };

  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::none;

  /// What each code stands for.
  std::vector<float> levels() const;
  /// The largest finite number.
  float largest() const;
};

}  // namespace inlay::detail::onnx
