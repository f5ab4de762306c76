#include "src/backends/plugin/graph.hpp"

#include <inlay/detail/partition/describe.hpp>

namespace inlay::detail {
namespace {

static_assert(INLAY_BOOL == static_cast<int>(DataType::boolean) && INLAY_BOOL + 1 == data_type_count,
              "InlayType must follow DataType");

class FieldLister final : public FieldVisitor {
 public:
  void operator()(const char* name, std::int64_t& field) override {
    fields.push_back({name, {field}, {static_cast<double>(field)}});
  }
  void operator()(const char* name, float& field) override { fields.push_back({name, {}, {field}}); }
  void operator()(const char* name, std::string& field) override {
    fields.push_back({name, {}, {}, {field}});
  }
  void operator()(const char* name, std::vector<std::int64_t>& field) override {
    fields.push_back({name, field, std::vector<double>(field.begin(), field.end())});
  }
  // No back end is offered a node with subgraphs.
  void operator()(const char* /*name*/, std::shared_ptr<const Graph>& /*field*/) override {}

  std::vector<Attribute> fields;
};

std::vector<Attribute> fields_of(const Op& operation) {
  if (const auto* custom = operation.as<op::Custom>()) return custom->attributes.entries;
  FieldLister lister;
  operation.visit(lister);
  return std::move(lister.fields);
}

}  // namespace

InlayTensor plugin_tensor(DataType type, const Shape& shape, const void* data) {
  return {.struct_size = sizeof(InlayTensor),
          .type = static_cast<std::int32_t>(type),
          .rank = shape.has_rank() ? shape.rank() : -1,
          .shape = shape.begin(),
          .data = const_cast<void*>(data)};
}

PluginGraph::PluginGraph(const Graph& graph) : tensors_(graph.values.size()) {
  for (std::size_t id = 0; id < tensors_.size(); ++id) {
    const Value& value = graph.values[id];
    InlayTensor& tensor = tensors_[id] = plugin_tensor(value.type, value.shape, value.data.get());
    tensor.id = static_cast<std::int32_t>(id);
    tensor_list_.push_back(&tensor);
    if (!value.quantization) continue;
    tensor.scale_count = value.quantization->scales.size();
    tensor.scales = value.quantization->scales.data();
    tensor.zero_points = value.quantization->zero_points.data();
    tensor.axis = value.quantization->axis;
    tensor.block = value.quantization->block;
  }
  for (const Port& port : graph.inputs) inputs_.push_back(&tensors_[port.value]);
  for (const Port& port : graph.outputs) outputs_.push_back(&tensors_[port.value]);
}

const InlayNode* PluginGraph::add(const Node& node) {
  NodeParts& parts = nodes_.emplace_back();
  const auto* custom = node.op.as<op::Custom>();
  parts.op = custom != nullptr ? text(custom->domain, "::", custom->name) : fused_label(node);
  for (const ValueId id : node.inputs) parts.inputs.push_back(id == no_value ? nullptr : &tensors_[id]);
  for (const ValueId id : node.outputs) parts.outputs.push_back(&tensors_[id]);
  parts.fields = fields_of(node.op);
  parts.texts.resize(parts.fields.size());
  parts.attributes.resize(parts.fields.size());
  for (std::size_t i = 0; i < parts.fields.size(); ++i) {
    const Attribute& field = parts.fields[i];
    for (const std::string& words : field.texts) parts.texts[i].push_back(words.c_str());
    parts.attributes[i] = {.struct_size = sizeof(InlayAttribute),
                           .name = field.name.c_str(),
                           .integer_count = field.integers.size(),
                           .integers = field.integers.data(),
                           .real_count = field.reals.size(),
                           .reals = field.reals.data(),
                           .text_count = field.texts.size(),
                           .texts = parts.texts[i].data()};
    parts.attribute_list.push_back(&parts.attributes[i]);
  }
  parts.node = {.struct_size = sizeof(InlayNode),
                .name = node.name.c_str(),
                .op = parts.op.c_str(),
                .input_count = parts.inputs.size(),
                .inputs = parts.inputs.data(),
                .output_count = parts.outputs.size(),
                .outputs = parts.outputs.data(),
                .attribute_count = parts.attribute_list.size(),
                .attributes = parts.attribute_list.data()};
  return node_list_.emplace_back(&parts.node);
}

InlayRegion PluginGraph::region() const {
  return {.struct_size = sizeof(InlayRegion),
          .tensor_count = tensor_list_.size(),
          .tensors = tensor_list_.data(),
          .node_count = node_list_.size(),
          .nodes = node_list_.data(),
          .input_count = inputs_.size(),
          .inputs = inputs_.data(),
          .output_count = outputs_.size(),
          .outputs = outputs_.data()};
}

}  // namespace inlay::detail
