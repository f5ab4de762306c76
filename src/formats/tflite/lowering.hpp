#pragma once

#include <string>
#include <vector>

#include "src/formats/tflite/file/file_model.hpp"
#include "src/formats/tflite/file/stored_form.hpp"
#include "src/formats/tflite/operators.hpp"

namespace inlay::detail::tflite {

class Scope;

/// Numbers and lists, to be joined into one list.
using Sizes = std::vector<Operand>;

/// What a tensor of the file has become.
struct Binding {
  Term value;
  /// Present for a complex tensor, whose real part is `value`.
  Term imaginary;
  /// For a resource, in place of a value: the variable that it names.
  std::string variable;
};

/// One operator as its rule sees it: inputs that are already lowered, and outputs to give.
class Lowering {
 public:
  Lowering(Scope& scope, const FileOperator& op, std::vector<Binding> inputs,
           std::vector<TensorInfo> declared);

  Scope& scope() const { return scope_; }
  const FileOperator& op() const { return op_; }
  /// An option.
  template <class Field>
  auto operator[](Field field) const {
    return op_.options[field];
  }
  /// An unknown function fails the node.
  Activation activation(schema::ActivationField field) const { return activation((*this)[field]); }
  Activation activation(schema::FusedActivation code) const;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const std::vector<Binding>& inputs() const { return inputs_; }
  /// Empty if the operator has no such input.
  Binding binding(int index) const { return index < input_count() ? inputs_[index] : Binding(); }
  Term input(int index) const { return binding(index).value; }
  /// As an int64 list, whatever its shape and integer type.
  Term list(int index) const;
  /// The elements of an integer input that must be constant.
  Integers constant_list(int index, const char* what) const;
  /// A constant axis of `x`, made non-negative.
  int constant_axis(int index, const Term& x) const;
  /// Optional weights that meet float activations. Early converters declared these uint8, but stored int8.
  Term float_model_weights(int index) const;
  /// As float32, and converted now if it is a constant.
  Term floats(const Term& x) const;
  /// The channels of an input, from its declared shape if they are not yet a number.
  std::int64_t channels(int index) const;

  int output_count() const { return static_cast<int>(declared_.size()); }
  /// The default shape that the file declares for an output.
  Shape declared_shape(int index = 0) const { return declared_[index].shape; }
  StoredAs form(int index = 0) const { return {declared_[index].type, declared_[index].quantization}; }
  /// Limits the numbers that `x` stores to those of an output of under 8 bits, which is held in bytes.
  Term saturated(const Term& x, int index = 0) const;
  /// Sets the outputs, converting each to its declared form.
  void give(const std::vector<Binding>& outputs);
  void give(const Term& value) { return give(std::vector<Binding>{{value}}); }
  /// The one output is that of a new node, which rounds straight to the declared form.
  void give(const Op& op, const std::vector<Term>& inputs);
  /// For a fused activation that the core operator has no attribute for.
  void give_applied(const Term& value, const Activation& activation);
  /// Keeps `value` for the next run, if the input is a variable tensor.
  void update_input(int index, const Term& value) const;

  const std::vector<Binding>& outputs() const { return outputs_; }

 private:
  Scope& scope_;
  const FileOperator& op_;
  std::vector<Binding> inputs_;
  std::vector<TensorInfo> declared_;
  std::vector<Binding> outputs_;
};

/// Makes an axis non-negative.
int checked_axis(std::int64_t axis, int rank);
/// The length of a list, which must be known and at most `most`.
int known_length(const Term& list, int most, const char* what);

}  // namespace inlay::detail::tflite
