#pragma once

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/limits.hpp>

namespace inlay {

namespace detail {

class FieldPrinter final : public FieldVisitor {
 public:
  void operator()(const char* name, std::int64_t& field) override { add(name, text(field)); }
  void operator()(const char* name, float& field) override { add(name, text(field)); }
  void operator()(const char* name, std::string& field) override {
    add(name, text(field.size(), ':', field));
  }
  void operator()(const char* name, std::vector<std::int64_t>& field) override {
    std::string list;
    for (const std::int64_t item : field) list += text(list.empty() ? "" : " ", item);
    add(name, text('[', list, ']'));
  }
  void operator()(const char* name, std::shared_ptr<const Graph>& field) override {
    add(name, text('<', field ? field->nodes.size() : 0, " nodes>"));
  }

  std::string printed;

 private:
  void add(const char* name, const std::string& value) {
    printed += text(printed.empty() ? "" : ", ", name, '=', value);
  }
};

inline Status validate_value(const Value& value) {
  if (static_cast<int>(value.type) >= detail::data_type_count || is_too_large(value.type, value.shape) ||
      (value.is_constant() && !value.shape.is_static())) {
    return fail(ErrorCode::invalid_model, "value '", value.name, "' has an impossible type or shape");
  }
  return value.quantization ? check_quantization(*value.quantization, value.type, value.shape) : Status();
}

}  // namespace detail

INLAY_INLINE std::vector<std::int64_t> TensorInfo::integers() const {
  std::vector<std::int64_t> list(static_cast<std::size_t>(shape.count()));
  for (std::size_t i = 0; i < list.size(); ++i)
    list[i] = element_as_integer(type, data.get(), static_cast<std::int64_t>(i));
  return list;
}

INLAY_INLINE std::string to_string(const Op& op) {
  detail::FieldPrinter printer;
  op.visit(printer);
  return detail::text(op.traits().name, '(', printer.printed, ')');
}

INLAY_INLINE GraphIndex::GraphIndex(const Graph& graph)
    : producers_(graph.values.size(), no_node),
      first_reader_(graph.values.size() + 1),
      outputs_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != no_value) ++first_reader_[input + 1];
    }
  }
  for (std::size_t i = 1; i < first_reader_.size(); ++i) first_reader_[i] += first_reader_[i - 1];
  readers_.resize(first_reader_.back());
  std::vector<std::size_t> next(first_reader_);
  for (NodeId id = 0; id < static_cast<NodeId>(graph.nodes.size()); ++id) {
    for (const ValueId input : graph.nodes[id].inputs) {
      if (input != no_value) readers_[next[input]++] = id;
    }
    for (const ValueId output : graph.nodes[id].outputs) producers_[output] = id;
  }
  for (const Port& port : graph.outputs) outputs_[port.value] = 1;
}

INLAY_INLINE Status validate(const Graph& graph) {
  std::vector<char> defined(graph.values.size());
  for (std::size_t id = 0; id < defined.size(); ++id) {
    INLAY_TRY(detail::validate_value(graph.values[id]));
    defined[id] = graph.values[id].is_constant() ? 1 : 0;
  }
  const auto exists = [&](ValueId id) { return id >= 0 && static_cast<std::size_t>(id) < defined.size(); };
  const auto define = [&](ValueId id, const std::string& by) -> Status {
    if (!exists(id) || defined[id] != 0)
      return fail(ErrorCode::invalid_model, '\'', by, "' defines a value that is missing or already defined");
    defined[id] = 1;
    return {};
  };
  const auto read = [&](ValueId id, const std::string& by) -> Status {
    if (exists(id) && defined[id] != 0) return {};
    return fail(ErrorCode::invalid_model, '\'', by, "' reads a value that nothing before it defines");
  };
  for (const Port& port : graph.inputs) INLAY_TRY(define(port.value, port.name));
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != no_value) INLAY_TRY(read(input, node.name));
    }
    for (const ValueId output : node.outputs) INLAY_TRY(define(output, node.name));
  }
  for (const Port& port : graph.outputs) INLAY_TRY(read(port.value, port.name));

  const std::size_t variables = graph.initial_state.size();
  if (variables > graph.inputs.size() || variables > graph.outputs.size()) {
    return fail(ErrorCode::invalid_model, "the graph has more variables than inputs or outputs");
  }
  for (std::size_t i = 0; i < variables; ++i) {
    const TensorInfo& initial = graph.initial_state[i];
    const Port& before = graph.inputs[graph.inputs.size() - variables + i];
    const Port& after = graph.outputs[graph.outputs.size() - variables + i];
    if (!initial.is_constant() || !byte_size(initial.type, initial.shape) ||
        initial.type != graph[before.value].type || initial.type != graph[after.value].type) {
      return fail(ErrorCode::invalid_model, "variable '", before.name,
                  "' needs a constant start and one type throughout");
    }
  }
  return {};
}

INLAY_INLINE std::string to_string(const Graph& graph) {
  const auto describe = [&](ValueId id) {
    if (id == no_value) return std::string("-");
    const Value& value = graph[id];
    return detail::text(value.is_constant() ? '#' : '%', id, ':', value.is_quantized() ? "q" : "", value.type,
                        value.shape);
  };
  std::string listing;
  for (const Port& port : graph.inputs)
    listing += detail::text("input ", port.name, " = ", describe(port.value), '\n');
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) listing += describe(output) + ' ';
    listing += detail::text("= ", node.op.label());
    for (const ValueId input : node.inputs) listing += ' ' + describe(input);
    listing += detail::text("  ", node.op, "  ", node.name, '\n');
  }
  for (const Port& port : graph.outputs)
    listing += detail::text("output ", port.name, " = ", describe(port.value), '\n');
  return listing;
}

}  // namespace inlay
