#pragma once

#include <algorithm>
#include <array>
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

/// Philox 4x32-10 of Salmon et al., as four fractions from 0 up to, but not including, 1.
inline std::array<float, 4> philox_fractions(std::uint64_t key, std::uint64_t high, std::uint64_t low) {
  const auto word = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  std::array words{word(low), word(low >> 32), word(high), word(high >> 32)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t a = std::uint64_t{0xd2511f53U} * words[0];
    const std::uint64_t b = std::uint64_t{0xcd9e8d57U} * words[2];
    words = {word(b >> 32) ^ words[1] ^ (word(key) + round * 0x9e3779b9U), word(b),
             word(a >> 32) ^ words[3] ^ (word(key >> 32) + round * 0xbb67ae85U), word(a)};
  }
  std::array<float, 4> fractions{};
  for (std::size_t i = 0; i < 4; ++i) fractions[i] = static_cast<float>(words[i] & 0x7fffffU) * 0x1p-23F;
  return fractions;
}

/// The Box-Muller transform: two normal numbers from two fractions.
inline std::array<float, 2> normal_pair(float first, float second) {
  const float radius = std::sqrt(-2 * std::log(first));
  const float angle = 2 * std::numbers::pi_v<float> * second;
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Noise::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_same_type("the draw", inputs[1], DataType::i64));
  INLAY_TRY(detail::check_one_element("the draw", inputs[1]));
  if (!philox.empty() && philox.size() != 2) return detail::invalid("Philox takes two seeds");
  detail::describe(outputs, 0, DataType::f32, inputs[0].shape);
  return {};
}

INLAY_INLINE void Noise::fill(std::int64_t draw, std::span<float> numbers) const {
  const std::uint64_t key = detail::split_mix(detail::split_mix(seed, 0), draw);
  for (std::size_t i = 0; philox.empty() && i < numbers.size(); ++i) {
    const std::uint64_t bits = detail::split_mix(key, i);
    numbers[i] = detail::unit_fraction(bits);
    if (normal) numbers[i] = detail::normal_pair(numbers[i], detail::unit_fraction(bits >> 32))[1];
  }
  for (std::size_t i = 0; !philox.empty() && i < numbers.size(); i += 4) {
    auto four = detail::philox_fractions(philox[0], philox[1], static_cast<std::uint64_t>(draw) + i / 4);
    for (std::size_t pair = 0; normal && pair < 4; pair += 2)
      std::ranges::copy(detail::normal_pair(std::max(four[pair], 1e-7F), four[pair + 1]), &four[pair]);
    std::copy_n(four.begin(), std::min<std::size_t>(4, numbers.size() - i), &numbers[i]);
  }
}

INLAY_INLINE Status Noise::run(OpInputs inputs, const OpOutputs& outputs) const {
  fill(*inputs[1].as<std::int64_t>(),
       {static_cast<float*>(outputs[0].data), static_cast<std::size_t>(outputs[0].shape.count())});
  return {};
}

}  // namespace inlay::op
