#pragma once

#include "src/formats/onnx/call.hpp"

// In ONNX a quantised tensor is plain integers, and its scale and zero point are separate inputs. Where those
// are constants they become the Quantization of a value; where they are not, arithmetic does the same.

namespace inlay::detail::onnx {

struct Scaling {
  Term scale;
  /// May be absent.
  Term zero;
  std::int64_t axis = 0;
  std::int64_t block = 0;

  /// The scale at input `first`, and the zero point after it.
  static Scaling at(const Call& call, int first, std::int64_t axis = 0) {
    return {call.input(first), call.optional(first + 1), axis};
  }
};

/// A scale or zero point as `type`, shaped to broadcast against x.
Term spread(const Term& parameter, DataType type, const Term& x, const Scaling& scaling);
/// (x - zero) * scale, in f32.
Term dequantized(const Term& x, const Scaling& scaling);

/// The real numbers that plain integers stand for: a quantised value if possible, and otherwise f32.
Term meaning_of(const Term& integers, const Scaling& scaling);
/// A result of `meaning_of` as f32.
Term as_float(const Term& meaning);
/// The plain integers of a quantised value. Any other is returned as it is.
Term as_plain(const Term& x);

/// Rounds floats to integers of `type`, saturating at `narrow_bits` if that is not 0. Quantised if possible.
Term quantize(const Term& x, const Scaling& scaling, DataType type, int narrow_bits = 0);
/// Applies an operator to results of `meaning_of`, and rounds to `type` with one scale. Quantised if
/// possible.
Term emit_quantized(const Op& op, Terms inputs, const Scaling& result, DataType type);

/// The integer product of two plain matrices as f32, with one scale for a, and one or a list of them for b.
Term scaled_product(const Term& a, const Scaling& of_a, const Term& b, const Scaling& of_b);

}  // namespace inlay::detail::onnx
