#include <algorithm>
#include <set>

#include <inlay/graph/evaluate.hpp>

#include "src/core/importers.hpp"
#include "src/tflite/scope.hpp"
#include "src/tflite/zip_archive.hpp"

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

Result<FileSignature> choose_signature(const ModelFile& file, const std::string& name) {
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
  return fail(ErrorCode::not_found, "the model has no signature '", name, "'; it has ",
              known.empty() ? "none" : known);
}

/// The place of each port's tensor among a subgraph's inputs or outputs.
Result<std::vector<std::size_t>> places_of(const std::vector<FilePort>& ports,
                                           const std::vector<std::int32_t>& tensors) {
  std::unordered_map<std::int32_t, std::size_t> place_of_tensor;
  for (std::size_t place = 0; place < tensors.size(); ++place) place_of_tensor[tensors[place]] = place;
  std::vector<std::size_t> places;
  for (const FilePort& port : ports) {
    const auto found = place_of_tensor.find(port.tensor);
    if (found == place_of_tensor.end())
      return invalid("the signature's '", port.name, "' is no input or output of its subgraph");
    places.push_back(found->second);
  }
  return places;
}

/// Evaluates a graph without inputs, leaving every value a constant.
Status evaluate_all(Graph& graph, TensorStore& tensors) {
  for (const Node& node : graph.nodes) {
    if (node.op.kind() == OpKind::control) return unsupported("variables are initialised with control flow");
    std::vector<const TensorInfo*> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(input == no_value ? nullptr : &graph[input]);
    std::vector<TensorInfo> outputs;
    for (const ValueId output : node.outputs)
      outputs.push_back({graph[output].type, {}, graph[output].quantization});
    INLAY_TRY(infer_outputs(node.op, inputs, outputs));
    for (const TensorInfo& output : outputs) {
      if (output.shape.is_static()) INLAY_TRY(tensors.reserve(output.type, output.shape));
    }
    INLAY_TRY(evaluate_constants(node.op, inputs, outputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) graph.values[node.outputs[i]] = {outputs[i]};
  }
  return {};
}

/// Lowers one entry point, with its variables.
class EntryPoint {
 public:
  EntryPoint(Import& import, const FileSignature& signature)
      : import_(import), signature_(signature), subgraph_(import.file().subgraphs[signature.subgraph]) {}

  Result<Graph> lower() {
    find_variable_tensors();
    INLAY_TRY(run_initializers());
    // A variable stays a constant, which back ends can pack, until a lowering shows that something writes it.
    while (true) {
      GraphBuilder builder;
      const std::size_t known_to_change = changing_.size();
      INLAY_TRY(lower_into(builder));
      if (changing_.size() == known_to_change) return std::move(builder).finish();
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
        // One that cannot be described is reported by the operator that reads it.
        if (auto info = import_.tensors().describe(subgraph, tensor); info && info->is_constant())
          initial_[variable_tensor_name(index, tensor)] = std::move(*info);
      }
    }
  }

  Status run_initializers() {
    GraphBuilder builder;
    Variables variables;
    for (const FileOperator& op : subgraph_.operators) {
      if (op.name != "CALL_ONCE" || import_.find_rule(op) == nullptr) continue;
      const auto ran = import_.call(op.options[schema::initializer_subgraph], {}, builder, variables);
      if (import_.missing().empty()) INLAY_TRY(ran);
    }
    if (!import_.missing().empty()) return {};
    Graph graph = builder.graph();
    INLAY_TRY(evaluate_all(graph, import_.tensors()));
    for (const auto& [name, value] : variables) initial_[name] = graph[value.id()];
    return {};
  }

  Result<std::vector<Binding>> declare_inputs(GraphBuilder& builder) {
    std::vector<Binding> arguments(subgraph_.inputs.size());
    INLAY_ASSIGN(const auto places, places_of(signature_.inputs, subgraph_.inputs));
    if (std::set(places.begin(), places.end()).size() != arguments.size() ||
        places.size() != arguments.size())
      return invalid("the model does not list each of its inputs once");
    for (std::size_t i = 0; i < places.size(); ++i) {
      const FilePort& port = signature_.inputs[i];
      const FileTensor& tensor = subgraph_.tensors[port.tensor];
      const auto info = import_.tensors().describe(subgraph_, port.tensor);
      if (!info && info.error().code != ErrorCode::unsupported) return info.status();
      if (!info || !holds_real_numbers(tensor)) {
        import_.missing().add_port(port.name, info ? "it is complex or a resource" : info.error().message);
        continue;
      }
      const Shape shape = changing_shape(tensor, info->shape);
      arguments[places[i]].value = {builder, builder.input(port.name, info->type, shape, info->quantization)};
    }
    return arguments;
  }

  Status declare_outputs(GraphBuilder& builder, const std::vector<Binding>& results) {
    INLAY_ASSIGN(const auto places, places_of(signature_.outputs, subgraph_.outputs));
    for (std::size_t i = 0; i < places.size(); ++i) {
      const Binding& result = results[places[i]];
      const std::string& name = signature_.outputs[i].name;
      if (result.imaginary || !result.variable.empty())
        import_.missing().add_port(name, "it is complex or a resource");
      builder.output(name, result.value.id());
    }
    return {};
  }

  Status lower_into(GraphBuilder& builder) {
    INLAY_ASSIGN(const std::vector<Binding> arguments, declare_inputs(builder));
    INLAY_TRY(import_.spend(initial_.size()));
    Variables before;
    for (const auto& [name, initial] : initial_) {
      const ValueId start = builder.constant(initial);
      before[name] = {builder, changing_.contains(name) ? builder.variable(name, start) : start};
    }
    Variables after = before;
    const auto results = import_.call(signature_.subgraph, arguments, builder, after);
    if (results) INLAY_TRY(declare_outputs(builder, *results));
    if (!import_.missing().empty()) return import_.missing().report();
    INLAY_TRY(results);

    for (const auto& [name, start] : before) {
      const Term& end = after[name];
      if (end.id() == start.id() || changing_.insert(name).second) continue;
      if (end.shape().is_static() && end.shape() != start.shape())
        return unsupported("variable '", name, "' changes shape from ", start.shape(), " to ", end.shape());
      const Term stored = end.convert(start.form());
      builder.assign(start.id(), (end.shape().is_static() ? stored : stored.reshape({start.sizes()})).id());
    }
    return {};
  }

  static bool holds_real_numbers(const FileTensor& tensor) {
    return !tensor.is_complex() && tensor.type != schema::TensorType::resource;
  }

  Import& import_;
  const FileSignature& signature_;
  const FileSubgraph& subgraph_;
  std::map<std::string, TensorInfo> initial_;
  std::set<std::string> changing_;
};

/// The text of a metadata entry that is one short, perhaps padded, line; otherwise empty.
std::string short_line(Bytes data) {
  constexpr std::size_t longest = 256;
  if (data.size() > longest) return {};
  std::string line(reinterpret_cast<const char*>(data.data()), data.size());
  line.erase(line.find_last_not_of('\0') + 1);
  return std::all_of(line.begin(), line.end(), [](char c) { return c >= ' ' && c <= '~'; }) ? line : "";
}

void describe_model(const ModelFile& file, const FileSignature& signature, const SharedBytes& bytes,
                    ImportedModel& model) {
  model.format = "tflite";
  model.signature = signature.name;
  for (const FileSignature& other : file.signatures) model.signatures.emplace_back(other.name);
  if (!file.description.empty()) model.metadata.emplace_back("description", file.description);
  for (const FileMetadata& entry : file.metadata) {
    if (const std::string line = short_line(entry.data); !line.empty()) {
      model.metadata.emplace_back(entry.name, line);
    } else {
      model.extra_files.emplace_back(entry.name, SharedBytes{entry.data, bytes.owner});
    }
  }
  for (const FileMetadata& entry : zipped_files(bytes.bytes)) {
    model.extra_files.emplace_back(entry.name, SharedBytes{entry.data, bytes.owner});
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (model.graph[model.graph.inputs[i].value].shape.is_static()) continue;
    Shape shape;
    for (const auto dim : file.subgraphs[signature.subgraph].tensors[signature.inputs[i].tensor].shape) {
      shape.push_back(dim < 0 ? 1 : dim);
    }
    model.metadata.emplace_back("default_shape:" + signature.inputs[i].name, to_string(shape));
  }
}

}  // namespace
}  // namespace tflite

Result<ImportedModel> import_tflite(const ImportRequest& request) {
  tflite::FlatBuffer buffer(request.file.bytes);
  INLAY_ASSIGN(const tflite::ModelFile file, tflite::read_model_file(request.file.bytes, buffer));
  INLAY_ASSIGN(const tflite::FileSignature signature, tflite::choose_signature(file, request.signature));
  tflite::Import import(file, request.file);
  Result<Graph> graph = tflite::EntryPoint(import, signature).lower();
  // Options and quantisation are verified as they are read.
  if (buffer.damaged()) return tflite::damaged_file();
  ImportedModel model;
  INLAY_ASSIGN(model.graph, std::move(graph));
  tflite::describe_model(file, signature, request.file, model);
  return model;
}

}  // namespace inlay::detail
