#include <algorithm>
#include <map>
#include <set>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/detail/memory/zeros.hpp>
#include <inlay/detail/tensor/limits.hpp>
#include <inlay/ops/control.hpp>

#include "src/formats/inlay/graph_io.hpp"
#include "src/formats/inlay/operators.hpp"

namespace inlay::detail::store {
namespace {

template <class... Pieces>
Status invalid(const Pieces&... pieces) {
  return fail(ErrorCode::invalid_model, "the file is damaged: ", pieces...);
}

template <class... Pieces>
Status from_later_release(const Pieces&... pieces) {
  return fail(ErrorCode::unsupported, "the file may be from a later Inlay: this one does not know ",
              pieces...);
}

/// Builds a valid graph again through the shape rules, which give its nodes' outputs their shapes.
class Rebuilder {
 public:
  explicit Rebuilder(const Graph& graph) : graph_(graph), copies_(graph.values.size(), no_value) {}

  Result<Graph> rebuild() && {
    for (const Port& port : graph_.inputs) {
      const Value& value = graph_[port.value];
      Shape shape = value.shape;
      for (std::int64_t& dim : shape) dim = dimension(dim);
      map(port.value, builder_.input(port.name, value.type, shape, value.quantization));
    }
    for (const Node& node : graph_.nodes) INLAY_TRY(add(node));
    for (const Port& port : graph_.outputs) builder_.output(port.name, copy_of(port.value));
    INLAY_ASSIGN(Graph rebuilt, std::move(builder_).finish());
    rebuilt.initial_state = graph_.initial_state;
    for (const auto& [before, after] : dimensions_)
      rebuilt.dimension_names[-2 - after] = graph_.dimension_names[-2 - before];
    INLAY_TRY(validate(rebuilt));
    return rebuilt;
  }

 private:
  std::int64_t dimension(std::int64_t dim) {
    if (is_number(dim)) return dim;
    if (dim == unknown_dim || -2 - dim >= std::ssize(graph_.dimension_names)) return unknown_dim;
    const auto [entry, is_new] = dimensions_.emplace(dim, 0);
    if (is_new) entry->second = builder_.dimension();
    return entry->second;
  }

  Status add(const Node& node) {
    std::vector<ValueId> inputs;
    std::vector<StoredAs> stored;
    for (const ValueId input : node.inputs) inputs.push_back(copy_of(input));
    for (const ValueId output : node.outputs)
      stored.push_back({graph_[output].type, graph_[output].quantization});
    builder_.name_nodes(node.name);
    const std::vector<ValueId> outputs =
        builder_.add_many(node.op, inputs, static_cast<int>(stored.size()), stored);
    INLAY_TRY(builder_.status());
    if (outputs.size() != stored.size()) return invalid("node '", node.name, "' has too many outputs");
    for (std::size_t i = 0; i < outputs.size(); ++i) map(node.outputs[i], outputs[i]);
    return {};
  }

  void map(ValueId original, ValueId copy) {
    copies_[original] = copy;
    builder_.name_value(copy, graph_[original].name);
  }

  ValueId copy_of(ValueId original) {
    if (original == no_value) return no_value;
    if (copies_[original] == no_value) map(original, builder_.constant(graph_[original]));
    return copies_[original];
  }

  const Graph& graph_;
  GraphBuilder builder_;
  std::vector<ValueId> copies_;
  std::map<std::int64_t, std::int64_t> dimensions_;
};

using ReadSubgraph = FunctionRef<Result<Graph>(const FlatTable&)>;

/// Gives each attribute the first stored field of its name that is still unused. Those of nested structs can
/// share a name, and so go by their order.
class FieldReader final : public FieldVisitor {
 public:
  FieldReader(std::string_view op, const std::vector<FlatTable>& tables, ReadSubgraph read_subgraph)
      : op_(op), read_subgraph_(read_subgraph) {
    for (const FlatTable& table : tables) unused_.emplace_back(table[schema::field::name], table);
  }

  void operator()(const char* name, std::int64_t& field) override {
    const FlatTable stored = take(name, schema::field::integer.id);
    if (!stored) return;
    const std::int64_t number = stored[schema::field::integer];
    const std::optional<std::int64_t> last = last_enumerator(op_, name);
    if (last && (number < 0 || number > *last)) {
      status_ = from_later_release(name, ' ', number, " of ", op_);
    } else {
      field = number;
    }
  }
  void operator()(const char* name, float& field) override { read(name, schema::field::real, field); }
  void operator()(const char* name, std::string& field) override { read(name, schema::field::text, field); }
  void operator()(const char* name, std::vector<std::int64_t>& field) override {
    read(name, schema::field::integers, field);
  }
  void operator()(const char* name, std::shared_ptr<const Graph>& field) override {
    const FlatTable stored = take(name, schema::field::graph.id);
    if (!stored) return;
    Result<Graph> subgraph = read_subgraph_(stored[schema::field::graph]);
    status_ = subgraph.status();
    if (subgraph) field = std::make_shared<const Graph>(std::move(*subgraph));
  }

  Status status() const {
    if (!status_ || unused_.empty()) return status_;
    return from_later_release("the attribute '", unused_.front().first, "' of ", op_);
  }

 private:
  template <class Kind, class Field>
  void read(const char* name, Kind kind, Field& field) {
    if (const FlatTable stored = take(name, kind.id)) field = stored[kind];
  }

  /// No table if the file has none, which leaves the attribute at its default.
  FlatTable take(std::string_view name, int kind) {
    const auto found =
        std::find_if(unused_.begin(), unused_.end(), [&](const auto& entry) { return entry.first == name; });
    if (!status_ || found == unused_.end()) return {};
    const FlatTable table = found->second;
    unused_.erase(found);
    if (table[schema::field::kind] == kind) return table;
    status_ = invalid("the attribute '", name, "' of ", op_, " is of the wrong kind");
    return {};
  }

  std::string_view op_;
  ReadSubgraph read_subgraph_;
  std::vector<std::pair<std::string_view, FlatTable>> unused_;
  Status status_;
};

class GraphReader {
 public:
  GraphReader(SectionReader& section, const CustomOperators& operators, LeftOut* left_out)
      : section_(section), operators_(operators), left_out_(left_out) {}

  Result<Graph> read(const FlatTable& table, int depth) {
    if (depth > max_nesting)
      return fail(ErrorCode::limit_exceeded, "subgraphs are nested more than ", max_nesting, " deep");
    if (!table) return invalid("a graph is missing");
    Graph graph;
    for (const FlatTable& value : table[schema::graph::values]) {
      INLAY_ASSIGN(TensorInfo tensor, read_tensor(value));
      graph.values.push_back({std::move(tensor), std::string(value[schema::value::name])});
    }
    for (const FlatTable& value : table[schema::graph::initial_state]) {
      INLAY_ASSIGN(graph.initial_state.emplace_back(), read_tensor(value));
    }
    for (const FlatTable& node : table[schema::graph::nodes]) {
      INLAY_ASSIGN(Op op, read_operator(node, depth));
      graph.nodes.push_back({std::string(node[schema::node::name]), std::move(op), node[schema::node::inputs],
                             node[schema::node::outputs]});
    }
    graph.inputs = read_ports(table[schema::graph::inputs]);
    graph.outputs = read_ports(table[schema::graph::outputs]);
    for (const FlatTable& name : table[schema::graph::dimension_names])
      graph.dimension_names.emplace_back(name[schema::pair::key]);
    INLAY_TRY(section_.status());
    if (depth > 0 && !graph.initial_state.empty()) return invalid("a subgraph has variables");
    INLAY_TRY(validate(graph));
    return Rebuilder(graph).rebuild();
  }

 private:
  static std::vector<Port> read_ports(const std::vector<FlatTable>& tables) {
    std::vector<Port> ports;
    for (const FlatTable& table : tables) {
      const std::int64_t value = table[schema::port::value];
      ports.push_back({std::string(table[schema::port::name]),
                       std::in_range<ValueId>(value) ? static_cast<ValueId>(value) : no_value});
    }
    return ports;
  }

  Result<Op> read_operator(const FlatTable& node, int depth) {
    if (++nodes_ > max_nodes)
      return fail(ErrorCode::limit_exceeded, "the model has more than ", max_nodes, " nodes");
    const std::string_view name = node[schema::node::op];
    const Op* defaults = find_operator(name);
    if (defaults == nullptr) return from_later_release("the operator '", name, '\'');
    const auto read_subgraph = [&](const FlatTable& subgraph) { return read(subgraph, depth + 1); };
    FieldReader fields(name, node[schema::node::fields], read_subgraph);
    const Op op = defaults->visit(fields);
    INLAY_TRY(fields.status());
    return with_definition(op, operators_);
  }

  Result<TensorInfo> read_tensor(const FlatTable& table) {
    const std::int64_t type = table[schema::value::type];
    if (type < 0 || type >= data_type_count) return from_later_release("the element type ", type);
    TensorInfo tensor{static_cast<DataType>(type), table[schema::value::has_rank] != 0
                                                       ? Shape(table[schema::value::shape])
                                                       : Shape::unknown_rank()};
    if (const FlatTable stored = table[schema::value::quantization]) {
      const std::int64_t axis = stored[schema::quantization::axis];
      if (axis < 0 || axis > max_rank) return invalid("a quantisation has the axis ", axis);
      tensor.quantization = std::make_shared<const Quantization>(
          Quantization{stored[schema::quantization::scales], stored[schema::quantization::zero_points],
                       static_cast<int>(axis), stored[schema::quantization::block]});
    }
    if (table[schema::value::elements] != schema::elements::computed) {
      INLAY_ASSIGN(tensor.data, read_elements(table, tensor));
    }
    return tensor;
  }

  Result<std::shared_ptr<const void>> read_elements(const FlatTable& table, const TensorInfo& tensor) {
    const std::optional<std::size_t> size = byte_size(tensor.type, tensor.shape);
    if (!size || tensor.shape.too_long()) return invalid("a constant has the shape ", tensor.shape);
    const std::int64_t elements = table[schema::value::elements];
    if (elements == schema::elements::left_out && left_out_ != nullptr) {
      INLAY_ASSIGN(const SharedBytes zeros, zeros_.take(*size));
      left_out_->insert(zeros.bytes.data());
      return std::shared_ptr<const void>(zeros.owner, zeros.bytes.data());
    }
    if (elements != schema::elements::stored) return invalid("a constant has no elements");
    INLAY_ASSIGN(const SharedBytes blob,
                 section_.section().blob(table[schema::value::offset], static_cast<std::int64_t>(*size)));
    if (tensor.type == DataType::boolean) INLAY_TRY(check_booleans(blob.bytes));
    return std::shared_ptr<const void>(blob.owner, blob.bytes.data());
  }

  Status check_booleans(Bytes elements) {
    // Any number of constants may share their bytes.
    if (!booleans_.emplace(elements.data(), elements.size()).second) return {};
    boolean_bytes_ += elements.size();
    if (boolean_bytes_ > section_.section().header.size) return invalid("its boolean constants overlap");
    const auto is_boolean = [](std::byte element) { return element <= std::byte{1}; };
    return std::all_of(elements.begin(), elements.end(), is_boolean)
               ? Status()
               : invalid("a boolean is neither 0 nor 1");
  }

  SectionReader& section_;
  const CustomOperators& operators_;
  LeftOut* left_out_;
  Zeros zeros_;
  std::int64_t nodes_ = 0;
  std::set<std::pair<const std::byte*, std::size_t>> booleans_;
  std::uint64_t boolean_bytes_ = 0;
};

Status replace_subgraph(std::shared_ptr<const Graph>& subgraph) {
  INLAY_ASSIGN(Graph rebuilt, as_if_stored(*subgraph));
  subgraph = std::make_shared<const Graph>(std::move(rebuilt));
  return {};
}

}  // namespace

Result<Graph> read_graph(SectionReader& section, const FlatTable& table, const CustomOperators& operators,
                         LeftOut* left_out) {
  Result<Graph> graph = GraphReader(section, operators, left_out).read(table, 0);
  // A field that failed verification is the cause of whatever error followed.
  INLAY_TRY(section.status());
  return graph;
}

Result<Graph> as_if_stored(const Graph& graph) {
  Graph copy = graph;
  for (Node& node : copy.nodes) {
    if (const auto* choice = node.op.as<op::If>()) {
      op::If rebuilt = *choice;
      INLAY_TRY(replace_subgraph(rebuilt.then_branch));
      INLAY_TRY(replace_subgraph(rebuilt.else_branch));
      node.op = rebuilt;
    } else if (const auto* loop = node.op.as<op::Loop>()) {
      op::Loop rebuilt = *loop;
      INLAY_TRY(replace_subgraph(rebuilt.body));
      node.op = rebuilt;
    }
  }
  return Rebuilder(copy).rebuild();
}

}  // namespace inlay::detail::store
