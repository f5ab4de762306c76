#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace inlay::detail::tflite {

class Lowering;

/// What an operator does with complex tensors, which are kept as a real and an imaginary part.
enum class Complex : std::uint8_t {
  refused,
  by_parts,  ///< It is linear, and is lowered once for each part.
  handled,
};

struct OperatorRule {
  /// A builtin's name in the schema, or a custom operator's own.
  std::string_view name;
  void (*lower)(Lowering& node);
  Complex complex = Complex::refused;
  /// What is left out, for the manual.
  std::string_view limits;
};

/// Every supported operator.
std::vector<OperatorRule> supported_operators();

// The families that make up that table, each in the file of its name.
std::span<const OperatorRule> control_rules();
std::span<const OperatorRule> decoder_rules();
std::span<const OperatorRule> detection_rules();
std::span<const OperatorRule> elementwise_rules();
std::span<const OperatorRule> image_rules();
std::span<const OperatorRule> indexing_rules();
std::span<const OperatorRule> mediapipe_rules();
std::span<const OperatorRule> product_rules();
std::span<const OperatorRule> random_rules();
std::span<const OperatorRule> recurrent_rules();
std::span<const OperatorRule> reduction_rules();
std::span<const OperatorRule> shape_rules();
std::span<const OperatorRule> signal_rules();
std::span<const OperatorRule> slice_rules();
std::span<const OperatorRule> stablehlo_rules();

}  // namespace inlay::detail::tflite
