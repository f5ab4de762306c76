#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/elementwise.hpp>

namespace inlay::detail {

inline bool is_defined_on(UnaryFunction function, DataType type) {
  using enum UnaryFunction;
  switch (function) {
    case identity: return true;
    case logical_not: return type == DataType::boolean;
    case bitwise_not: return !is_float(type);
    case clamp:
    case neg:
    case abs:
    case sign:
    case square:
    case floor:
    case ceil:
    case round: return type != DataType::boolean;
    default: return is_float(type);
  }
}

inline bool is_defined_on(BinaryFunction function, DataType type) {
  using enum BinaryFunction;
  switch (function) {
    case min:
    case max: return true;
    case atan2: return is_float(type);
    case bitwise_and:
    case bitwise_or:
    case bitwise_xor: return !is_float(type);
    case shift_left:
    case shift_right: return is_integer(type);
    default: return type != DataType::boolean || detail::gives_boolean(function);
  }
}

inline std::int64_t apply_to_integer(const Activation& activation, DataType type, std::int64_t x) {
  const auto with = [type](BinaryFunction function, std::int64_t a, std::int64_t b) {
    return Arithmetic{function, type}(a, b);
  };
  const auto bound = [type](float real) {
    return type == DataType::u64 ? static_cast<std::int64_t>(saturated<std::uint64_t>(real))
                                 : saturated<std::int64_t>(real);
  };
  const bool negative = x < 0 && type != DataType::u64;
  switch (activation.function) {
    case UnaryFunction::clamp:
      return with(BinaryFunction::min, with(BinaryFunction::max, x, bound(activation.alpha)),
                  bound(activation.beta));
    case UnaryFunction::neg: return with(BinaryFunction::sub, 0, x);
    case UnaryFunction::abs: return negative ? with(BinaryFunction::sub, 0, x) : x;
    case UnaryFunction::sign: return negative ? -1 : x != 0 ? 1 : 0;
    case UnaryFunction::square: return with(BinaryFunction::mul, x, x);
    case UnaryFunction::bitwise_not:
    case UnaryFunction::logical_not: return type == DataType::boolean ? 1 - x : ~x;
    default: return x;
  }
}

/// `y` may be `x` itself.
inline void apply_unary(const Activation& activation, const AnyView& x, const AnyMutableView& y) {
  if (activation.is_identity()) return convert(x, y);
  const std::int64_t count = x.shape.count();
  visit_wide(x.type, [&]<class Wide>(Wide) {
    Wide run[run_length];
    for (std::int64_t first = 0; first < count; first += run_length) {
      const std::int64_t length = std::min(run_length, count - first);
      load_run(x, first, 1, length, run);
      for (Wide& element : std::span(run, length)) {
        if constexpr (std::is_integral_v<Wide>) {
          element = apply_to_integer(activation, x.type, element);
        } else {
          element = activation(element);
        }
      }
      store_run(run, length, y, first);
    }
  });
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_COLD INLAY_INLINE Status Unary::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_TRY(detail::check_choice("unary function", function.function, UnaryFunction::is_inf));
  if (!detail::is_defined_on(function.function, x.type))
    return detail::invalid(label(), " is not defined on ", x.type);
  detail::describe(outputs, 0, detail::gives_boolean(function.function) ? DataType::boolean : x.type,
                   x.shape);
  return {};
}

INLAY_INLINE Status Unary::run(OpInputs inputs, const OpOutputs& outputs) const {
  detail::apply_unary(function, inputs[0].view(), outputs[0]);
  return {};
}

INLAY_INLINE std::string_view Binary::label() const {
  static constexpr std::string_view names[] = {
      "Add",   "Sub",      "Mul",  "Div",         "FloorDiv",          "Mod",
      "Mod",   "Pow",      "Min",  "Max",         "SquaredDifference", "PRelu",
      "Atan2", "And",      "Or",   "Xor",         "BitShift",          "BitShift",
      "Equal", "NotEqual", "Less", "LessOrEqual", "Greater",           "GreaterOrEqual"};
  static_assert(std::size(names) == static_cast<std::size_t>(BinaryFunction::greater_equal) + 1);
  return function <= BinaryFunction::greater_equal ? names[static_cast<int>(function)] : traits.name;
}

INLAY_COLD INLAY_INLINE Status Binary::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& a = inputs[0];
  const TensorInfo& b = inputs[1];
  INLAY_TRY(detail::check_choice("binary function", function, BinaryFunction::greater_equal));
  INLAY_TRY(function == BinaryFunction::pow ? detail::check_numeric("the exponent", b)
                                            : detail::check_same_type("the second operand", b, a.type));
  if (!detail::is_defined_on(function, a.type))
    return detail::invalid(label(), " is not defined on ", a.type);
  const DataType type = detail::gives_boolean(function) ? DataType::boolean : a.type;
  INLAY_TRY(detail::check_fused(activation));
  if (!detail::is_defined_on(activation.function, type))
    return detail::invalid("the activation ", activation.label(), " is not defined on ", type);
  INLAY_ASSIGN(const Shape shape, detail::broadcast_shapes(a.shape, b.shape));
  detail::describe(outputs, 0, type, shape);
  return {};
}

INLAY_INLINE Status Binary::run(OpInputs inputs, const OpOutputs& outputs) const {
  const AnyView a = inputs[0].view();
  const AnyView b = inputs[1].view();
  const AnyMutableView& y = outputs[0];
  const detail::Arithmetic apply{function, a.type};
  const bool divides =
      !is_float(a.type) && function >= BinaryFunction::div && function <= BinaryFunction::trunc_mod;
  detail::RunWalk walk(
      y.shape, {detail::broadcast_strides(a.shape, y.shape), detail::broadcast_strides(b.shape, y.shape)});
  INLAY_TRY(detail::visit_wide(is_float(a.type) ? a.type : b.type, [&]<class Wide>(Wide) -> Status {
    Wide left[detail::run_length];
    Wide right[detail::run_length];
    for (; !walk.done(); walk.advance()) {
      detail::load_run(a, walk.first[0], walk.step[0], walk.length, left);
      detail::load_run(b, walk.first[1], walk.step[1], walk.length, right);
      for (std::int64_t i = 0; i < walk.length; ++i) {
        if (divides && right[i] == 0)
          return fail(ErrorCode::invalid_argument, "an integer is divided by zero");
        left[i] = apply(left[i], right[i]);
      }
      detail::store_run(left, walk.length, y, walk.position);
    }
    return {};
  }));
  if (!activation.is_identity()) detail::apply_unary(activation, y, y);
  return {};
}

INLAY_COLD INLAY_INLINE Status Where::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_same_type("the condition", inputs[0], DataType::boolean));
  INLAY_TRY(detail::check_same_type("the second choice", inputs[2], inputs[1].type));
  INLAY_ASSIGN(const Shape choices, detail::broadcast_shapes(inputs[1].shape, inputs[2].shape));
  INLAY_ASSIGN(const Shape shape, detail::broadcast_shapes(inputs[0].shape, choices));
  detail::describe(outputs, 0, inputs[1].type, shape);
  return {};
}

INLAY_INLINE Status Where::run(OpInputs inputs, const OpOutputs& outputs) const {
  const AnyMutableView& y = outputs[0];
  const auto strides = [&](int input) { return detail::broadcast_strides(inputs[input].shape, y.shape); };
  const auto width = static_cast<std::int64_t>(size_of(y.type));
  const auto* condition = inputs[0].as<std::uint8_t>();
  auto* out = static_cast<std::byte*>(y.data);
  for (detail::RunWalk walk(y.shape, {strides(0), strides(1), strides(2)}); !walk.done(); walk.advance()) {
    for (std::int64_t i = 0; i < walk.length; ++i, out += width) {
      const int chosen = condition[walk.first[0] + i * walk.step[0]] != 0 ? 1 : 2;
      std::memcpy(out, inputs[chosen].as<std::byte>() + (walk.first[chosen] + i * walk.step[chosen]) * width,
                  width);
    }
  }
  return {};
}

INLAY_COLD INLAY_INLINE Status Cast::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("element type", to, DataType::boolean));
  detail::describe(outputs, 0, to, inputs[0].shape);
  return {};
}

INLAY_INLINE Status Cast::run(OpInputs inputs, const OpOutputs& outputs) const {
  detail::convert(inputs[0].view(), outputs[0]);
  return {};
}

}  // namespace inlay::op
