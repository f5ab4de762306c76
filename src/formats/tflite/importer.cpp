#include <algorithm>
#include <set>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/rules.hpp>

#include "src/formats/common/importers.hpp"
#include "src/formats/tflite/file/zip_archive.hpp"
#include "src/formats/tflite/rules/decoder.hpp"
#include "src/formats/tflite/rules/random.hpp"
#include "src/formats/tflite/scope.hpp"
#include "src/formats/tflite/shared_variables.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail {
namespace tflite {
namespace {

/// Ports under their tensors' names, made distinct so that each can be bound.
std::vector<FilePort> ports_of(const FileSubgraph& subgraph, const std::vector<std::int32_t>& tensors,
                               const char* kind) {
  std::vector<FilePort> ports;
  std::set<std::string> taken;
  for (const std::int32_t tensor : tensors) {
    std::string name(subgraph.tensors[tensor].name);
    if (name.empty()) name = text(kind, "_", ports.size());
    while (!taken.insert(name).second) name += text("_", ports.size());
    ports.push_back({name, tensor});
  }
  return ports;
}

FileSignature choose_signature(const FileModel& file, const std::string& name) {
  if (name.empty()) {
    const FileSubgraph& first = file.subgraphs[0];
    FileSignature entry{.inputs = ports_of(first, first.inputs, "input"),
                        .outputs = ports_of(first, first.outputs, "output")};
    for (const FileSignature& signature : file.signatures) {
      if (signature.subgraph == 0 && entry.name.empty()) entry.name = signature.name;
    }
    return entry;
  }
  std::string known;
  for (const FileSignature& signature : file.signatures) {
    if (signature.name == name) return signature;
    known += text(known.empty() ? "'" : ", '", signature.name, "'");
  }
  refuse(ErrorCode::not_found,
         {"the model has no signature '", name, "'; it has ", known.empty() ? "none" : known});
}

/// The place of each port's tensor among a subgraph's inputs or outputs.
std::vector<std::size_t> places_of(const std::vector<FilePort>& ports,
                                   const std::vector<std::int32_t>& tensors) {
  std::unordered_map<std::int32_t, std::size_t> place_of_tensor;
  for (std::size_t place = 0; place < tensors.size(); ++place) place_of_tensor[tensors[place]] = place;
  std::vector<std::size_t> places;
  for (const FilePort& port : ports) {
    const auto found = place_of_tensor.find(port.tensor);
    if (found == place_of_tensor.end())
      malformed("the signature's '", port.name, "' is no input or output of its subgraph");
    places.push_back(found->second);
  }
  return places;
}

/// Evaluates a graph without inputs, leaving every value a constant.
void evaluate_all(Graph& graph, TensorStore& tensors) {
  for (const Node& node : graph.nodes) {
    if (node.op.kind() == OpKind::control) unsupported("variables are initialised with control flow");
    std::vector<const TensorInfo*> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(input == no_value ? nullptr : &graph[input]);
    std::vector<TensorInfo> outputs;
    for (const ValueId output : node.outputs)
      outputs.push_back({graph[output].type, {}, graph[output].quantization});
    unwrap(infer_outputs(node.op, inputs, outputs));
    for (const TensorInfo& output : outputs) {
      if (output.shape.is_static()) tensors.reserve(output.type, output.shape);
    }
    unwrap(evaluate_constants(node.op, inputs, outputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) graph.values[node.outputs[i]] = {outputs[i]};
  }
}

/// What an input becomes if `wanted` does not fit it. Dimensions that could change still can.
std::optional<Shape> resized(const Shape& declared, DataType type, Shape wanted) {
  if (!wanted.is_static() || !byte_size(type, wanted) || std::ranges::equal(declared, wanted, may_equal))
    return std::nullopt;
  for (int axis = 0; declared.rank() == wanted.rank() && axis < wanted.rank(); ++axis) {
    if (!is_number(declared[axis])) wanted[axis] = unknown_dim;
  }
  return wanted;
}

/// Lowers one entry point, with its variables.
class EntryPoint {
 public:
  EntryPoint(Import& import, const FileSignature& signature, const ImportRequest& request)
      : import_(import),
        signature_(signature),
        request_(request),
        subgraph_(import.file().subgraphs[signature.subgraph]) {}

  bool resizes_inputs() const { return resizes_inputs_; }

  Graph lower() {
    initial_ = internal_caches(import_);
    initial_.merge(draw_counters(import_.file()));
    find_variable_tensors();
    run_initializers();
    // A variable stays a constant, which back ends can pack, unless another signature writes it or a lowering
    // shows that this one does.
    changing_ = variables_written_elsewhere(import_.file(), signature_.subgraph);
    while (true) {
      GraphBuilder builder;
      const std::size_t known_to_change = changing_.size();
      lower_into(builder);
      if (changing_.size() == known_to_change) return unwrap(std::move(builder).finish());
    }
  }

 private:
  void find_variable_tensors() {
    const auto& subgraphs = import_.file().subgraphs;
    for (int index = 0; index < std::ssize(subgraphs); ++index) {
      const FileSubgraph& subgraph = subgraphs[index];
      const std::set<std::int32_t> inputs(subgraph.inputs.begin(), subgraph.inputs.end());
      for (std::int32_t tensor = 0; tensor < std::ssize(subgraph.tensors); ++tensor) {
        if (!subgraph.tensors[tensor].is_variable || inputs.contains(tensor)) continue;
        // An unsupported one is reported by the operator that reads it.
        if (auto info = import_.tensors().describe_if_supported(subgraph, tensor);
            info && info->is_constant())
          initial_[variable_tensor_name(index, tensor)] = std::move(*info);
      }
    }
  }

  void run_initializers() {
    GraphBuilder builder;
    Variables variables;
    for (const FileOperator* call : initializers_of(import_.file(), signature_.subgraph))
      import_.call(call->options[schema::initializer_subgraph], {}, builder, variables);
    if (!import_.missing_features().empty()) return;
    Graph graph = builder.graph();
    evaluate_all(graph, import_.tensors());
    for (const auto& [name, value] : variables) initial_[name] = graph[value.id()];
  }

  std::vector<Binding> declare_inputs(GraphBuilder& builder) {
    std::vector<Binding> arguments(subgraph_.inputs.size());
    const auto places = places_of(signature_.inputs, subgraph_.inputs);
    if (std::set(places.begin(), places.end()).size() != arguments.size() ||
        places.size() != arguments.size())
      malformed("the model does not list each of its inputs once");
    for (std::size_t i = 0; i < places.size(); ++i) {
      const FilePort& port = signature_.inputs[i];
      const FileTensor& tensor = subgraph_.tensors[port.tensor];
      const auto info = import_.tensors().describe_if_supported(subgraph_, port.tensor);
      if (!info || tensor.is_complex() || tensor.type == schema::TensorType::resource) {
        import_.missing_features().add(text("the type of input '", port.name, "'"));
        continue;
      }
      Shape shape = changing_shape(tensor, info->shape);
      for (const auto& [name, wanted] : request_.shapes) {
        const std::optional<Shape> other =
            name == port.name ? resized(shape, info->type, wanted) : std::nullopt;
        shape = other.value_or(shape);
        resizes_inputs_ |= other.has_value();
      }
      arguments[places[i]].value = {builder, builder.input(port.name, info->type, shape, info->quantization)};
    }
    return arguments;
  }

  void declare_outputs(GraphBuilder& builder, const std::vector<Binding>& results) {
    const auto places = places_of(signature_.outputs, subgraph_.outputs);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Binding& result = results[places[i]];
      const std::string& name = signature_.outputs[i].name;
      if (result.imaginary || !result.variable.empty())
        import_.missing_features().add(text("the type of output '", name, "'"));
      builder.output(name, result.value.id());
    }
  }

  void lower_into(GraphBuilder& builder) {
    const std::vector<Binding> arguments = declare_inputs(builder);
    import_.spend(initial_.size());
    Variables before;
    for (const auto& [name, initial] : initial_) {
      const ValueId start = builder.constant(initial);
      before[name] = {builder, changing_.contains(name) ? builder.variable(name, start) : start};
    }
    Variables after = before;
    declare_outputs(builder, import_.call(signature_.subgraph, arguments, builder, after));
    if (!import_.missing_features().empty()) unwrap(import_.missing_features().report());

    for (const auto& [name, start] : before) {
      const Term& end = after[name];
      if (end.id() == start.id() || changing_.insert(name).second) continue;
      if (end.shape().is_static() && end.shape() != start.shape())
        unsupported("variable '", name, "' changes shape from ", start.shape(), " to ", end.shape());
      const Term stored = in_form(end, start.form());
      builder.assign(start.id(), (end.shape().is_static() ? stored : reshape(stored, {dims(start)})).id());
    }
  }

  Import& import_;
  const FileSignature& signature_;
  const ImportRequest& request_;
  const FileSubgraph& subgraph_;
  std::map<std::string, TensorInfo> initial_;
  std::set<std::string> changing_;
  bool resizes_inputs_ = false;
};

/// The text of a metadata entry that is one short, perhaps padded, line; otherwise empty.
std::string short_line(Bytes data) {
  constexpr std::size_t longest = 256;
  if (data.size() > longest) return {};
  std::string line(reinterpret_cast<const char*>(data.data()), data.size());
  line.erase(line.find_last_not_of('\0') + 1);
  return std::all_of(line.begin(), line.end(), [](char c) { return c >= ' ' && c <= '~'; }) ? line : "";
}

void describe_model(const FileModel& file, const FileSignature& signature, const SharedBytes& bytes,
                    ImportedModel& model) {
  model.format = "tflite";
  model.signature = signature.name;
  for (const FileSignature& other : file.signatures) model.signatures.emplace_back(other.name);
  if (!file.description.empty()) model.metadata.emplace_back("description", file.description);
  for (const FileMetadata& entry : file.metadata) {
    if (const std::string line = short_line(entry.data); !line.empty()) {
      model.metadata.emplace_back(entry.name, line);
    } else {
      model.extra_files.emplace_back(entry.name, part_of(bytes, entry.data));
    }
  }
  for (const FileMetadata& entry : zipped_files(bytes.bytes)) {
    model.extra_files.emplace_back(entry.name, part_of(bytes, entry.data));
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    Shape shape = model.graph[model.graph.inputs[i].value].shape;
    if (shape.is_static()) continue;
    const auto& stored = file.subgraphs[signature.subgraph].tensors[signature.inputs[i].tensor].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!is_number(shape[axis])) shape[axis] = stored[axis] < 0 ? 1 : stored[axis];
    }
    model.metadata.emplace_back("default_shape:" + signature.inputs[i].name, to_string(shape));
  }
}

ImportedModel import_model(const ImportRequest& request, const FlatTable& root) {
  const FileModel file = read_file_model(request.file.bytes, root, request.lent_buffers);
  const FileSignature signature = choose_signature(file, request.signature);
  Import import(file, request.file, request.operators);
  import.missing_features().copy_to(request.lacking);
  ImportedModel model;
  EntryPoint entry(import, signature, request);
  try {
    model.graph = entry.lower();
  } catch (const Refusal& refusal) {
    if (!import.missing_features().empty()) unwrap(import.missing_features().report());
    Error error = refusal.error();
    if (!entry.resizes_inputs() || error.code != ErrorCode::invalid_model) throw;
    error.code = ErrorCode::invalid_option;
    error.message = "with the inputs resized by option 'shapes', " + error.message;
    throw Refusal(error);
  }
  describe_model(file, signature, request.file, model);
  return model;
}

}  // namespace
}  // namespace tflite

Result<ImportedModel> import_tflite(const ImportRequest& request) {
  tflite::FlatBuffer buffer(request.file.bytes);
  // Fields are verified as they are read, and one that fails is the cause of whatever error follows.
  try {
    ImportedModel model = tflite::import_model(request, buffer.root());
    if (!buffer.damaged()) return model;
  } catch (const importing::Refusal& refusal) {
    if (!buffer.damaged()) return refusal.error();
  }
  return fail(ErrorCode::invalid_model,
              "the TFLite file is damaged or cut short: its flatbuffer fails verification");
}

}  // namespace inlay::detail
