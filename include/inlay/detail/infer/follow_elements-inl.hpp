#pragma once

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>

// Exporters compute shapes with ordinary operators. Following what is known of the elements of small integer
// tensors through those operators resolves most such shapes before any input is seen.

namespace inlay::detail {

using Elements = std::vector<SymbolicElement>;

constexpr bool is_name(const SymbolicElement& element) {
  return !element.known && element.value != unknown_dim;
}

/// Runs an operator that only moves elements on their positions, and looks up what lands where.
inline Result<Elements> moved_elements(const Op& op, std::span<const TensorInfo* const> inputs,
                                       const Shape& shape) {
  Elements table;
  std::vector<TensorInfo> positions(op.is<op::Concat>() ? inputs.size() : 1);
  std::vector<const TensorInfo*> shown(inputs.begin(), inputs.end());
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (input >= positions.size()) {
      if (inputs[input] != nullptr && !inputs[input]->is_constant() && op.kind() != OpKind::reshape)
        return Elements();
      continue;
    }
    const auto elements = elements_of(*inputs[input]);
    if (!elements) return Elements();
    INLAY_ASSIGN(AnyTensor numbers, AnyTensor::create(DataType::i64, inputs[input]->shape));
    for (std::size_t i = 0; i < elements->size(); ++i) {
      numbers.as<std::int64_t>()[i] = std::ssize(table);
      table.push_back((*elements)[i]);
    }
    positions[input] = {.type = DataType::i64, .shape = numbers.shape(), .data = numbers.storage()};
    shown[input] = &positions[input];
  }
  TensorInfo landed{.type = DataType::i64, .shape = shape};
  // A bad index is for the run to report: the node may lie in a branch that is never taken.
  if (!evaluate_constants(op, shown, {&landed, 1})) return Elements();
  Elements result(static_cast<std::size_t>(shape.count()));
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = table[landed.as<std::int64_t>()[i]];
  return result;
}

/// `number` as it reads back from a tensor of `type`.
inline SymbolicElement wrapped_element(DataType type, std::int64_t number) {
  if (type == DataType::boolean) return {true, number != 0 ? 1 : 0};
  return {true, type == DataType::i32 ? static_cast<std::int32_t>(number) : number};
}

inline SymbolicElement combined_element(BinaryFunction function, DataType type, SymbolicElement a,
                                        SymbolicElement b) {
  using enum BinaryFunction;
  const auto is = [](const SymbolicElement& element, std::int64_t number) {
    return element.known && element.value == number;
  };
  const bool divides = function >= div && function <= trunc_mod;
  if (a.known && b.known) {
    if (divides && b.value == 0) return {};
    return wrapped_element(type, Arithmetic{function, type}(a.value, b.value));
  }
  if (gives_boolean(function)) {
    // Any dimension compares with a negative number, or with itself, as zero does.
    const bool certain = (is_name(a) && b.known && b.value < 0) || (is_name(b) && a.known && a.value < 0) ||
                         (is_name(a) && is_name(b) && a.value == b.value);
    if (!certain) return {};
    return {true, Arithmetic{function, type}(a.known ? a.value : 0, b.known ? b.value : 0)};
  }
  if ((function == add || function == sub) && is(b, 0)) return a;
  if ((function == mul || function == div || function == floor_div) && is(b, 1)) return a;
  if ((function == add && is(a, 0)) || (function == mul && is(a, 1))) return b;
  return {};
}

inline SymbolicElement chosen_element(SymbolicElement condition, SymbolicElement a, SymbolicElement b) {
  if (condition.known) return condition.value != 0 ? a : b;
  return a.known == b.known && a.value == b.value ? a : SymbolicElement();
}

inline Elements elementwise_elements(const Op& op, OpInputs inputs, const TensorInfo& output) {
  const auto* binary = op.as<op::Binary>();
  if (binary != nullptr && (!binary->activation.is_identity() || inputs[0].type != inputs[1].type)) return {};
  Elements operands[3];
  Shape strides[3];
  for (int input = 0; input < inputs.size(); ++input) {
    auto elements = elements_of(inputs[input]);
    if (!elements || is_float(inputs[input].real_type()) || inputs[input].type == DataType::u64) return {};
    operands[input] = std::move(*elements);
    strides[input] = broadcast_strides(inputs[input].shape, output.shape);
  }
  Elements result;
  for (RunWalk walk(output.shape, {strides[0], strides[1], strides[2]}, 1); !walk.done(); walk.advance()) {
    const auto at = [&](int input) { return operands[input][walk.first[input]]; };
    if (binary != nullptr) {
      result.push_back(combined_element(binary->function, output.type, at(0), at(1)));
    } else if (op.is<op::Where>()) {
      result.push_back(chosen_element(at(0), at(1), at(2)));
    } else if (at(0).known) {
      result.push_back(wrapped_element(output.type, at(0).value));
    } else {
      result.push_back(output.type == DataType::boolean ? SymbolicElement() : at(0));
    }
  }
  return result;
}

/// Records what the inputs tell about the elements of a node's first output.
inline Status follow_elements(const Op& op, std::span<const TensorInfo* const> inputs, TensorInfo& output) {
  const DataType type = output.real_type();
  if (type != DataType::i64 && type != DataType::i32 && type != DataType::boolean) return {};
  if (!output.shape.is_static() || output.shape.count() > max_followed_elements) return {};
  bool all_constant = true;
  bool any_known = false;
  for (const TensorInfo* input : inputs) {
    if (input == nullptr) continue;
    all_constant = all_constant && input->is_constant();
    any_known = any_known || input->is_constant() || input->elements;
  }
  // A node of constants is simply evaluated.
  if (all_constant || !any_known) return {};

  Elements elements;
  if (op.traits().numbers == Numbers::moved && !op.is<op::Pad>()) {
    INLAY_ASSIGN(elements, moved_elements(op, inputs, output.shape));
  } else if (op.is<op::Binary>() || op.is<op::Where>() || op.is<op::Cast>()) {
    elements = elementwise_elements(op, inputs, output);
  }
  if (std::none_of(elements.begin(), elements.end(),
                   [](const SymbolicElement& e) { return e.known || is_name(e); }))
    return {};
  return set_elements(output, std::move(elements));
}

}  // namespace inlay::detail
