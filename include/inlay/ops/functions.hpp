#pragma once

#include <cstdint>
#include <string_view>

// The numbers of these enumerations are stored in files: only append.

namespace inlay {

enum class UnaryFunction : std::uint8_t {
  identity,
  clamp,       ///< min(max(x, alpha), beta); ReLU is clamp(0, inf). NaN stays NaN.
  leaky_relu,  ///< x < 0 ? alpha * x : x
  sigmoid,
  tanh,
  silu,          ///< x * sigmoid(x)
  hard_sigmoid,  ///< min(max(alpha * x + beta, 0), 1)
  hard_swish,    ///< x * min(max(x / 6 + 0.5, 0), 1)
  gelu,
  gelu_tanh,
  elu,       ///< x < 0 ? alpha * (exp(x) - 1) : x
  softplus,  ///< log(1 + exp(x))
  affine,    ///< alpha * x + beta
  neg,
  abs,
  sign,
  square,
  sqrt,
  rsqrt,
  reciprocal,
  exp,
  log,
  erf,
  floor,
  ceil,
  round,  ///< Ties to even.
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  bitwise_not,
  // These give booleans.
  logical_not,
  is_nan,
  is_inf,  ///< alpha != 0 detects +inf; beta != 0 detects -inf.
};

enum class BinaryFunction : std::uint8_t {
  add,
  sub,
  mul,
  div,  ///< Integers truncate; an integer divisor of zero is an error, here and in the next three.
  floor_div,
  floor_mod,  ///< The sign of the divisor.
  trunc_mod,  ///< The sign of the dividend.
  pow,        ///< The exponent may be of another type; the result has the base's.
  min,        ///< NaN wins, as in max.
  max,
  squared_difference,
  prelu,  ///< a < 0 ? a * b : a
  atan2,
  bitwise_and,  ///< The bitwise functions are the logical ones on booleans.
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
  // These give booleans.
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
};

namespace detail {
constexpr bool gives_boolean(UnaryFunction function) { return function >= UnaryFunction::logical_not; }
constexpr bool gives_boolean(BinaryFunction function) { return function >= BinaryFunction::equal; }
}  // namespace detail

/// A unary function with its parameters.
struct Activation {
  UnaryFunction function = UnaryFunction::identity;
  float alpha = 0;
  float beta = 0;

  static constexpr Activation clamp(float low, float high) { return {UnaryFunction::clamp, low, high}; }
  static Activation relu();

  bool is_identity() const { return function == UnaryFunction::identity; }
  /// Only these are fused into another operator as its activation.
  bool is_fusable() const { return function <= UnaryFunction::softplus; }
  /// The plain definition.
  double operator()(double x) const;
  /// The ONNX name.
  std::string_view label() const;

  template <class Visitor>
  void fields(Visitor& visit) {
    visit("function", function);
    visit("alpha", alpha);
    visit("beta", beta);
  }
  friend bool operator==(const Activation&, const Activation&) = default;
};

}  // namespace inlay
