#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/trigonometry.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay {

INLAY_INLINE Activation Activation::relu() { return clamp(0, std::numeric_limits<float>::infinity()); }

INLAY_INLINE double Activation::operator()(double x) const {
  using enum UnaryFunction;
  const auto bounded = [](double value, double low, double high) {
    return std::min(std::max(value, low), high);
  };
  switch (function) {
    case identity:
    case bitwise_not: break;
    case UnaryFunction::clamp: return bounded(x, alpha, beta);
    case leaky_relu: return x < 0 ? alpha * x : x;
    case sigmoid: return 1 / (1 + std::exp(-x));
    case tanh: return std::tanh(x);
    case silu: return x / (1 + std::exp(-x));
    case hard_sigmoid: return bounded(alpha * x + beta, 0, 1);
    case hard_swish: return x * bounded(x / 6 + 0.5, 0, 1);
    case gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case elu: return x < 0 ? alpha * std::expm1(x) : x;
    case softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case affine: return alpha * x + beta;
    case neg: return -x;
    case abs: return std::abs(x);
    case sign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case square: return x * x;
    case sqrt: return std::sqrt(x);
    case rsqrt: return 1 / std::sqrt(x);
    case reciprocal: return 1 / x;
    case exp: return std::exp(x);
    case log: return std::log(x);
    case erf: return std::erf(x);
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::nearbyint(x);
    case sin: return detail::sin_of(x);
    case cos: return detail::cos_of(x);
    case tan: return detail::tan_of(x);
    case asin: return std::asin(x);
    case acos: return std::acos(x);
    case atan: return std::atan(x);
    case sinh: return std::sinh(x);
    case cosh: return std::cosh(x);
    case asinh: return std::asinh(x);
    case acosh: return std::acosh(x);
    case atanh: return std::atanh(x);
    case logical_not: return x == 0 ? 1 : 0;
    case is_nan: return std::isnan(x) ? 1 : 0;
    case is_inf: return std::isinf(x) && (x > 0 ? alpha : beta) != 0 ? 1 : 0;
  }
  return x;
}

INLAY_INLINE std::string_view Activation::label() const {
  static constexpr std::string_view names[] = {
      "Identity", "Clip",       "LeakyRelu", "Sigmoid", "Tanh", "Swish", "HardSigmoid", "HardSwish", "Gelu",
      "Gelu",     "Elu",        "Softplus",  "Affine",  "Neg",  "Abs",   "Sign",        "Square",    "Sqrt",
      "Rsqrt",    "Reciprocal", "Exp",       "Log",     "Erf",  "Floor", "Ceil",        "Round",     "Sin",
      "Cos",      "Tan",        "Asin",      "Acos",    "Atan", "Sinh",  "Cosh",        "Asinh",     "Acosh",
      "Atanh",    "BitwiseNot", "Not",       "IsNaN",   "IsInf"};
  static_assert(std::size(names) == static_cast<std::size_t>(UnaryFunction::is_inf) + 1);
  if (function > UnaryFunction::is_inf) return "Unary";
  return *this == relu() ? "Relu" : names[static_cast<int>(function)];
}

namespace detail {

template <class Number>
bool compare(BinaryFunction function, Number a, Number b) {
  switch (function) {
    case BinaryFunction::equal: return a == b;
    case BinaryFunction::not_equal: return a != b;
    case BinaryFunction::less: return a < b;
    case BinaryFunction::less_equal: return a <= b;
    case BinaryFunction::greater: return a > b;
    default: return a >= b;
  }
}

/// `function` is one of the four divisions.
inline std::int64_t divide_signed(BinaryFunction function, std::int64_t a, std::int64_t b) {
  // Dividing the lowest integer by -1 would overflow.
  const std::int64_t quotient =
      b == -1 ? static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(a)) : a / b;
  const std::int64_t remainder = b == -1 ? 0 : a % b;
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  switch (function) {
    case BinaryFunction::div: return quotient;
    case BinaryFunction::floor_div: return rounded_up ? quotient - 1 : quotient;
    case BinaryFunction::floor_mod: return rounded_up ? remainder + b : remainder;
    default: return remainder;
  }
}

inline std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1U) != 0) result *= base;
  }
  return result;
}

INLAY_INLINE double Arithmetic::operator()(double a, double b) const {
  using enum BinaryFunction;
  switch (function) {
    case add: return a + b;
    case sub: return a - b;
    case mul: return a * b;
    case div: return a / b;
    case floor_div: return std::floor(a / b);
    case floor_mod: {
      const double remainder = std::fmod(a, b);
      if (remainder == 0) return std::copysign(0.0, b);
      return (remainder < 0) != (b < 0) ? remainder + b : remainder;
    }
    case trunc_mod: return std::fmod(a, b);
    case pow: return std::pow(a, b);
    case min: return b < a || std::isnan(b) ? b : a;
    case max: return b > a || std::isnan(b) ? b : a;
    case squared_difference: {
      // Rounded as the two operators would be, so that back ends agree on quantised operands.
      const double difference = type == DataType::f32 ? static_cast<float>(a - b) : a - b;
      return difference * difference;
    }
    case prelu: return a < 0 ? a * b : a;
    case atan2: return std::atan2(a, b);
    default: return compare(function, a, b) ? 1 : 0;
  }
}

INLAY_INLINE std::int64_t Arithmetic::operator()(std::int64_t a, std::int64_t b) const {
  using enum BinaryFunction;
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  const bool is_unsigned = type == DataType::u64;
  const auto wrapped = [](std::uint64_t bits) { return static_cast<std::int64_t>(bits); };
  switch (function) {
    case add: return wrapped(x + y);
    case sub: return wrapped(x - y);
    case mul: return wrapped(x * y);
    case div:
    case floor_div: return b == 0 ? 0 : is_unsigned ? wrapped(x / y) : divide_signed(function, a, b);
    case floor_mod:
    case trunc_mod: return b == 0 ? 0 : is_unsigned ? wrapped(x % y) : divide_signed(function, a, b);
    case pow: return b < 0 && !is_unsigned && a != 1 && a != -1 ? 0 : wrapped(wrapping_power(x, y));
    case min: return is_unsigned ? wrapped(std::min(x, y)) : std::min(a, b);
    case max: return is_unsigned ? wrapped(std::max(x, y)) : std::max(a, b);
    case squared_difference: return wrapped((x - y) * (x - y));
    case prelu: return a < 0 && !is_unsigned ? wrapped(x * y) : a;
    case bitwise_and: return a & b;
    case bitwise_or: return a | b;
    case bitwise_xor: return a ^ b;
    case shift_left: return y < 64 ? wrapped(x << y) : 0;
    case shift_right:
      return is_unsigned ? (y < 64 ? wrapped(x >> y) : 0) : a >> std::min<std::uint64_t>(y, 63);
    default: return (is_unsigned ? compare(function, x, y) : compare(function, a, b)) ? 1 : 0;
  }
}

}  // namespace detail
}  // namespace inlay
