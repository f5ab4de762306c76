#pragma once

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::op {

/// (x)
struct Unary {
  static constexpr OpTraits traits{.name = "Unary"};
  Activation function;

  void fields(FieldVisitor& visit) { visit("function", function); }
  std::string_view label() const { return function.label(); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (a, b), of one real type and broadcast together as NumPy does: activation(function(a, b)).
struct Binary {
  static constexpr OpTraits traits{.name = "Binary", .min_inputs = 2, .max_inputs = 2};
  BinaryFunction function = BinaryFunction::add;
  Activation activation;

  void fields(FieldVisitor& visit) {
    visit("operation", function);
    visit("activation", activation);
  }
  std::string_view label() const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (condition, if true, if false), broadcast together.
struct Where {
  static constexpr OpTraits traits{.name = "Where", .min_inputs = 3, .max_inputs = 3};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x). Floats are truncated to integers, saturating at the range of int32 (or of the wider target), and then
/// wrap as integers do; NaN gives 0. Anything but zero is true. Quantisation is ignored.
struct Cast {
  static constexpr OpTraits traits{.name = "Cast", .numbers = Numbers::stored};
  DataType to = DataType::f32;

  void fields(FieldVisitor& visit) { visit("to", to); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
