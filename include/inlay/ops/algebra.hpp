#pragma once

#include <inlay/detail/graph/op.hpp>

namespace inlay::op {

/// (x [..., N, N]) -> [...]
struct Determinant {
  static constexpr OpTraits traits{.name = "Det", .kind = OpKind::product};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x [..., 1 or 2], axis, length?): the discrete Fourier transform along an axis, of real numbers or of real
/// and imaginary parts. The signal is cut, or padded with zeros, to `length`. With `one_sided`, the spectrum
/// has only its first length / 2 + 1 entries, and the inverse is real.
struct Fourier {
  static constexpr OpTraits traits{
      .name = "DFT", .kind = OpKind::product, .min_inputs = 2, .max_inputs = 3, .shape_inputs = 0b110};
  bool inverse = false;
  bool one_sided = false;

  void fields(FieldVisitor& visit) {
    visit("inverse", inverse);
    visit("one_sided", one_sided);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
