#include "src/formats/onnx/call.hpp"

#include <algorithm>

#include "src/formats/onnx/attributes/values.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

const AttributeProto* named(const std::vector<AttributeProto>& attributes, std::string_view name) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

}  // namespace

bool Call::has_input(int index) const {
  return index < input_count() && (inputs_[index].term || inputs_[index].sequence ||
                                   inputs_[index].unread != nullptr || inputs_[index].is_present);
}

const Binding& Call::binding(int index) const {
  require(has_input(index), "input ", index, " is missing");
  return inputs_[index].unread != nullptr ? scope_.find(node_.inputs[index]) : inputs_[index];
}

Term Call::input(int index) const {
  if (binding(index).sequence) unsupported("a sequence as input ", index);
  return content_of(*this, binding(index)).term;
}

Term Call::optional(int index) const { return has_input(index) ? input(index) : Term(); }

Term Call::nonempty(int index) const {
  const Term given = optional(index);
  return given && given.elements() != 0 ? given : Term();
}

Terms Call::inputs(int first) const {
  Terms terms;
  for (int index = first; index < input_count(); ++index) terms.push_back(input(index));
  return terms;
}

Term Call::list(std::string_view attribute, int index) const {
  const Integers values = integers(attribute);
  if (!values.empty()) return input(0).list(values);
  const Term given = nonempty(index);
  return given ? as_list(given) : given;
}

const AttributeProto* Call::find(std::string_view attribute) const {
  const AttributeProto* found = named(node_.attributes, attribute);
  if (found == nullptr || found->reference.empty()) return found;
  const Frame& frame = scope_.frame();
  if (frame.caller == nullptr) malformed("attribute '", attribute, "' is a reference, outside any function");
  const AttributeProto* given = frame.caller->find(found->reference);
  return given != nullptr ? given : named(frame.function->defaults, found->reference);
}

const AttributeProto* Call::typed(std::string_view attribute, AttributeType type, bool required) const {
  const AttributeProto* found = find(attribute);
  if (found == nullptr && required) malformed("attribute '", attribute, "' is missing");
  require(found == nullptr || found->type == type, "attribute '", attribute, "' is of the wrong type");
  return found;
}

std::int64_t Call::integer(std::string_view attribute, std::optional<std::int64_t> otherwise) const {
  const AttributeProto* found = typed(attribute, AttributeType::integer, !otherwise);
  return found != nullptr ? found->integer : otherwise.value_or(0);
}

std::int64_t Call::positive(std::string_view attribute, std::optional<std::int64_t> otherwise) const {
  const std::int64_t value = integer(attribute, otherwise);
  require(value > 0 && value <= std::numeric_limits<std::int32_t>::max(), "attribute '", attribute,
          "' cannot be ", value);
  return value;
}

bool Call::flag(std::string_view attribute, bool otherwise) const {
  return integer(attribute, otherwise ? 1 : 0) != 0;
}

float Call::real(std::string_view attribute, std::optional<float> otherwise) const {
  const AttributeProto* found = typed(attribute, AttributeType::real, !otherwise);
  return found != nullptr ? found->real : otherwise.value_or(0);
}

std::string_view Call::text(std::string_view attribute, std::optional<std::string_view> otherwise) const {
  const AttributeProto* found = typed(attribute, AttributeType::text, !otherwise);
  return found != nullptr ? found->text : otherwise.value_or("");
}

int Call::choice(std::string_view attribute, std::initializer_list<std::string_view> names) const {
  const std::string_view given = text(attribute, "");
  if (given.empty()) return 0;
  const auto* found = std::find(names.begin(), names.end(), given);
  if (found == names.end()) unsupported(attribute, " '", given, "'");
  return static_cast<int>(found - names.begin());
}

Integers Call::integers(std::string_view attribute) const {
  const AttributeProto* found = typed(attribute, AttributeType::integers, false);
  return found != nullptr ? found->integers : Integers();
}

std::vector<float> Call::reals(std::string_view attribute) const {
  const AttributeProto* found = typed(attribute, AttributeType::reals, false);
  return found != nullptr ? found->reals : std::vector<float>();
}

Names Call::texts(std::string_view attribute) const {
  const AttributeProto* found = typed(attribute, AttributeType::texts, false);
  return found != nullptr ? found->texts : Names();
}

Term Call::tensor(std::string_view attribute) const {
  const auto& stored = typed(attribute, AttributeType::tensor, true)->tensor;
  require(stored != nullptr, "attribute '", attribute, "' holds no tensor");
  return constant(scope_.session().tensors.load(*stored));
}

const GraphProto& Call::graph(std::string_view attribute) const {
  const AttributeProto* found = typed(attribute, AttributeType::graph, true);
  if (found != named(node_.attributes, attribute)) unsupported("a graph that is passed to a function");
  require(found->graph != nullptr, "attribute '", attribute, "' holds no graph");
  return *found->graph;
}

void Call::forbid_flag(std::string_view attribute) const {
  if (flag(attribute)) unsupported(attribute, " = ", integer(attribute));
}

void Call::forbid_input(int index, const char* role) const {
  if (optional(index)) unsupported("the input '", role, "'");
}

Term Call::constant(const AnyView& elements) const {
  return {scope_.builder(), scope_.builder().constant(elements)};
}

Term Call::constant(TensorInfo tensor) const {
  return {scope_.builder(), scope_.builder().constant(std::move(tensor))};
}

}  // namespace inlay::detail::onnx
