#include "src/formats/onnx/attributes/values.hpp"

#include <algorithm>

#include <inlay/ops/control.hpp>

namespace inlay::detail::onnx {

Bindings bindings_of(const Terms& tensors) {
  Bindings values;
  values.reserve(tensors.size());
  for (const Term& tensor : tensors) values.push_back({tensor});
  return values;
}

Binding binding_of(Sequence sequence) {
  return {.sequence = std::make_shared<const Sequence>(std::move(sequence))};
}

Terms tensors_of(const Call& call, std::span<const Binding> values) {
  Terms tensors;
  tensors.reserve(values.size());
  for (const Binding& value : values) {
    tensors.push_back(content_of(call, value).term);
    require(static_cast<bool>(tensors.back()), "a subgraph gives something else where a tensor is needed");
  }
  return tensors;
}

Term asserted(const Term& condition, std::string_view message, const Term& value) {
  if (!condition.is_constant()) return emit(op::Assert{std::string(message)}, {condition, value});
  require(condition.known() != 0, message);
  return value;
}

Binding content_of(const Call& call, Binding value) {
  const Term is_present = std::exchange(value.is_present, {});
  if (!is_present) return value;
  constexpr std::string_view message = "the optional is empty";
  require(value.term || value.sequence, message);
  if (value.term) {
    value.term = asserted(is_present, message, value.term);
  } else if (is_present.known() != 1) {
    const Sequence sequence = with_packed(call, *value.sequence);
    const auto& [elements, table] = sequence.packed;
    return binding_of({.type = sequence.type,
                       .item = sequence.item,
                       .packed = {elements, asserted(is_present, message, table)}});
  }
  return value;
}

Binding mapped(Binding value, FunctionRef<Term(const Term&)> replacement) {
  const auto replace = [&](Term& tensor) {
    if (tensor) tensor = replacement(tensor);
  };
  replace(value.term);
  replace(value.is_present);
  if (!value.sequence) return value;
  const auto sequence = std::make_shared<Sequence>(*value.sequence);
  for (Term* tensor : {&sequence->cut.whole, &sequence->cut.starts, &sequence->cut.sizes,
                       &sequence->packed.elements, &sequence->packed.table})
    replace(*tensor);
  if (std::optional<Terms>& items = sequence->items) std::ranges::for_each(*items, replace);
  value.sequence = sequence;
  return value;
}

ValueType ValueType::of(const Binding& value) {
  const bool is_optional = static_cast<bool>(value.is_present);
  if (value.sequence) return {Kind::sequence, is_optional, value.sequence->type, value.sequence->item};
  if (value.term)
    return {Kind::tensor, is_optional, value.term.type(),
            common_shape(value.term.shape(), value.term.shape())};
  require(is_optional, "a value that enters or leaves a subgraph is absent");
  return {Kind::nothing, true};
}

ValueType ValueType::either(const ValueType& other) const {
  require(kind == other.kind || kind == Kind::nothing || other.kind == Kind::nothing,
          "a value is a tensor in one place and a sequence in another");
  ValueType result = kind == Kind::nothing || (!shape && other.shape) ? other : *this;
  result.is_optional = is_optional || other.is_optional;
  if (!shape || !other.shape) return result;
  require(type == other.type, "a value is ", type, " in one place and ", other.type, " in another");
  result.shape = common_shape(*shape, *other.shape);
  return result;
}

void ValueType::spread(const Call& call, GraphBuilder& builder, const Binding& value, Terms& tensors) const {
  if (is_optional)
    tensors.push_back(value.is_present ? value.is_present
                                       : Term(builder, builder.scalar(DataType::boolean, 1)));
  if (kind == Kind::sequence) {
    const bool has_items = value.sequence && value.sequence->item;
    const Sequence sequence = has_items ? with_packed(call, *value.sequence) : empty_sequence(builder, type);
    tensors.push_back(sequence.packed.elements);
    tensors.push_back(sequence.packed.table);
  } else if (value.term) {
    tensors.push_back(value.term);
  } else if (shape) {
    Integers sizes;
    for (const std::int64_t size : *shape) sizes.push_back(std::max<std::int64_t>(size, 0));
    const Term zero(builder, builder.scalar(type, 0));
    tensors.push_back(expand(zero, {zero.list(sizes)}));
  }
}

Binding ValueType::collect(FunctionRef<Term(DataType, const Shape&)> next) const {
  const Term is_present = is_optional ? next(DataType::boolean, Shape()) : Term();
  Binding value;
  if (kind == Kind::sequence) {
    value = binding_of({.type = type,
                        .item = shape,
                        .packed = {next(type, Shape{unknown_dim}),
                                   next(DataType::i64, Shape{unknown_dim, Sequence::table_width})}});
  } else if (shape) {
    value.term = next(type, *shape);
  }
  value.is_present = is_present;
  return value;
}

}  // namespace inlay::detail::onnx
