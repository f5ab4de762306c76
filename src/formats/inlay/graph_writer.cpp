#include <map>

#include <inlay/detail/tensor/limits.hpp>

#include "src/formats/inlay/graph_io.hpp"
#include "src/formats/inlay/operators.hpp"

namespace inlay::detail::store {
namespace {

class GraphWriter final : public FieldVisitor {
 public:
  GraphWriter(SectionWriter& section, const Graph& graph, const LeftOut& left_out, int depth)
      : section_(section),
        graph_(graph),
        left_out_(left_out),
        depth_(depth),
        ids_(graph.values.size(), no_value) {}

  Result<Reference> write() {
    if (depth_ > max_nesting)
      return fail(ErrorCode::limit_exceeded, "subgraphs are nested more than ", max_nesting, " deep");
    INLAY_TRY(validate(graph_));
    SectionWriter::Table table = section_.table();
    for (const Port& port : graph_.inputs) add_value(port.value, true);
    std::vector<Reference> nodes;
    for (const Node& node : graph_.nodes) nodes.push_back(write_node(node));
    INLAY_TRY(status_);
    std::vector<Reference> initial_state;
    for (const TensorInfo& initial : graph_.initial_state)
      initial_state.push_back(write_value(initial, {}, true));
    table.set(schema::graph::inputs, write_ports(graph_.inputs));
    table.set(schema::graph::outputs, write_ports(graph_.outputs));
    return table.set(schema::graph::values, values_)
        .set(schema::graph::nodes, nodes)
        .set(schema::graph::dimension_names, section_.add(dimension_names_))
        .set(schema::graph::initial_state, initial_state)
        .finish();
  }

  void operator()(const char* name, std::int64_t& field) override {
    add_field(name, schema::field::integer, field);
  }
  void operator()(const char* name, float& field) override { add_field(name, schema::field::real, field); }
  void operator()(const char* name, std::string& field) override {
    add_field(name, schema::field::text, field);
  }
  void operator()(const char* name, std::vector<std::int64_t>& field) override {
    add_field(name, schema::field::integers, field);
  }
  void operator()(const char* name, std::shared_ptr<const Graph>& field) override {
    if (!field || !status_) return;
    const Result<Reference> subgraph = GraphWriter(section_, *field, left_out_, depth_ + 1).write();
    status_ = subgraph.status();
    if (subgraph) add_field(name, schema::field::graph, *subgraph);
  }

 private:
  template <class Kind, class Field>
  void add_field(const char* name, Kind kind, const Field& field) {
    fields_.push_back(section_.table()
                          .set(schema::field::name, name)
                          .set(schema::field::kind, kind.id)
                          .set(kind, field)
                          .finish());
  }

  Reference write_node(const Node& node) {
    const std::string_view name = node.op.traits().name;
    if (status_ && find_operator(name) == nullptr) {
      status_ = fail(ErrorCode::unsupported, "node '", node.name, "' cannot be saved: its operator ", name,
                     " is neither built in nor a CustomOperator");
    }
    fields_.clear();
    node.op.visit(*this);
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    for (const ValueId input : node.inputs) inputs.push_back(add_value(input, true));
    for (const ValueId output : node.outputs) outputs.push_back(add_value(output, false));
    return section_.table()
        .set(schema::node::name, node.name)
        .set(schema::node::op, name)
        .set(schema::node::fields, fields_)
        .set(schema::node::inputs, inputs)
        .set(schema::node::outputs, outputs)
        .finish();
  }

  std::vector<Reference> write_ports(const std::vector<Port>& ports) {
    std::vector<Reference> tables;
    for (const Port& port : ports) {
      tables.push_back(section_.table()
                           .set(schema::port::name, port.name)
                           .set(schema::port::value, add_value(port.value, true))
                           .finish());
    }
    return tables;
  }

  /// The value's number in the file. It is written when it is first met.
  ValueId add_value(ValueId id, bool with_shape) {
    if (id == no_value) return no_value;
    if (ids_[id] == no_value) {
      ids_[id] = static_cast<ValueId>(values_.size());
      values_.push_back(write_value(graph_[id], graph_[id].name, with_shape));
    }
    return ids_[id];
  }

  Reference write_value(const TensorInfo& value, std::string_view name, bool with_shape) {
    SectionWriter::Table table = section_.table();
    table.set(schema::value::name, name).set(schema::value::type, static_cast<std::int64_t>(value.type));
    if (with_shape && value.shape.has_rank()) {
      std::vector<std::int64_t> dims;
      for (const std::int64_t dim : value.shape) dims.push_back(stored_dimension(dim));
      table.set(schema::value::has_rank, 1).set(schema::value::shape, dims);
    }
    if (const Quantization* quantization = value.quantization.get()) {
      table.set(schema::value::quantization,
                section_.table()
                    .set(schema::quantization::scales, quantization->scales)
                    .set(schema::quantization::zero_points, quantization->zero_points)
                    .set(schema::quantization::axis, quantization->axis)
                    .set(schema::quantization::block, quantization->block)
                    .finish());
    }
    if (left_out_.contains(value.data.get())) {
      table.set(schema::value::elements, schema::elements::left_out);
    } else if (value.is_constant()) {
      const SharedBytes elements{{value.as<std::byte>(), value.view().bytes()}, value.data};
      table.set(schema::value::elements, schema::elements::stored)
          .set(schema::value::offset, section_.add(elements));
    }
    return table.finish();
  }

  std::int64_t stored_dimension(std::int64_t dim) {
    if (is_number(dim)) return dim;
    if (dim == unknown_dim || -2 - dim >= std::ssize(graph_.dimension_names)) return unknown_dim;
    const auto [entry, is_new] = dimensions_.emplace(dim, -2 - std::ssize(dimension_names_));
    if (is_new) dimension_names_.emplace_back(graph_.dimension_names[-2 - dim], "");
    return entry->second;
  }

  SectionWriter& section_;
  const Graph& graph_;
  const LeftOut& left_out_;
  int depth_;
  std::vector<ValueId> ids_;
  std::vector<Reference> values_;
  std::vector<Reference> fields_;
  std::map<std::int64_t, std::int64_t> dimensions_;
  TextPairs dimension_names_;
  Status status_;
};

}  // namespace

Result<Reference> write_graph(SectionWriter& section, const Graph& graph, const LeftOut& left_out) {
  return GraphWriter(section, graph, left_out, 0).write();
}

}  // namespace inlay::detail::store
