#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/infer/evaluate_integers-inl.hpp>
#include <inlay/detail/infer/follow_elements-inl.hpp>
#include <inlay/detail/infer/follow_quantization-inl.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/float_mode.hpp>
#include <inlay/detail/tensor/limits.hpp>

namespace inlay::detail {

/// Whether a `real` operator sees the tensor as f32 though it is stored otherwise.
inline bool is_narrow(const TensorInfo* tensor) {
  return tensor != nullptr && (tensor->is_quantized() || is_half(tensor->type));
}

/// A node's inputs as its operator sees them.
class ShownInputs {
 public:
  /// Of the narrow constants that a `real` operator reads, it sees the elements of those in the mask
  /// `needed`.
  Status show(const Op& op, std::span<const TensorInfo* const> inputs, std::uint32_t needed) {
    list = inputs;
    if (op.traits().numbers != Numbers::real || std::none_of(inputs.begin(), inputs.end(), is_narrow))
      return {};
    widened_.resize(inputs.size());
    pointers_.assign(inputs.begin(), inputs.end());
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (!is_narrow(inputs[index])) continue;
      widened_[index] = {DataType::f32, inputs[index]->shape};
      if (inputs[index]->is_constant() && (needed >> std::min<std::size_t>(index, 31) & 1U) != 0) {
        INLAY_ASSIGN(const AnyTensor numbers, to_float(*inputs[index]));
        widened_[index].data = numbers.storage();
      }
      pointers_[index] = &widened_[index];
    }
    list = pointers_;
    return {};
  }

  std::span<const TensorInfo* const> list;

 private:
  std::vector<TensorInfo> widened_;
  std::vector<const TensorInfo*> pointers_;
};

inline Status check_size(const TensorInfo& tensor) {
  if (tensor.shape.too_long())
    return fail(ErrorCode::unsupported, "a tensor has at most ", max_rank, " axes");
  if (!is_too_large(tensor.type, tensor.shape)) return {};
  return fail(ErrorCode::limit_exceeded, "a tensor of the shape ", tensor.shape, " is too large");
}

inline Status check_counts(const OpTraits& traits, OpInputs inputs, std::size_t outputs) {
  if (inputs.size() > traits.max_inputs)
    return invalid(traits.name, " takes at most ", traits.max_inputs, " inputs, not ", inputs.size());
  for (int input = 0; input < traits.min_inputs; ++input) {
    if (!inputs.has(input))
      return invalid(traits.name, " needs ", traits.min_inputs, " inputs, but input ", input, " is missing");
  }
  if ((outputs == 0 && traits.kind != OpKind::control) ||
      outputs > static_cast<std::size_t>(traits.max_outputs))
    return invalid(traits.name, " cannot give ", outputs, " outputs");
  return {};
}

/// The type of a `real` operator's float results: 16 bits wide if its first float input is.
inline DataType narrowed_type(std::span<const TensorInfo* const> inputs) {
  for (const TensorInfo* input : inputs) {
    if (input != nullptr && is_float(input->real_type()))
      return is_half(input->type) ? input->type : DataType::f32;
  }
  return DataType::f32;
}

/// Gives an output that came in quantised its declared type back.
inline Status restore_declared(const OpTraits& traits, DataType declared, TensorInfo& output) {
  const bool rounds = traits.numbers == Numbers::real || traits.kind == OpKind::product;
  if (rounds ? !is_float(output.type) : output.type != declared)
    return invalid("an output of ", output.type, " cannot be stored as quantised ", declared);
  output.type = declared;
  return check_quantization(*output.quantization, declared, output.shape);
}

INLAY_INLINE Status check_quantization(const Quantization& quantization, DataType type, const Shape& shape) {
  if (!is_integer(type)) return invalid("a quantised tensor must be of an integer type, not ", type);
  const std::int64_t count = std::ssize(quantization.scales);
  if (count == 0 || std::ssize(quantization.zero_points) != count)
    return invalid("a quantisation has ", count, " scales and ", quantization.zero_points.size(),
                   " zero points");
  if (quantization.axis < 0 || quantization.block < 0)
    return invalid("the axis and block size of a quantisation cannot be negative");
  if (!quantization.per_tensor() && shape.has_rank()) {
    INLAY_TRY(check_axis(quantization.axis, shape.rank()));
    std::int64_t needed = 1;
    for (const std::int64_t dim : scales_shape(quantization, shape)) needed = multiply_dims(needed, dim);
    if (quantization.block > 0 ? needed != count : !may_equal(needed, count))
      return invalid(count, " scales do not fit axis ", quantization.axis, " of ", shape);
  }
  // Every pass checks every channel again, so the usual cases are quick.
  constexpr std::uint32_t exponent = 0x7f800000;
  std::uint32_t highest_exponent = 0;
  for (const float scale : quantization.scales)
    highest_exponent = std::max(highest_exponent, std::bit_cast<std::uint32_t>(scale) & exponent);
  if (highest_exponent == exponent) {
    return invalid(
        "a quantisation has the scale ",
        *std::ranges::find_if(quantization.scales, [](float scale) { return !std::isfinite(scale); }));
  }
  const std::int32_t* const zeros = quantization.zero_points.data();
  const bool are_equal = std::equal(zeros + 1, zeros + count, zeros);
  const auto [lowest, highest] = std::minmax_element(zeros, zeros + (are_equal ? 1 : count));
  for (const std::int64_t zero_point : {*lowest, *highest}) {
    const bool fits = visit_type(type, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) return std::in_range<T>(zero_point);
      return false;
    });
    if (!fits) return invalid("the zero point ", zero_point, " is outside the range of ", type);
  }
  return {};
}

INLAY_INLINE Status infer_outputs(const Op& op, std::span<const TensorInfo* const> inputs,
                                  std::span<TensorInfo> outputs) {
  const OpTraits& traits = op.traits();
  INLAY_TRY(check_counts(traits, inputs, outputs.size()));
  // Only control flow has more outputs than this, and its rule sets their quantisation itself.
  std::array<DataType, 8> declared{};
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (index < declared.size()) declared[index] = outputs[index].type;
    outputs[index].data = nullptr;
    outputs[index].elements = nullptr;
  }
  ShownInputs shown;
  INLAY_TRY(shown.show(op, inputs, traits.shape_inputs));
  INLAY_TRY(op.infer(shown.list, outputs));

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    TensorInfo& output = outputs[index];
    if (output.is_quantized()) {
      if (traits.kind != OpKind::control && index < declared.size())
        INLAY_TRY(restore_declared(traits, declared[index], output));
    } else if (traits.numbers == Numbers::real && output.type == DataType::f32) {
      output.type = narrowed_type(inputs);
    }
    INLAY_TRY(check_size(output));
  }
  if (traits.kind == OpKind::control) return {};
  if (traits.numbers == Numbers::moved && !outputs[0].is_quantized())
    INLAY_TRY(follow_quantization(op, inputs, outputs[0]));
  return follow_elements(op, inputs, outputs[0]);
}

/// Runs a `real` operator in f32, and rounds its results to their declared forms.
inline Status evaluate_real(const Op& op, std::span<const TensorInfo* const> inputs,
                            const OpOutputs& outputs) {
  ShownInputs shown;
  INLAY_TRY(shown.show(op, inputs, ~0U));
  const auto quantization = [&](int index) {
    return index < std::ssize(outputs.quantizations) ? outputs.quantizations[index] : nullptr;
  };
  std::vector<AnyMutableView> targets(outputs.tensors.begin(), outputs.tensors.end());
  std::vector<AnyMutableView> written = targets;
  std::vector<AnyTensor> wide(targets.size());
  const auto redirect = [&](int index) -> Result<void*> {
    if (quantization(index) == nullptr && !is_half(targets[index].type)) return targets[index].data;
    INLAY_ASSIGN(wide[index], AnyTensor::create(DataType::f32, targets[index].shape));
    written[index] = wide[index];
    return wide[index].data();
  };
  const auto allocate = [&](int index, const Shape& shape) -> Result<void*> {
    targets[index].shape = shape;
    INLAY_ASSIGN(targets[index].data, outputs.allocate(index, shape));
    return redirect(index);
  };
  for (int index = 0; index < outputs.size() && op.kind() != OpKind::dynamic; ++index)
    INLAY_TRY(redirect(index));
  const std::vector<const Quantization*> none(targets.size());
  INLAY_TRY(op.run(shown.list, {written, none, allocate}));
  for (int index = 0; index < outputs.size(); ++index) {
    if (wide[index].data() != nullptr) store_numbers(wide[index], targets[index], quantization(index));
  }
  return {};
}

INLAY_INLINE Status evaluate(const Op& op, std::span<const TensorInfo* const> inputs,
                             const OpOutputs& outputs) {
  if (op.kind() != OpKind::dynamic && std::all_of(outputs.tensors.begin(), outputs.tensors.end(),
                                                  [](const AnyMutableView& y) { return y.bytes() == 0; }))
    return {};
  if (op.kind() == OpKind::reshape) {
    std::memmove(outputs[0].data, inputs[0]->data.get(), outputs[0].bytes());
    return {};
  }
  if (op.kind() == OpKind::strided) {
    const Layout layout = op.view(inputs, Layout::dense(inputs[0]->shape), outputs[0].shape);
    copy_strided(inputs[0]->data.get(), layout, size_of(outputs[0].type), outputs[0].data);
    return {};
  }
  const PlainFloatMode mode;
  if (op.traits().numbers != Numbers::real) return op.run(inputs, outputs);
  INLAY_ASSIGN(const bool done, evaluate_integers(op, inputs, outputs));
  return done ? Status() : evaluate_real(op, inputs, outputs);
}

INLAY_INLINE Status evaluate_constants(const Op& op, std::span<const TensorInfo* const> inputs,
                                       std::span<TensorInfo> outputs) {
  if (op.kind() == OpKind::reshape) {
    outputs[0].data = inputs[0]->data;
    return {};
  }
  std::vector<AnyTensor> tensors(outputs.size());
  std::vector<AnyMutableView> views(outputs.size());
  std::vector<const Quantization*> quantizations(outputs.size());
  const auto allocate = [&](int index, const Shape& shape) -> Result<void*> {
    INLAY_ASSIGN(tensors[index], AnyTensor::create(outputs[index].type, shape));
    return tensors[index].data();
  };
  for (int index = 0; index < std::ssize(outputs); ++index) {
    if (op.kind() != OpKind::dynamic) INLAY_TRY(allocate(index, outputs[index].shape));
    views[index] = {outputs[index].type, outputs[index].shape, tensors[index].data()};
    quantizations[index] = outputs[index].quantization.get();
  }
  INLAY_TRY(evaluate(op, inputs, {views, quantizations, allocate}));
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].shape = tensors[index].shape();
    outputs[index].data = tensors[index].storage();
    outputs[index].elements = nullptr;
  }
  return {};
}

INLAY_INLINE Result<AnyTensor> to_float(const TensorInfo& constant) {
  return numbers_of(constant, DataType::f32);
}

INLAY_INLINE Status blame(const Status& failure, const Node& node,
                          std::span<const TensorInfo* const> inputs) {
  if (failure.ok() || !failure.error().node.empty() || !failure.error().op.empty()) return failure;
  Error error = failure.error();
  error.node = node.name;
  error.op = node.op.label();
  for (const TensorInfo* input : inputs) {
    if (input != nullptr)
      error.shapes += text(error.shapes.empty() ? "" : ", ", input->type, " ", input->shape);
  }
  return error;
}

}  // namespace inlay::detail
