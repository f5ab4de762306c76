#include <new>
#include <unordered_set>

#include <protozero/exception.hpp>

#include "src/formats/common/importers.hpp"
#include "src/formats/onnx/attributes/values.hpp"
#include "src/formats/onnx/ml/labels.hpp"
#include "src/formats/onnx/scope.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::onnx {
namespace {

/// Exporters write these for "any size", without meaning that two such dimensions are equal.
bool is_placeholder(std::string_view name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None" || name == "dynamic";
}

/// The inputs' dimensions that have names. Each is a dimension of its own, since exporters give one name to
/// sizes that differ.
using NamedDimensions = std::vector<std::pair<std::string_view, std::int64_t>>;

Shape declared_shape(GraphBuilder& builder, const ValueInfoProto& input, NamedDimensions& named) {
  if (!input.shape) return Shape::unknown_rank();
  if (input.shape->size() > max_rank) {
    over_limit("input '", input.name, "' has more than ", max_rank, " dimensions");
  }
  Shape shape;
  std::unordered_set<std::string_view> used;
  for (const DimensionProto& dimension : *input.shape) {
    std::int64_t size = dimension.size;
    if (!is_number(size)) {
      size = builder.dimension();
      // A name that one tensor repeats is a placeholder too, more often than not.
      if (!is_placeholder(dimension.name) && used.insert(dimension.name).second)
        named.emplace_back(dimension.name, size);
    }
    shape.push_back(size);
  }
  return shape;
}

/// Nothing, with a note in the list of missing features, if an application could not pass the value.
std::optional<DataType> port_type(Session& session, const ValueInfoProto& port, const char* role) {
  try {
    if (!port.other_kind.empty()) unsupported(port.other_kind);
    require(port.type != 0, role, " '", port.name, "' has no element type");
    return ElementType::whole(port.type);
  } catch (const Refusal& refusal) {
    if (refusal.error().code != ErrorCode::unsupported) throw;
    session.missing_features.add(text(refusal.error().message, " for ", role, " '", port.name, "'"));
    return std::nullopt;
  }
}

/// An input for each initialiser that is listed among the inputs too, unless no caller could give it.
Graph find_defaults(const GraphProto& graph) {
  std::unordered_map<std::string_view, const TensorProto*> stored;
  for (const TensorProto& initializer : graph.initializers) stored.emplace(initializer.name, &initializer);
  GraphBuilder builder;
  for (const ValueInfoProto& input : graph.inputs) {
    const auto initializer = stored.extract(input.name);
    if (initializer.empty()) continue;
    try {
      NamedDimensions ignored;
      const DataType type = ElementType::whole(initializer.mapped()->type);
      builder.input(std::string(input.name), type, declared_shape(builder, input, ignored));
      unwrap(builder.take_error());
    } catch (const Refusal&) {
      continue;
    }
  }
  return unwrap(std::move(builder).finish());
}

void bind_replaced(Scope& scope, const Graph& defaults, const std::vector<std::string>& replaced) {
  const std::unordered_set<std::string_view> names(replaced.begin(), replaced.end());
  GraphBuilder& builder = scope.builder();
  for (const Port& port : defaults.inputs) {
    if (!names.contains(port.name)) continue;
    const Value& value = defaults[port.value];
    scope.bind(port.name,
               {Term(builder, builder.input(port.name, value.type, common_shape(value.shape, value.shape)))});
  }
}

void bind_inputs(Scope& scope, const GraphProto& graph, NamedDimensions& named) {
  std::unordered_set<std::string_view> weights;
  for (const TensorProto& initializer : graph.initializers) weights.insert(initializer.name);
  GraphBuilder& builder = scope.builder();
  for (const ValueInfoProto& input : graph.inputs) {
    require(!input.name.empty(), "an input of the graph has no name");
    if (weights.contains(input.name)) continue;
    if (const std::optional<DataType> type = port_type(scope.session(), input, "input")) {
      const Shape shape = declared_shape(builder, input, named);
      scope.bind(input.name, {Term(builder, builder.input(std::string(input.name), *type, shape))});
    } else {
      scope.bind_unavailable(input.name);
    }
  }
}

void lower_main_graph(Scope& scope, const GraphProto& graph) {
  require(!graph.outputs.empty(), "the graph has no outputs");
  Session& session = scope.session();
  GraphBuilder& builder = scope.builder();
  std::vector<std::optional<DataType>> declared;
  for (const ValueInfoProto& output : graph.outputs) {
    const bool typed = output.type != 0 || !output.other_kind.empty();
    declared.push_back(typed ? port_type(session, output, "output") : std::nullopt);
  }
  const std::vector<Binding> outputs = scope.lower(graph);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const std::string name(graph.outputs[index].name);
    Term term = outputs[index].term;
    require(static_cast<bool>(term), "output '", name, "' is not a tensor");
    if (outputs[index].is_present) term = asserted(outputs[index].is_present, "the optional is empty", term);
    const DataType type = declared[index].value_or(term.type());
    require(type == term.type(), "output '", name, "' is declared as ", type, " and computed as ",
            term.type());
    builder.output(name, term.id());
  }
}

void describe(const ModelProto& model, const GraphProto& graph, const SharedBytes& file,
              ImportedModel& imported) {
  const auto note = [&](std::string key, std::string_view value) {
    if (!value.empty()) imported.metadata.emplace_back(std::move(key), value);
  };
  note("name", graph.name);
  note("producer", model.producer);
  note("producer_version", model.producer_version);
  note("domain", model.domain);
  note("version", model.model_version != 0 ? text(model.model_version) : "");
  note("description", model.description);
  note("ir_version", text(model.ir_version));
  for (const auto& [domain, version] : model.opsets) {
    note(domain.empty() ? "opset" : text("opset ", domain), text(version));
  }
  for (const auto& [key, value] : model.metadata) {
    // Longer entries, such as a vocabulary, are files and no description.
    constexpr std::size_t longest_note = 4096;
    if (value.size() <= longest_note) note(std::string(key), value);
    imported.extra_files.emplace_back(key, part_of(file, std::as_bytes(std::span(value))));
  }
}

Result<ImportedModel> import_model(const ImportRequest& request) {
  const std::span<const std::byte> bytes = request.file.bytes;
  ModelProto model = decode_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  if (!model.graph) return fail(ErrorCode::invalid_model, "the file is not an ONNX model: it holds no graph");

  Session session(model, TensorLoader(request), request.operators);
  session.missing_features.copy_to(request.lacking);
  const auto labels = index_labels(*model.graph, session.missing_features);
  session.survey(*model.graph);
  GraphBuilder builder;
  NamedDimensions named;
  ImportedModel imported{.format = "onnx", .defaults = find_defaults(*model.graph)};
  try {
    Scope scope(session, builder);
    bind_inputs(scope, *model.graph, named);
    bind_replaced(scope, imported.defaults, request.replaced);
    lower_main_graph(scope, *model.graph);
  } catch (const Unavailable&) {
    return session.missing_features.report();
  } catch (const Refusal&) {
    if (session.missing_features.empty()) throw;
  }
  if (!session.missing_features.empty()) return session.missing_features.report();

  INLAY_ASSIGN(imported.graph, std::move(builder).finish());
  for (const auto& [name, dimension] : named) imported.graph.dimension_names[-2 - dimension] = name;
  describe(model, *model.graph, request.file, imported);
  imported.metadata.insert(imported.metadata.end(), labels.begin(), labels.end());
  for (const auto& file : session.tensors.external().files()) imported.external_files.push_back(file.first);
  return imported;
}

}  // namespace
}  // namespace inlay::detail::onnx

namespace inlay::detail {

Result<ImportedModel> import_onnx(const ImportRequest& request) {
  try {
    return onnx::import_model(request);
  } catch (const onnx::Refusal& refusal) {
    return refusal.error();
  } catch (const protozero::end_of_buffer_exception&) {
    return fail(ErrorCode::invalid_model, "the file is not a valid ONNX model: it is cut short or damaged");
  } catch (const protozero::exception&) {
    return fail(ErrorCode::invalid_model, "the file is not a valid ONNX model: its encoding is damaged");
  } catch (const std::bad_alloc&) {
    return fail(ErrorCode::out_of_memory, "there is not enough memory to import the model");
  } catch (const std::exception& error) {
    return fail(ErrorCode::internal, "the ONNX importer failed: ", error.what());
  }
}

}  // namespace inlay::detail
