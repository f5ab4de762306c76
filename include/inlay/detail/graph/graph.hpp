#pragma once

#include <span>
#include <string>
#include <vector>

#include <inlay/detail/graph/op.hpp>
#include <inlay/detail/graph/value.hpp>

namespace inlay {

struct Node {
  std::string name;  ///< The model's own name for the node that this one came from.
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  /// `no_value` where an optional input is absent.
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : no_value; }
};

/// An input or output of a graph.
struct Port {
  std::string name;
  ValueId value = no_value;
};

/// Nodes in an order in which they can run. Each value is an input, a constant, or the output of one node.
/// A subgraph sees nothing of its parent but its inputs.
class Graph {
 public:
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The names of dimensions -2, -3, ...; empty for those that the model did not name.
  std::vector<std::string> dimension_names;
  /// One constant per variable. The last inputs and the last outputs, that many of each, are the variables
  /// before and after a run, and are hidden from the application.
  std::vector<TensorInfo> initial_state;

  const Value& operator[](ValueId id) const { return values[id]; }
};

/// Who writes and who reads each value of a graph, at the time it is made.
class GraphIndex {
 public:
  explicit GraphIndex(const Graph& graph);

  /// `no_node` for inputs and constants.
  NodeId producer(ValueId value) const { return producers_[value]; }
  /// In order, with a node listed once for each input that is `value`.
  std::span<const NodeId> readers(ValueId value) const {
    return std::span(readers_).subspan(first_reader_[value], first_reader_[value + 1] - first_reader_[value]);
  }
  bool is_output(ValueId value) const { return outputs_[value] != 0; }
  /// The node that alone reads `value`, once; `no_node` if there are others or the graph exposes it.
  NodeId only_reader(ValueId value) const {
    return readers(value).size() == 1 && !is_output(value) ? readers(value)[0] : no_node;
  }

 private:
  std::vector<NodeId> producers_;
  std::vector<NodeId> readers_;
  std::vector<std::size_t> first_reader_;
  std::vector<char> outputs_;
};

/// Checks the structure of a graph: indices, order, single producers, constants and quantisation.
Status validate(const Graph& graph);

/// A listing with one node per line.
std::string to_string(const Graph& graph);

}  // namespace inlay
