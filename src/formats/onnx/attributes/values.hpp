#pragma once

#include "src/formats/onnx/attributes/sequence.hpp"

// Tensors, sequences and optionals, as the plain tensors that enter and leave a subgraph.

namespace inlay::detail::onnx {

Bindings bindings_of(const Terms& tensors);
Binding binding_of(Sequence sequence);
/// Refuses what is not a tensor.
Terms tensors_of(const Call& call, std::span<const Binding> values);

/// `value`, in a run in which the condition holds. Any other fails with `message`.
Term asserted(const Term& condition, std::string_view message, const Term& value);
/// What an optional holds, which a run checks to be there. Any other value stays as it is.
Binding content_of(const Call& call, Binding value);
/// The same value, with each of its tensors replaced.
Binding mapped(Binding value, FunctionRef<Term(const Term&)> replacement);

/// What holds of a value in either branch, or on every trip.
struct ValueType {
  enum class Kind : std::uint8_t { nothing, tensor, sequence };

  static ValueType of(const Binding& value);
  ValueType either(const ValueType& other) const;
  friend bool operator==(const ValueType&, const ValueType&) = default;

  /// Appends the tensors that stand for a value of this type. Zeros fill the place of an absent one.
  void spread(const Call& call, GraphBuilder& builder, const Binding& value, Terms& tensors) const;
  /// The inverse. `next` gives each of the tensors, and is told what it must be.
  Binding collect(FunctionRef<Term(DataType, const Shape&)> next) const;

  Kind kind = Kind::nothing;
  bool is_optional = false;
  DataType type = DataType::f32;
  /// The tensor's, or each item's. Nothing if there is neither.
  std::optional<Shape> shape;
};

}  // namespace inlay::detail::onnx
