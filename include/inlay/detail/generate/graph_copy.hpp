#pragma once

#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>

namespace inlay::detail {

/// Copies a graph's nodes into a builder, with other values in place of some of its own.
class GraphCopy {
 public:
  GraphCopy(const Graph& source, GraphBuilder& builder)
      : source_(source), builder_(builder), copies_(source.values.size(), no_value) {}

  /// What stands for a value of the source.
  ValueId operator[](ValueId original) {
    if (original == no_value) return no_value;
    if (copies_[original] == no_value) copies_[original] = builder_.constant(source_[original]);
    return copies_[original];
  }
  void replace(ValueId original, ValueId copy) { copies_[original] = copy; }
  bool is_replaced(const Node& node) const {
    return node.outputs.size() == 1 && copies_[node.outputs[0]] != no_value;
  }

  /// A shape of the source, with its named dimensions under the builder's numbers.
  Shape shape_of(ValueId original) {
    Shape shape = source_[original].shape;
    for (std::int64_t& dim : shape) {
      if (dim >= unknown_dim) continue;
      const bool is_named = -2 - dim < std::ssize(source_.dimension_names);
      dim = is_named ? builder_.dimension(source_.dimension_names[-2 - dim]) : unknown_dim;
    }
    return shape;
  }

  ValueId add_input(const Port& port) {
    const Value& value = source_[port.value];
    return copies_[port.value] =
               builder_.input(port.name, value.type, shape_of(port.value), value.quantization);
  }

  std::vector<ValueId> inputs_of(const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back((*this)[input]);
    return inputs;
  }

  /// The node on other inputs. What stands for its outputs is left as it was.
  std::vector<ValueId> repeat(const Node& node, const std::vector<ValueId>& inputs) {
    std::vector<StoredAs> stored;
    for (const ValueId output : node.outputs)
      stored.push_back({source_[output].type, source_[output].quantization});
    builder_.name_nodes(node.name);
    return builder_.add_many(node.op, inputs, static_cast<int>(stored.size()), stored);
  }

  void add(const Node& node) {
    const std::vector<ValueId> outputs = repeat(node, inputs_of(node));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      copies_[node.outputs[i]] = outputs[i];
      builder_.name_value(outputs[i], source_[node.outputs[i]].name);
    }
  }

  /// Adds each node that is not replaced already, unless `instead` gives a value for its one output.
  void add_nodes(FunctionRef<ValueId(const Node&)> instead) {
    for (const Node& node : source_.nodes) {
      if (is_replaced(node)) continue;
      builder_.name_nodes(node.name);
      const ValueId other = node.outputs.size() == 1 ? instead(node) : no_value;
      other != no_value ? replace(node.outputs[0], other) : add(node);
    }
  }

  /// The source's variables, which `assign_variables` completes once the nodes are there.
  void add_variables() {
    for (std::size_t i = 0; i < source_.initial_state.size(); ++i) {
      const Port& port = source_.inputs[source_.inputs.size() - source_.initial_state.size() + i];
      variables_.push_back(builder_.variable(port.name, builder_.constant(source_.initial_state[i])));
      replace(port.value, variables_.back());
    }
  }
  void assign_variables() {
    for (std::size_t i = 0; i < variables_.size(); ++i)
      builder_.assign(variables_[i],
                      (*this)[source_.outputs[source_.outputs.size() - variables_.size() + i].value]);
  }

  /// All of the source with its own ports, as `add_nodes` changes it.
  void add_all(FunctionRef<ValueId(const Node&)> instead) {
    const std::size_t variables = source_.initial_state.size();
    for (std::size_t i = 0; i + variables < source_.inputs.size(); ++i) add_input(source_.inputs[i]);
    add_variables();
    add_nodes(instead);
    for (std::size_t i = 0; i + variables < source_.outputs.size(); ++i)
      builder_.output(source_.outputs[i].name, (*this)[source_.outputs[i].value]);
    assign_variables();
  }

 private:
  const Graph& source_;
  GraphBuilder& builder_;
  std::vector<ValueId> copies_;
  std::vector<ValueId> variables_;
};

}  // namespace inlay::detail
