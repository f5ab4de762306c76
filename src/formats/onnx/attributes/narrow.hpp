#pragma once

#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/tensors.hpp"

// ONNX's integers of under 8 bits and floats of under 16. The graph has no such types, and holds their exact
// values in wider ones.

namespace inlay::detail::onnx {

/// The model's type for an input.
ElementType type_of_input(const Call& call, int input);
/// Converts as Cast does, by the node's `saturate` and `round_mode`.
Term converted(const Call& call, const Term& x, const ElementType& type);
/// The f32 that each of the unsigned `codes` stands for.
Term decoded(const Term& codes, const std::vector<float>& levels);

/// QuantizeLinear's result for a type of small float.
Term quantize_to_floats(const Call& call, const Scaling& scaling, const ElementType& type);
/// DequantizeLinear's result for an input of small floats, as f32.
Term dequantize_floats(const Call& call, const Scaling& scaling);

}  // namespace inlay::detail::onnx
