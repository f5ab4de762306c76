#include "kernels/cpu/elementwise/element_functions.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include <inlay/detail/support/trigonometry.hpp>
#include <inlay/detail/tensor/saturate.hpp>

// The functions that have no vector code of their own. The compiler vectorises the simple ones.

namespace inlay::detail::cpu {
namespace {

// Booleans are read as bytes, since one from outside may be any.
using Flag = std::uint8_t;

constexpr size_t block = uniform_copies;

// A loop of a fixed length into memory of its own needs no checks before it is vectorised.
template <bool InBlocks, class Result, class Element>
inline void fill_result(const ElementCall& call, const Element& element) {
  auto* result = static_cast<Result*>(call.result);
  const size_t count = call.count;
  size_t i = 0;
  for (; InBlocks && i + block <= count; i += block) {
    Result values[block];
    for (size_t j = 0; j < block; ++j) values[j] = static_cast<Result>(element(i, j));
    std::memcpy(result + i, values, sizeof(values));
  }
  for (; i < count; ++i) result[i] = static_cast<Result>(element(i, 0));
}

// Reads element j of the block at i.
template <class T>
struct Reader {
  const T* data;
  size_t mask;

  Reader(const ElementCall& call, size_t index) : data(call.operand<T>(index)), mask(call.masks[index]) {}
  T operator()(size_t i, size_t j) const { return (data + (i & mask))[j]; }
};

template <class T>
using StoredResult = std::conditional_t<std::is_same_v<T, bool>, Flag, T>;

// Each of these makes a kernel of a lambda without captures. `InBlocks` is for those that vectorise.
template <class T, bool InBlocks = false, class Function>
ElementKernel of_one(Function /*function*/) {
  return [](const ElementCall& call) {
    const Reader<T> x(call, 0);
    fill_result<InBlocks, StoredResult<decltype(Function()(T()))>>(
        call, [x](size_t i, size_t j) { return Function()(x(i, j)); });
    return true;
  };
}

template <class T, bool InBlocks = false, class Function>
ElementKernel of_two(Function /*function*/) {
  return [](const ElementCall& call) {
    const Reader<T> a(call, 0);
    const Reader<T> b(call, 1);
    fill_result<InBlocks, StoredResult<decltype(Function()(T(), T()))>>(
        call, [a, b](size_t i, size_t j) { return Function()(a(i, j), b(i, j)); });
    return true;
  };
}

template <class T>
constexpr bool quick = sizeof(T) <= 4;

template <class T>
bool clamp(const ElementCall& call) {
  const auto bound = [](float real) {
    if constexpr (std::is_integral_v<T>)
      return saturated<T>(real);
    else
      return static_cast<T>(real);
  };
  const Reader<T> x(call, 0);
  fill_result<false, T>(call, [x, low = bound(call.alpha), high = bound(call.beta)](size_t i, size_t j) {
    return std::min(std::max(x(i, j), low), high);
  });
  return true;
}

template <class T>
bool is_infinite(const ElementCall& call) {
  const Reader<T> x(call, 0);
  fill_result<false, Flag>(call, [&](size_t i, size_t j) {
    return std::isinf(x(i, j)) && (x(i, j) > 0 ? call.alpha : call.beta) != 0;
  });
  return true;
}

ElementKernel trigonometric_kernel(UnaryFunction function) {
  switch (function) {
    case UnaryFunction::tan: return of_one<float>([](float x) { return tan_of(x); });
    case UnaryFunction::asin: return of_one<float>([](float x) { return std::asin(x); });
    case UnaryFunction::acos: return of_one<float>([](float x) { return std::acos(x); });
    case UnaryFunction::sinh: return of_one<float>([](float x) { return std::sinh(x); });
    case UnaryFunction::cosh: return of_one<float>([](float x) { return std::cosh(x); });
    case UnaryFunction::asinh: return of_one<float>([](float x) { return std::asinh(x); });
    case UnaryFunction::acosh: return of_one<float>([](float x) { return std::acosh(x); });
    case UnaryFunction::atanh: return of_one<float>([](float x) { return std::atanh(x); });
    default: return nullptr;
  }
}

ElementKernel double_unary_kernel(UnaryFunction function) {
  switch (function) {
    case UnaryFunction::clamp: return clamp<double>;
    case UnaryFunction::neg: return of_one<double>([](double x) { return -x; });
    case UnaryFunction::abs: return of_one<double>([](double x) { return std::abs(x); });
    case UnaryFunction::square: return of_one<double>([](double x) { return x * x; });
    case UnaryFunction::sqrt: return of_one<double>([](double x) { return std::sqrt(x); });
    case UnaryFunction::reciprocal: return of_one<double>([](double x) { return 1 / x; });
    case UnaryFunction::exp: return of_one<double>([](double x) { return std::exp(x); });
    case UnaryFunction::log: return of_one<double>([](double x) { return std::log(x); });
    case UnaryFunction::floor: return of_one<double>([](double x) { return std::floor(x); });
    case UnaryFunction::ceil: return of_one<double>([](double x) { return std::ceil(x); });
    case UnaryFunction::round: return of_one<double>([](double x) { return std::nearbyint(x); });
    default: return nullptr;
  }
}

template <class T>
ElementKernel real_unary_kernel(UnaryFunction function) {
  switch (function) {
    case UnaryFunction::sign: return of_one<T>([](T x) -> T { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case UnaryFunction::is_nan: return of_one<T, quick<T>>([](T x) { return std::isnan(x); });
    case UnaryFunction::is_inf: return is_infinite<T>;
    default: return std::is_same_v<T, float> ? trigonometric_kernel(function) : double_unary_kernel(function);
  }
}

// Integers wrap, so their arithmetic is unsigned.
template <class T, class Bits = std::make_unsigned_t<T>>
ElementKernel integer_unary_kernel(UnaryFunction function) {
  switch (function) {
    case UnaryFunction::clamp: return clamp<T>;
    case UnaryFunction::neg: return of_one<Bits>([](Bits x) { return 0 - x; });
    case UnaryFunction::abs: return of_one<Bits>([](Bits x) { return static_cast<T>(x) < 0 ? 0 - x : x; });
    case UnaryFunction::sign: return of_one<T>([](T x) { return std::clamp<T>(x, -1, 1); });
    case UnaryFunction::square: return of_one<Bits>([](Bits x) { return x * x; });
    case UnaryFunction::bitwise_not: return of_one<Bits>([](Bits x) { return ~x; });
    default: return nullptr;
  }
}

template <class T>
ElementKernel comparison_kernel(BinaryFunction function) {
  switch (function) {
    case BinaryFunction::equal: return of_two<T, quick<T>>([](T a, T b) { return a == b; });
    case BinaryFunction::not_equal: return of_two<T, quick<T>>([](T a, T b) { return a != b; });
    case BinaryFunction::less: return of_two<T, quick<T>>([](T a, T b) { return a < b; });
    case BinaryFunction::less_equal: return of_two<T, quick<T>>([](T a, T b) { return a <= b; });
    case BinaryFunction::greater: return of_two<T, quick<T>>([](T a, T b) { return a > b; });
    case BinaryFunction::greater_equal: return of_two<T, quick<T>>([](T a, T b) { return a >= b; });
    default: return nullptr;
  }
}

ElementKernel double_binary_kernel(BinaryFunction function) {
  switch (function) {
    case BinaryFunction::add: return of_two<double>([](double a, double b) { return a + b; });
    case BinaryFunction::sub: return of_two<double>([](double a, double b) { return a - b; });
    case BinaryFunction::mul: return of_two<double>([](double a, double b) { return a * b; });
    case BinaryFunction::div: return of_two<double>([](double a, double b) { return a / b; });
    case BinaryFunction::min:
      return of_two<double>([](double a, double b) { return b < a || std::isnan(b) ? b : a; });
    case BinaryFunction::max:
      return of_two<double>([](double a, double b) { return b > a || std::isnan(b) ? b : a; });
    default: return comparison_kernel<double>(function);
  }
}

template <class T>
ElementKernel real_binary_kernel(BinaryFunction function) {
  switch (function) {
    case BinaryFunction::floor_div:
      return of_two<T>([](double a, double b) { return static_cast<T>(std::floor(a / b)); });
    case BinaryFunction::floor_mod:
      return of_two<T>([](T a, T b) {
        const T remainder = std::fmod(a, b);
        if (remainder == 0) return std::copysign(remainder, b);
        return (remainder < 0) != (b < 0) ? remainder + b : remainder;
      });
    case BinaryFunction::trunc_mod: return of_two<T>([](T a, T b) { return std::fmod(a, b); });
    case BinaryFunction::pow: return of_two<T>([](T a, T b) { return std::pow(a, b); });
    case BinaryFunction::atan2: return of_two<T>([](T a, T b) { return std::atan2(a, b); });
    default:
      return std::is_same_v<T, float> ? comparison_kernel<float>(function) : double_binary_kernel(function);
  }
}

template <class T, bool Floors, bool GivesRemainder>
bool divide(const ElementCall& call) {
  const Reader<T> dividends(call, 0);
  const Reader<T> divisors(call, 1);
  auto* result = static_cast<T*>(call.result);
  for (size_t i = 0; i < call.count; ++i) {
    const T a = dividends(i, 0);
    const T b = divisors(i, 0);
    if (b == 0) return false;
    // Dividing the lowest integer by -1 would trap.
    const T quotient = b == -1 ? static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a)) : a / b;
    const T remainder = b == -1 ? 0 : a % b;
    const T excess = Floors && remainder != 0 && (remainder < 0) != (b < 0) ? 1 : 0;
    result[i] = GivesRemainder ? remainder + excess * b : quotient - excess;
  }
  return true;
}

template <class T, class Bits = std::make_unsigned_t<T>>
ElementKernel integer_binary_kernel(BinaryFunction function) {
  constexpr Bits digits = std::numeric_limits<Bits>::digits;
  switch (function) {
    case BinaryFunction::add: return of_two<Bits, true>([](Bits a, Bits b) { return a + b; });
    case BinaryFunction::sub: return of_two<Bits, true>([](Bits a, Bits b) { return a - b; });
    case BinaryFunction::mul: return of_two<Bits>([](Bits a, Bits b) { return a * b; });
    case BinaryFunction::div: return divide<T, false, false>;
    case BinaryFunction::floor_div: return divide<T, true, false>;
    case BinaryFunction::floor_mod: return divide<T, true, true>;
    case BinaryFunction::trunc_mod: return divide<T, false, true>;
    case BinaryFunction::min: return of_two<T>([](T a, T b) { return std::min(a, b); });
    case BinaryFunction::max: return of_two<T>([](T a, T b) { return std::max(a, b); });
    case BinaryFunction::squared_difference:
      return of_two<Bits>([](Bits a, Bits b) { return (a - b) * (a - b); });
    case BinaryFunction::bitwise_and: return of_two<Bits>([](Bits a, Bits b) { return a & b; });
    case BinaryFunction::bitwise_or: return of_two<Bits>([](Bits a, Bits b) { return a | b; });
    case BinaryFunction::bitwise_xor: return of_two<Bits>([](Bits a, Bits b) { return a ^ b; });
    case BinaryFunction::shift_left:
      return of_two<Bits>([](Bits a, Bits b) { return b < digits ? a << b : 0; });
    case BinaryFunction::shift_right:
      return of_two<T>([](T a, T b) { return a >> std::min<Bits>(static_cast<Bits>(b), digits - 1); });
    default: return comparison_kernel<T>(function);
  }
}

ElementKernel logical_kernel(BinaryFunction function) {
  switch (function) {
    case BinaryFunction::min:
    case BinaryFunction::bitwise_and:
      return of_two<Flag, true>([](Flag a, Flag b) { return std::min(a, b) != 0; });
    case BinaryFunction::max:
    case BinaryFunction::bitwise_or: return of_two<Flag, true>([](Flag a, Flag b) { return (a | b) != 0; });
    case BinaryFunction::not_equal:
    case BinaryFunction::bitwise_xor:
      return of_two<Flag, true>([](Flag a, Flag b) { return (a != 0) != (b != 0); });
    case BinaryFunction::equal:
      return of_two<Flag, true>([](Flag a, Flag b) { return (a != 0) == (b != 0); });
    default: return nullptr;
  }
}

template <class From, class To>
ElementKernel conversion() {
  constexpr DataType from = data_type_of<From>;
  constexpr DataType to = data_type_of<To>;
  constexpr bool direct = (working_type(from) == from && working_type(to) == to) ||
                          working_type(from) == to || working_type(to) == from ||
                          (from == DataType::f64 && to == DataType::u32);
  if constexpr (!direct && from != to) {
    return nullptr;
  } else if constexpr (from == DataType::boolean) {
    return of_one<Flag, quick<To>>([](Flag x) { return static_cast<To>(x != 0 ? 1 : 0); });
  } else if constexpr (is_float(from) && is_integer(to)) {
    return of_one<From>([](From x) { return saturated<To>(x); });
  } else {
    return of_one < From, quick<From> && quick<To> && !std::is_class_v<From> &&
                              !std::is_class_v < To >> ([](From x) { return static_cast<To>(x); });
  }
}

template <class Bits>
bool select(const ElementCall& call) {
  const Reader<Flag> condition(call, 0);
  const Reader<Bits> a(call, 1);
  const Reader<Bits> b(call, 2);
  fill_result<true, Bits>(call, [=](size_t i, size_t j) {
    const Bits chosen = condition(i, j) != 0 ? std::numeric_limits<Bits>::max() : 0;
    return (a(i, j) & chosen) | (b(i, j) & ~chosen);
  });
  return true;
}

}  // namespace

ElementKernel unary_kernel(Isa isa, UnaryFunction function, DataType type) {
  switch (type) {
    case DataType::f32: {
      const ElementKernel vectorised = float_unary_kernel(isa, function);
      return vectorised != nullptr ? vectorised : real_unary_kernel<float>(function);
    }
    case DataType::f64: return real_unary_kernel<double>(function);
    case DataType::i32: return integer_unary_kernel<std::int32_t>(function);
    case DataType::i64: return integer_unary_kernel<std::int64_t>(function);
    case DataType::boolean: return of_one<Flag, true>([](Flag x) { return x == 0; });
    default: return nullptr;
  }
}

ElementKernel binary_kernel(Isa isa, BinaryFunction function, DataType type) {
  switch (type) {
    case DataType::f32: {
      const ElementKernel vectorised = float_binary_kernel(isa, function);
      return vectorised != nullptr ? vectorised : real_binary_kernel<float>(function);
    }
    case DataType::f64: return real_binary_kernel<double>(function);
    case DataType::i32: return integer_binary_kernel<std::int32_t>(function);
    case DataType::i64: return integer_binary_kernel<std::int64_t>(function);
    case DataType::boolean: return logical_kernel(function);
    default: return nullptr;
  }
}

ElementKernel cast_kernel(DataType from, DataType to) {
  return visit_type(from, [to]<class From>(From) {
    return visit_type(to, []<class To>(To) { return conversion<From, To>(); });
  });
}

ElementKernel select_kernel(size_t width) {
  return width == 1   ? select<std::uint8_t>
         : width == 2 ? select<std::uint16_t>
         : width == 4 ? select<std::uint32_t>
                      : select<std::uint64_t>;
}

}  // namespace inlay::detail::cpu
