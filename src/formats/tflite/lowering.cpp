#include "src/formats/tflite/lowering.hpp"

#include <algorithm>

#include <inlay/ops/elementwise.hpp>

#include "src/formats/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

/// Whether every number that `form` can store passes through a clamp unchanged.
bool lies_within(const StoredAs& form, const Activation& clamp) {
  if (clamp.function != UnaryFunction::clamp || !form.quantization || size_of(form.type) != 1) return false;
  const float lowest =
      (form.type == DataType::i8 ? -128.0F : 0.0F) - static_cast<float>(form.quantization->zero_points[0]);
  const float scale = form.quantization->scales[0];
  return form.quantization->per_tensor() && (lowest + 0.5F) * scale > clamp.alpha &&
         (lowest + 254.5F) * scale < clamp.beta;
}

}  // namespace

Lowering::Lowering(Scope& scope, const FileOperator& op, std::vector<Binding> inputs,
                   std::vector<TensorInfo> declared)
    : scope_(scope), op_(op), inputs_(std::move(inputs)), declared_(std::move(declared)) {}

Activation Lowering::activation(schema::FusedActivation code) const {
  switch (code) {
    case schema::FusedActivation::none: return {};
    case schema::FusedActivation::relu: return Activation::relu();
    case schema::FusedActivation::relu_n1_to_1: return Activation::clamp(-1, 1);
    case schema::FusedActivation::relu6: return Activation::clamp(0, 6);
    case schema::FusedActivation::tanh: return {UnaryFunction::tanh};
  }
  unsupported("fused activation ", static_cast<int>(code));
}

Term Lowering::list(int index) const {
  require(is_integer(input(index).type()), "input ", index, " must hold integers");
  return as_list(cast(plain(input(index)), DataType::i64));
}

Integers Lowering::constant_list(int index, const char* what) const {
  const Term x = input(index);
  if (!is_integer(x.type())) malformed("its ", what, " must be given as integers");
  if (!x.is_constant()) unsupported("its ", what, " must be constant");
  return x.info().integers();
}

int Lowering::constant_axis(int index, const Term& x) const {
  const Integers axes = constant_list(index, "axis");
  if (axes.size() != 1) malformed("it takes one axis, not ", axes.size());
  return checked_axis(axes[0], x.rank());
}

Term Lowering::float_model_weights(int index) const {
  const Term weights = input(index);
  if (!weights) return weights;
  const StoredAs stored = weights.form();
  if (stored.type != DataType::u8 || !stored.quantization) return weights;
  const auto& zero_points = stored.quantization->zero_points;
  const bool symmetric = std::all_of(zero_points.begin(), zero_points.end(), [](auto z) { return z == 0; });
  return symmetric ? reinterpret(weights, {DataType::i8, stored.quantization}) : weights;
}

Term Lowering::floats(const Term& x) const {
  if (!x || x.type() == DataType::f32) return x;
  if (!x.is_constant() || !is_float(x.info().real_type())) return in_form(x, {DataType::f32});
  return {x.builder(), x.builder().constant(scope_.import().tensors().expand_to_float(x.info()))};
}

std::int64_t Lowering::channels(int index) const {
  const std::int64_t inferred = input(index).size(-1);
  const auto& declared = scope_.subgraph().tensors[op_.inputs[index]].shape;
  return is_number(inferred) || declared.empty() ? inferred : declared.back();
}

Term Lowering::saturated(const Term& x, int index) const {
  const int bits = scope_.subgraph().tensors[op_.outputs[index]].packed_bits();
  if (bits == 0) return x;
  const int lowest = form(index).type == DataType::i8 ? -(1 << (bits - 1)) : 0;
  return reinterpret(minimum(maximum(plain(x), lowest), lowest + (1 << bits) - 1), x.form());
}

void Lowering::give(const std::vector<Binding>& outputs) {
  if (outputs.size() != declared_.size())
    malformed("it has ", declared_.size(), " outputs instead of ", outputs.size());
  outputs_ = outputs;
  for (int index = 0; index < output_count(); ++index) {
    for (Term* part : {&outputs_[index].value, &outputs_[index].imaginary}) {
      if (*part) *part = saturated(in_form(*part, form(index)), index);
    }
  }
}

void Lowering::give(const Op& op, const std::vector<Term>& inputs) {
  const bool quantized =
      std::any_of(inputs.begin(), inputs.end(), [](const Term& x) { return x && x.is_quantized(); });
  give(emit(op, inputs, quantized ? form() : StoredAs()));
}

void Lowering::give_applied(const Term& value, const Activation& activation) {
  if (activation.is_identity() || lies_within(form(), activation)) return give(value);
  give(op::Unary{activation}, {value});
}

void Lowering::update_input(int index, const Term& value) const {
  if (input(index)) scope_.update_variable_tensor(op_.inputs[index], value);
}

int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) malformed("axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int known_length(const Term& list, int most, const char* what) {
  const std::int64_t length = list.size(0);
  if (!is_number(length)) unsupported("the length of its ", what, " must be fixed");
  if (length > most) malformed("its ", what, " must have at most ", most, " entries, not ", length);
  return static_cast<int>(length);
}

}  // namespace inlay::detail::tflite
