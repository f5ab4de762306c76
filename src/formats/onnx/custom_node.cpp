#include "src/formats/onnx/custom_node.hpp"

#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

Attribute convert(const Call& call, std::string_view name, const AttributeProto& given) {
  Attribute attribute{std::string(name)};
  switch (given.type) {
    case AttributeType::integer: attribute.integers = {given.integer}; break;
    case AttributeType::integers: attribute.integers = given.integers; break;
    case AttributeType::real: attribute.reals = {given.real}; break;
    case AttributeType::reals: attribute.reals.assign(given.reals.begin(), given.reals.end()); break;
    case AttributeType::text: attribute.texts.emplace_back(given.text); break;
    case AttributeType::texts: attribute.texts.assign(given.texts.begin(), given.texts.end()); break;
    case AttributeType::tensor: {
      const TensorInfo tensor = call.tensor(name).info();
      // Each use holds its own wide copy of the elements.
      call.scope().session().spend(tensor.shape.count() / 32);
      if (!is_float(tensor.type)) {
        attribute.integers = tensor.integers();
        break;
      }
      for (std::int64_t i = 0; i < tensor.shape.count(); ++i) attribute.reals.push_back(tensor.real(i));
      break;
    }
    default: unsupported("the attribute '", name, "', which is no number, text or tensor");
  }
  for (const std::int64_t integer : attribute.integers)
    attribute.reals.push_back(static_cast<double>(integer));
  return attribute;
}

}  // namespace

std::vector<Binding> lower_custom(const Call& call, const std::shared_ptr<const CustomOperator>& definition) {
  Attributes attributes;
  for (const AttributeProto& listed : call.node().attributes) {
    if (const AttributeProto* given = call.find(listed.name))
      attributes.entries.push_back(convert(call, listed.name, *given));
  }
  std::vector<ValueId> inputs;
  inputs.reserve(call.input_count());
  for (int index = 0; index < call.input_count(); ++index) inputs.push_back(call.optional(index).id());

  GraphBuilder& builder = call.scope().builder();
  builder.name_nodes(call.name());
  const std::vector<ValueId> values =
      builder.add_many(op::Custom(definition, std::move(attributes)), inputs, call.output_count());
  unwrap(builder.take_error());
  std::vector<Binding> outputs;
  outputs.reserve(values.size());
  for (const ValueId value : values) outputs.push_back({Term(builder, value)});
  return outputs;
}

}  // namespace inlay::detail::onnx
