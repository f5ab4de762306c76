#pragma once

#include <cmath>
#include <numbers>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/split_mix.hpp>
#include <inlay/ops/noise.hpp>

namespace inlay::detail {

/// From the low 23 bits; never 0 or 1.
constexpr float unit_fraction(std::uint64_t bits) {
  return (static_cast<float>(bits & 0x7fffffU) + 0.5F) * 0x1p-23F;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Noise::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_same_type("the draw", inputs[1], DataType::i64));
  INLAY_TRY(detail::check_one_element("the draw", inputs[1]));
  detail::describe(outputs, 0, DataType::f32, inputs[0].shape);
  return {};
}

INLAY_INLINE Status Noise::run(OpInputs inputs, const OpOutputs& outputs) const {
  const std::uint64_t key = detail::split_mix(detail::split_mix(seed, 0), *inputs[1].as<std::int64_t>());
  std::uint64_t index = 0;
  for (float& number : outputs[0].as<float>()) {
    const std::uint64_t bits = detail::split_mix(key, index++);
    number = detail::unit_fraction(bits);
    if (!normal) continue;
    // The Box-Muller transform.
    const float angle = 2 * std::numbers::pi_v<float> * detail::unit_fraction(bits >> 32);
    number = std::sqrt(-2 * std::log(number)) * std::cos(angle);
  }
  return {};
}

}  // namespace inlay::op
