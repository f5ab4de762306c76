#pragma once

#include <inlay/detail/graph/op.hpp>

// Any `real` operator, Conv, ConvTranspose and MatMul may have quantised inputs and outputs. They compute on
// the real numbers, then round: stored = saturate(round_half_to_even(real / scale) + zero point).

namespace inlay::op {

/// (x), float or quantised, to the quantisation that the output is declared with.
struct Quantize {
  static constexpr OpTraits traits{.name = "QuantizeLinear"};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x), quantised, to f32.
struct Dequantize {
  static constexpr OpTraits traits{.name = "DequantizeLinear"};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x): the same bytes under the output's declared type, of the same width, and quantisation, which may be
/// none.
struct Reinterpret {
  static constexpr OpTraits traits{
      .name = "Reinterpret", .kind = OpKind::reshape, .numbers = Numbers::stored};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (x) -> (uint8 values, f32 scale, uint8 zero point), from the range of x. The values carry no Quantization.
struct DynamicQuantize {
  static constexpr OpTraits traits{.name = "DynamicQuantizeLinear", .max_outputs = 3};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (a, b, a's zero point?, b's zero point?) -> int32, on plain int8 or uint8 with MatMul's shapes.
/// A zero point is one number, a list per row of a or per column of b, or broadcasts against its matrix.
struct IntegerMatMul {
  static constexpr OpTraits traits{.name = "MatMulInteger",
                                   .kind = OpKind::product,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 2,
                                   .max_inputs = 4};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op
