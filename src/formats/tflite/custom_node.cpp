#include "src/formats/tflite/custom_node.hpp"

#include "src/formats/tflite/file/builtins.hpp"
#include "src/formats/tflite/file/custom_options.hpp"
#include "src/formats/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

void lower_registered(Lowering& node) {
  Import& import = node.scope().import();
  Attributes attributes = attributes_of(node.op().custom_options);
  // Operators may share one buffer of options, and each node keeps a copy.
  import.spend(attributes.options.size() / 256);
  for (const Attribute& entry : attributes.entries)
    import.spend((entry.reals.size() + entry.texts.size()) / 32);

  std::vector<ValueId> inputs;
  for (const Binding& input : node.inputs()) inputs.push_back(input.value.id());
  std::vector<StoredAs> forms;
  forms.reserve(node.output_count());
  for (int index = 0; index < node.output_count(); ++index) forms.push_back(node.form(index));

  GraphBuilder& builder = node.scope().builder();
  const op::Custom custom(find_registered(import.operators(), node.op()), std::move(attributes));
  const std::vector<ValueId> values = builder.add_many(custom, inputs, node.output_count(), forms);
  unwrap(builder.take_error());
  std::vector<Binding> outputs;
  for (const ValueId value : values) {
    const DataType declared = forms[outputs.size()].type;
    require(builder[value].type == declared, "the shape rule gives output ", outputs.size(), " as ",
            builder[value].type, ", and the model declares ", declared);
    outputs.push_back({Term(builder, value)});
  }
  node.give(outputs);
}

}  // namespace

std::shared_ptr<const CustomOperator> find_registered(const CustomOperators& operators,
                                                      const FileOperator& op) {
  if (op.code != custom_code) return nullptr;
  std::shared_ptr<const CustomOperator> found;
  for (const auto& entry : operators) {
    if (entry->name == op.name && (!found || !found->domain.empty() || entry->domain.empty())) found = entry;
  }
  return found;
}

const OperatorRule& registered_rule() {
  static constexpr OperatorRule rule{"registered", lower_registered};
  return rule;
}

}  // namespace inlay::detail::tflite
