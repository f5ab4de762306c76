#include "src/hosts/litert/subgraph.hpp"

#include <algorithm>
#include <set>

#include <inlay/detail/tensor/tensor.hpp>

#include "src/formats/tflite/file/builtins.hpp"
#include "src/formats/tflite/scope.hpp"
#include "src/hosts/common/entry_point.hpp"
#include "src/hosts/litert/operator_options.hpp"

namespace inlay::detail::hosts::litert {
namespace {

namespace schema = tflite::schema;
using flat::Reference;
using schema::TensorType;
using tflite::no_tensor;

struct ElementType {
  TensorType stored;
  std::optional<DataType> port;
};

/// Null for a type that is newer than Inlay. LiteRT numbers them otherwise than its files do.
const ElementType* element_type(const Tensor& tensor) {
  static constexpr ElementType types[] = {
      {TensorType::float32, DataType::f32},
      {TensorType::int32, DataType::i32},
      {TensorType::uint8, DataType::u8},
      {TensorType::int64, DataType::i64},
      {TensorType::string},
      {TensorType::boolean, DataType::boolean},
      {TensorType::int16, DataType::i16},
      {TensorType::complex64},
      {TensorType::int8, DataType::i8},
      {TensorType::float16, DataType::f16},
      {TensorType::float64, DataType::f64},
      {TensorType::complex128},
      {TensorType::uint64, DataType::u64},
      {TensorType::resource},
      {TensorType::variant},
      {TensorType::uint32, DataType::u32},
      {TensorType::uint16, DataType::u16},
      {TensorType::int4},
      {TensorType::bfloat16, DataType::bf16},
      {TensorType::int2},
      {TensorType::uint4},
  };
  return tensor.type >= 1 && tensor.type <= std::ssize(types) ? &types[tensor.type - 1] : nullptr;
}

bool is_constant(const Tensor& tensor) { return tensor.allocation_type == Allocation::read_only; }

/// These update the variables among their inputs.
bool is_recurrent(const Operator& op) {
  return op.name.ends_with("LSTM") || op.name.ends_with("RNN") || op.name == "SVDF";
}

}  // namespace

Operator Operator::read(Context& context, int index) {
  Node* node = nullptr;
  Registration* registration = nullptr;
  if (context.GetNodeAndRegistration(&context, index, &node, &registration) != Outcome::ok)
    refuse(ErrorCode::internal, {"LiteRT does not show its node ", index});
  const auto inputs = items_of(node->inputs);
  const auto outputs = items_of(node->outputs);
  Operator op{.code = registration->builtin_code,
              .version = registration->version,
              .inputs = {inputs.begin(), inputs.end()},
              .outputs = {outputs.begin(), outputs.end()}};
  if (op.code == tflite::custom_code) {
    op.name = registration->custom_name != nullptr ? registration->custom_name : "";
    op.custom_options = {node->custom_initial_data, static_cast<std::size_t>(node->custom_initial_data_size)};
  } else {
    const tflite::Builtin* builtin = tflite::find_builtin(op.code);
    op.name = builtin != nullptr ? std::string(builtin->name) : text("builtin operator ", op.code);
    op.options = node->builtin_data;
  }
  return op;
}

std::string Operator::obstacle(const Context& context) const {
  for (const std::vector<int>* tensors : {&inputs, &outputs}) {
    for (const int index : *tensors) {
      if (index == no_tensor && tensors == &inputs) continue;
      const ElementType* type = index != no_tensor ? element_type(context.tensors[index]) : nullptr;
      if (type == nullptr) return "it has a tensor of a type that Inlay does not know";
      if (type->stored == TensorType::resource) return "it uses a resource, which only LiteRT can reach";
    }
  }
  if (name == "odml.update_kv_cache") return "its cache is a resource, which only LiteRT can reach";
  if (code == tflite::custom_code) return "";
  const tflite::Builtin* builtin = tflite::find_builtin(code);
  if (builtin == nullptr) return "Inlay does not know it";
  if (builtin->options_type != 0 && (options == nullptr || !can_write_options(name)))
    return "a delegate cannot see all that it does, such as a subgraph's inputs and outputs";
  // From this version on it may carry a specification that LiteRT's structure had no room for before.
  constexpr int with_quantization_spec = 15;
  if (name == "FULLY_CONNECTED" && version >= with_quantization_spec) return "its version is too new";
  return "";
}

std::optional<DataType> port_type(const Tensor& tensor) {
  const ElementType* type = element_type(tensor);
  if (type == nullptr || tensor.sparsity != nullptr || shape_of(tensor).too_long()) return std::nullopt;
  return type->port;
}

Shape shape_of(const Tensor& tensor) { return Shape(items_of(tensor.dims)); }

std::string name_of(const Context& context, int tensor) {
  const char* name = context.tensors[tensor].name;
  return name != nullptr && *name != '\0' ? name : text("tensor ", tensor);
}

/// Writes the model for one set of shapes.
class Subgraph::Writer {
 public:
  Writer(const Subgraph& subgraph, const std::vector<Shape>& shapes) : subgraph_(subgraph) {
    for (std::size_t i = 0; i < shapes.size(); ++i) shapes_[subgraph.inputs_[i]] = shapes[i];
    const auto variables = std::span(subgraph.inputs_).last(subgraph.variables_);
    variables_.insert(variables.begin(), variables.end());
    if (!std::ranges::all_of(shapes, &Shape::is_static)) distrust_shapes();
  }

  flat::Bytes write() {
    std::vector<Reference> operators;
    for (const Operator& op : subgraph_.operators_) operators.push_back(write(op));
    const auto ports = [&](std::span<const int> tensors) {
      return places_of(tensors.first(tensors.size() - subgraph_.variables_));
    };
    auto graph = writer_.table();
    graph.set(schema::subgraph::operators, operators);
    graph.set(schema::subgraph::inputs, ports(subgraph_.inputs_));
    graph.set(schema::subgraph::outputs, ports(subgraph_.outputs_));
    graph.set(schema::subgraph::tensors, tensors_);
    return unwrap(writer_.finish(writer_.table()
                                     .set(schema::model::version, schema::model::known_version)
                                     .set(schema::model::operator_codes, codes_)
                                     .set(schema::model::subgraphs, {graph.finish()})
                                     .finish()));
  }

  /// The tensor's number in the model.
  std::int32_t place_of(int tensor) {
    if (tensor == no_tensor) return no_tensor;
    const auto [entry, is_new] = places_.emplace(tensor, static_cast<std::int32_t>(tensors_.size()));
    if (is_new) {
      tensors_.emplace_back();
      const Reference table = write_tensor(tensor);
      tensors_[entry->second] = table;
    }
    return entry->second;
  }

  /// The first stands for no data.
  std::vector<flat::Bytes> buffers{{}};

 private:
  /// The importer takes a rank that it cannot infer from the declared shape, which LiteRT has only for other
  /// sizes. Convolutions and custom operators need theirs, and have one rank whatever the sizes.
  void distrust_shapes() {
    for (const Operator& op : subgraph_.operators_) {
      if (op.code != tflite::custom_code) shapeless_.insert(op.outputs.begin(), op.outputs.end());
      if (op.code != tflite::custom_code && op.name.find("CONV") == std::string::npos) continue;
      for (const int tensor : op.inputs) shapeless_.erase(tensor);
    }
    for (const int tensor : variables_) shapeless_.erase(tensor);
  }

  std::vector<std::int32_t> places_of(std::span<const int> tensors) {
    std::vector<std::int32_t> places;
    for (const int tensor : tensors) places.push_back(place_of(tensor));
    return places;
  }

  Reference write(const Operator& op) {
    namespace field = schema::operation;
    auto table = writer_.table();
    table.set(field::code_index, static_cast<std::uint32_t>(codes_.size()));
    table.set(field::inputs, places_of(op.inputs)).set(field::outputs, places_of(op.outputs));
    table.set(field::custom_options, op.custom_options);
    if (const std::uint8_t type = tflite::find_builtin(op.code)->options_type; type != 0) {
      const bool later = op.code >= tflite::first_code_with_later_options;
      table.set(later ? field::later_options_type : field::options_type, type);
      const bool has_input = !op.inputs.empty() && op.inputs[0] != no_tensor;
      const int rank = has_input ? shape_of(subgraph_.context_.tensors[op.inputs[0]]).rank() : 0;
      table.set(later ? field::later_options : field::options,
                write_options(writer_, op.name, op.options, rank));
    }
    codes_.push_back(writer_.table()
                         .set(schema::operator_code::code, op.code)
                         .set(schema::operator_code::version, op.version)
                         .set(schema::operator_code::custom_name, op.name)
                         .finish());
    return table.finish();
  }

  Reference write_tensor(int index) {
    namespace field = schema::tensor;
    const Context& context = subgraph_.context_;
    if (index < 0 || static_cast<std::size_t>(index) >= context.tensors_size ||
        element_type(context.tensors[index]) == nullptr)
      malformed("LiteRT has no tensor ", index, " of a known type");
    const Tensor& tensor = context.tensors[index];
    const auto shape = items_of(shapeless_.contains(index) ? nullptr : tensor.dims);
    auto table = writer_.table();
    if (const auto given = shapes_.find(index); given != shapes_.end() && !variables_.contains(index)) {
      table.set(field::shape_signature,
                std::vector<std::int32_t>(given->second.begin(), given->second.end()));
    }
    table.set(field::name, name_of(context, index)).set(field::shape, shape);
    table.set(field::type, element_type(tensor)->stored).set(field::is_variable, variables_.contains(index));
    if (is_constant(tensor)) {
      table.set(field::buffer, static_cast<std::uint32_t>(buffers.size()));
      buffers.emplace_back(static_cast<const std::byte*>(tensor.data), tensor.bytes);
    }
    if (tensor.quantization.params != nullptr) table.set(field::quantization, write_quantization(tensor));
    if (tensor.sparsity != nullptr) table.set(field::sparsity, write(*tensor.sparsity));
    return table.finish();
  }

  Reference write_quantization(const Tensor& tensor) {
    namespace field = schema::quantization;
    auto table = writer_.table();
    const auto [type, params] = tensor.quantization;
    if (type == QuantizationType::affine) {
      const auto& affine = *static_cast<const AffineQuantization*>(params);
      const auto zero_points = items_of(affine.zero_points);
      table.set(field::scales, items_of(affine.scales)).set(field::axis, affine.axis);
      table.set(field::zero_points, std::vector<std::int64_t>(zero_points.begin(), zero_points.end()));
    } else if (type == QuantizationType::blockwise || type == QuantizationType::blockwise_v2) {
      const auto* blocks = static_cast<const BlockwiseQuantization*>(params);
      auto details = writer_.table();
      details.set(schema::blockwise::scales_tensor, place_of(blocks->scales_tensor));
      details.set(schema::blockwise::zero_points_tensor, place_of(blocks->zero_points_tensor));
      details.set(schema::blockwise::block_size, blocks->block_size);
      if (type == QuantizationType::blockwise_v2)
        details.set(schema::blockwise::block_shape, items_of(blocks->block_shape));
      table.set(field::details_type, field::Details::blockwise).set(field::details, details.finish());
    } else if (type != QuantizationType::none) {
      table.set(field::details_type, field::Details::custom);
    }
    return table.finish();
  }

  Reference write(const Sparsity& sparsity) {
    namespace field = schema::sparse_level;
    const auto list = [&](IntArray* items) {
      return writer_.table().set(schema::Ints{0}, items_of(items)).finish();
    };
    std::vector<Reference> levels;
    for (const DimensionMetadata& level : std::span(sparsity.levels, sparsity.level_count)) {
      auto table = writer_.table();
      table.set(field::compressed, level.compressed != 0).set(field::dense_size, level.dense_size);
      if (level.compressed != 0) {
        table.set(field::segments_type, field::IndexType::int32).set(field::segments, list(level.segments));
        table.set(field::indices_type, field::IndexType::int32).set(field::indices, list(level.indices));
      }
      levels.push_back(table.finish());
    }
    return writer_.table()
        .set(schema::sparsity::traversal_order, items_of(sparsity.traversal_order))
        .set(schema::sparsity::block_map, items_of(sparsity.block_map))
        .set(schema::sparsity::levels, levels)
        .finish();
  }

  const Subgraph& subgraph_;
  std::map<int, Shape> shapes_;
  std::set<int> variables_;
  std::set<int> shapeless_;
  flat::FlatWriter writer_;
  std::map<int, std::int32_t> places_;
  std::vector<Reference> tensors_;
  std::vector<Reference> codes_;
};

Subgraph::Subgraph(const Context& context, std::vector<Operator> operators, const std::vector<int>& outputs)
    : context_(context), operators_(std::move(operators)) {
  std::set<int> variables;
  for (const Operator& op : operators_) {
    const auto note = [&](const std::vector<int>& tensors) {
      for (const int tensor : tensors) {
        if (tensor != no_tensor && context.tensors[tensor].is_variable) variables.insert(tensor);
      }
    };
    note(op.outputs);
    if (is_recurrent(op)) note(op.inputs);
  }
  std::set<int> known = variables;
  for (const Operator& op : operators_) {
    for (const int tensor : op.inputs) {
      if (tensor != no_tensor && !is_constant(context.tensors[tensor]) && known.insert(tensor).second)
        inputs_.push_back(tensor);
    }
    known.insert(op.outputs.begin(), op.outputs.end());
  }
  std::ranges::copy_if(outputs, std::back_inserter(outputs_),
                       [&](int tensor) { return !variables.contains(tensor); });
  inputs_.insert(inputs_.end(), variables.begin(), variables.end());
  outputs_.insert(outputs_.end(), variables.begin(), variables.end());
  variables_ = variables.size();
}

std::vector<Shape> Subgraph::input_shapes() const {
  std::vector<Shape> shapes;
  for (const int tensor : inputs_) shapes.push_back(shape_of(context_.tensors[tensor]));
  return shapes;
}

Graph Subgraph::import(const std::vector<Shape>& shapes, Needs* lacking) const {
  Writer writer(*this, shapes);
  const flat::Bytes written = writer.write();
  const AnyTensor file = unwrap(AnyTensor::copy_of({DataType::u8, {std::ssize(written)}, written.data()}));
  Graph graph =
      unwrap(
          import_tflite({.file = {{static_cast<const std::byte*>(file.data()), file.bytes()}, file.storage()},
                         .lent_buffers = writer.buffers,
                         .lacking = lacking}))
          .graph;

  // The variables become ordinary ports. Any other state, such as a random operator's, stays Inlay's.
  for (std::size_t i = 0; i < variables_; ++i) {
    const std::size_t input = inputs_.size() - variables_ + i;
    const std::size_t output = outputs_.size() - variables_ + i;
    const std::string name = tflite::variable_tensor_name(0, writer.place_of(inputs_[input]));
    const auto hidden = std::span(graph.inputs).subspan(input);
    const auto place = std::ranges::find(hidden, name, &Port::name) - hidden.begin();
    if (place == std::ssize(hidden) || !shapes[input].is_static())
      unsupported("variable '", name_of(context_, inputs_[input]), "' is not updated at a fixed size");
    std::swap(hidden[0], hidden[place]);
    std::swap(graph.outputs[output], graph.outputs[output + place]);
    std::swap(graph.initial_state[0], graph.initial_state[place]);
    graph.initial_state.erase(graph.initial_state.begin());
  }
  // A name that is both an input's and an output's could not be bound twice.
  std::set<std::string> names;
  for (const Port& port : graph.inputs) names.insert(port.name);
  for (Port& port : std::span(graph.outputs).first(outputs_.size())) {
    while (!names.insert(port.name).second) port.name += '\'';
  }
  return graph;
}

}  // namespace inlay::detail::hosts::litert
