#include "src/hosts/onnxruntime/subgraph.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <set>

#include <protozero/pbf_writer.hpp>

#include <inlay/detail/tensor/tensor.hpp>

namespace inlay::detail::hosts::ort {
namespace {

using protozero::pbf_writer;

// The numbers of fields in onnx.proto.
namespace model_field {
constexpr int graph = 7, opset = 8;
}
namespace opset_field {
constexpr int domain = 1, version = 2;
}
namespace graph_field {
constexpr int node = 1, initializer = 5, input = 11, output = 12;
}
namespace node_field {
constexpr int input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7;
}
namespace attribute_field {
constexpr int name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8,
              texts = 9, type = 20;
/// The value of `type` for the field that holds the attribute.
constexpr int type_for(int field) { return field - 1; }
}  // namespace attribute_field
namespace tensor_field {
constexpr int dims = 1, type = 2, name = 8, raw_data = 9, external_data = 13, data_location = 14;
}
namespace entry_field {
constexpr int key = 1, value = 2;
}
namespace value_field {
constexpr int name = 1, type = 2, tensor_type = 1, element_type = 1, shape = 2, dimension = 1, size = 1,
              size_name = 2;
}

/// Protozero leaves out a message that is written in place and stays empty, as a scalar's shape does.
std::string message(FunctionRef<void(pbf_writer&)> fill) {
  std::string bytes;
  pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

std::string encode_value(const ValueInfo& value, const Shape& shape) {
  namespace field = value_field;
  const auto dimensions = [&](pbf_writer& list) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      list.add_message(field::dimension, message([&](pbf_writer& dimension) {
                         if (is_number(shape[axis])) return dimension.add_int64(field::size, shape[axis]);
                         if (std::ssize(value.dimension_names) == shape.rank())
                           dimension.add_string(field::size_name, value.dimension_names[axis]);
                       }));
    }
  };
  return message([&](pbf_writer& info) {
    info.add_string(field::name, value.name);
    if (value.element_type == 0) return;
    pbf_writer type(info, field::type);
    pbf_writer tensor(type, field::tensor_type);
    tensor.add_int32(field::element_type, value.element_type);
    if (shape.has_rank() && !shape.too_long()) tensor.add_message(field::shape, message(dimensions));
  });
}

class Encoder {
 public:
  Encoder(const Api& api, std::vector<SharedBytes>& weights) : api_(api), weights_(weights) {}

  std::string node(const OrtNode* source) {
    return message([&](pbf_writer& node) {
      node.add_string(node_field::name, api_.name_of(source));
      node.add_string(node_field::op_type, api_.get(Node_GetOperatorType, source));
      node.add_string(node_field::domain, api_.get(Node_GetDomain, source));
      const auto add_names = [&](int field, const std::vector<const OrtValueInfo*>& values) {
        for (const OrtValueInfo* value : values)
          node.add_string(field, value != nullptr ? api_.get(GetValueInfoName, value) : "");
      };
      add_names(node_field::input, api_.list(Node_GetNumInputs, Node_GetInputs, source));
      add_names(node_field::output, api_.list(Node_GetNumOutputs, Node_GetOutputs, source));
      // ONNX Runtime keeps attributes in no order, and the model should be the same for the cache each time.
      std::set<std::string> attributes;
      for (const OrtOpAttr* entry : api_.list(Node_GetNumAttributes, Node_GetAttributes, source)) {
        if (api_.get(OpAttr_GetType, entry) != ORT_OP_ATTR_GRAPH) attributes.insert(attribute(entry));
      }
      for (const auto& entry : api_.subgraphs(source)) {
        attributes.insert(message([&](pbf_writer& attribute) {
          attribute.add_string(attribute_field::name, entry.first);
          attribute.add_enum(attribute_field::type, attribute_field::type_for(attribute_field::graph));
          attribute.add_message(attribute_field::graph, graph(entry.second));
        }));
      }
      for (const std::string& attribute : attributes) node.add_message(node_field::attribute, attribute);
    });
  }

  /// Its data becomes the last of the weights.
  std::string initializer(const ValueInfo& value) {
    const OrtValue* source = api_.get(ValueInfo_GetInitializerValue, value.handle);
    if (source == nullptr) unsupported("ONNX Runtime does not show the initialiser '", value.name, "'");
    return message([&](pbf_writer& tensor) {
      tensor.add_string(tensor_field::name, value.name);
      weights_.push_back({describe(tensor, source)});
      tensor.add_enum(tensor_field::data_location, 1);
      pbf_writer entry(tensor, tensor_field::external_data);
      entry.add_string(entry_field::key, "location");
      entry.add_string(entry_field::value, text(weights_.size() - 1));
    });
  }

 private:
  /// Writes a tensor's type and shape, and gives its bytes. The importer refuses strings by their type.
  std::span<const std::byte> describe(pbf_writer& tensor, const OrtValue* source) const {
    ONNXTensorElementDataType type{};
    const std::int64_t* dims = nullptr;
    const std::size_t rank = api_.get(GetTensorElementTypeAndShapeDataReference, source, &type, &dims);
    tensor.add_int32(tensor_field::type, type);
    for (const std::int64_t size : std::span(dims, rank)) tensor.add_int64(tensor_field::dims, size);
    if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return {};
    return {static_cast<const std::byte*>(api_.get(GetTensorData, source)),
            api_.get(GetTensorSizeInBytes, source)};
  }

  std::string tensor_attribute(const OrtOpAttr* source) const {
    const auto release = [&](OrtValue* value) { api_.unchecked(ReleaseValue, value); };
    const std::unique_ptr<OrtValue, decltype(release)> value(
        api_.get(OpAttr_GetTensorAttributeAsOrtValue, source), release);
    return message([&](pbf_writer& tensor) {
      const std::span<const std::byte> bytes = describe(tensor, value.get());
      tensor.add_bytes(tensor_field::raw_data,
                       bytes.empty() ? "" : reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
  }

  template <class T>
  std::vector<T> read(const OrtOpAttr* source, OrtOpAttrType type) const {
    // Without room it fails, and says how much it needs.
    std::size_t bytes = 0;
    if (OrtStatus* status = api_.unchecked(ReadOpAttr, source, type, nullptr, 0, &bytes))
      api_.unchecked(ReleaseStatus, status);
    std::vector<T> items(bytes / sizeof(T));
    if (bytes != 0) api_.get(ReadOpAttr, source, type, items.data(), bytes);
    return items;
  }

  /// Gives the field that it wrote.
  int add_value(pbf_writer& attribute, const OrtOpAttr* source) const {
    namespace field = attribute_field;
    switch (const OrtOpAttrType type = api_.get(OpAttr_GetType, source)) {
      case ORT_OP_ATTR_INT:
      case ORT_OP_ATTR_INTS: {
        const int id = type == ORT_OP_ATTR_INT ? field::integer : field::integers;
        for (const std::int64_t number : read<std::int64_t>(source, type)) attribute.add_int64(id, number);
        return id;
      }
      case ORT_OP_ATTR_FLOAT:
      case ORT_OP_ATTR_FLOATS: {
        const int id = type == ORT_OP_ATTR_FLOAT ? field::real : field::reals;
        for (const float number : read<float>(source, type)) attribute.add_float(id, number);
        return id;
      }
      case ORT_OP_ATTR_STRING: {
        const std::vector<char> letters = read<char>(source, type);
        attribute.add_string(field::text, std::string(letters.begin(), letters.end()));
        return field::text;
      }
      case ORT_OP_ATTR_STRINGS: {
        // Each ends with a null.
        const std::vector<char> letters = read<char>(source, type);
        for (std::size_t at = 0; at < letters.size(); at += std::strlen(&letters[at]) + 1)
          attribute.add_string(field::texts, &letters[at]);
        return field::texts;
      }
      case ORT_OP_ATTR_TENSOR:
        attribute.add_message(field::tensor, tensor_attribute(source));
        return field::tensor;
      default:
        unsupported("ONNX Runtime does not show the attribute '", api_.get(OpAttr_GetName, source), "'");
    }
  }

  std::string attribute(const OrtOpAttr* source) const {
    return message([&](pbf_writer& attribute) {
      attribute.add_string(attribute_field::name, api_.get(OpAttr_GetName, source));
      const int field = add_value(attribute, source);
      attribute.add_enum(attribute_field::type, attribute_field::type_for(field));
    });
  }

  std::string graph(const OrtGraph* source) {
    return message([&](pbf_writer& graph) {
      for (const OrtNode* inner : api_.list(Graph_GetNumNodes, Graph_GetNodes, source))
        graph.add_message(graph_field::node, node(inner));
      for (const ValueInfo& value : api_.values(Graph_GetNumInitializers, Graph_GetInitializers, source))
        graph.add_message(graph_field::initializer, initializer(value));
      for (const ValueInfo& value : api_.values(Graph_GetNumInputs, Graph_GetInputs, source))
        graph.add_message(graph_field::input, encode_value(value, value.shape));
      for (const ValueInfo& value : api_.values(Graph_GetNumOutputs, Graph_GetOutputs, source))
        graph.add_message(graph_field::output, encode_value(value, value.shape));
    });
  }

  const Api& api_;
  std::vector<SharedBytes>& weights_;
};

std::string encode_opsets(const Api& api, const OrtGraph* graph) {
  const std::size_t count = api.get(Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<std::int64_t> versions(count);
  api(Graph_GetOperatorSets, graph, domains.data(), versions.data(), count);
  return message([&](pbf_writer& model) {
    for (std::size_t i = 0; i < count; ++i) {
      pbf_writer opset(model, model_field::opset);
      opset.add_string(opset_field::domain, domains[i]);
      opset.add_int64(opset_field::version, versions[i]);
    }
  });
}

}  // namespace

void check_writable(const Api& api, const OrtNode* node) {
  std::vector<SharedBytes> weights;
  Encoder(api, weights).node(node);
}

Subgraph::Subgraph(const Api& api, const OrtGraph* graph, std::span<const OrtNode* const> nodes,
                   std::span<const ValueInfo> outputs)
    : model_(encode_opsets(api, graph)) {
  Encoder encoder(api, weights_);
  pbf_writer writer(graph_);
  std::set<std::string> known;
  for (const OrtNode* node : nodes) {
    writer.add_message(graph_field::node, encoder.node(node));
    for (ValueInfo& value : api.values_written(node)) known.insert(std::move(value.name));
  }
  for (const OrtNode* node : nodes) {
    for (const ValueInfo& value : api.values_read(node)) {
      if (!known.insert(value.name).second) continue;
      if (api.get(ValueInfo_IsConstantInitializer, value.handle)) {
        writer.add_message(graph_field::initializer, encoder.initializer(value));
      } else if (api.get(ValueInfo_IsOptionalGraphInput, value.handle)) {
        inputs_.push_back({value, encoder.initializer(value), weights_.size() - 1});
      } else {
        inputs_.push_back({value});
      }
    }
  }
  for (const ValueInfo& value : outputs)
    writer.add_message(graph_field::output, encode_value(value, Shape::unknown_rank()));
}

void Subgraph::own_weights(const Allocator& allocator) {
  for (SharedBytes& weight : weights_) {
    const AnyTensor copy = unwrap(
        AnyTensor::copy_of({DataType::u8, {std::ssize(weight.bytes)}, weight.bytes.data()}, allocator));
    weight = {{static_cast<const std::byte*>(copy.data()), copy.bytes()}, copy.storage()};
  }
}

std::vector<std::size_t> Subgraph::required_inputs() const {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].is_default()) places.push_back(i);
  }
  return places;
}

std::vector<Shape> Subgraph::declared_shapes(std::span<const std::size_t> fed) const {
  std::vector<Shape> shapes;
  for (const std::size_t place : fed) shapes.push_back(inputs_[place].value.shape);
  return shapes;
}

Graph Subgraph::import(std::span<const std::size_t> fed, const std::vector<Shape>& shapes,
                       Needs* lacking) const {
  std::string graph = graph_;
  pbf_writer writer(graph);
  for (std::size_t i = 0; i < fed.size(); ++i)
    writer.add_message(graph_field::input, encode_value(inputs_[fed[i]].value, shapes[i]));
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (std::ranges::count(fed, i) == 0) writer.add_message(graph_field::initializer, inputs_[i].initializer);
  }
  const auto file = std::make_shared<std::string>(model_);
  pbf_writer(*file).add_message(model_field::graph, graph);
  const auto weight_at = [&](const std::string& location) -> Result<SharedBytes> {
    return weights_[std::stoul(location)];
  };
  return unwrap(import_onnx({.file = {std::as_bytes(std::span(*file)), file},
                             .open_external = weight_at,
                             .lacking = lacking}))
      .graph;
}

}  // namespace inlay::detail::hosts::ort
