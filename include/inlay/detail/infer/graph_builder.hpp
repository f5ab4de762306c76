#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/graph/graph.hpp>

namespace inlay {

/// The stored form of a node's output, where the inputs do not decide it.
struct StoredAs {
  DataType type = DataType::f32;
  std::shared_ptr<const Quantization> quantization;
};

/// Builds a graph whose element types are data. Each node is checked and its outputs inferred as it is added,
/// and a node of small constants becomes a constant at once.
///
/// The first error sticks: later calls do nothing but return a placeholder, so a run of calls needs one check
/// of status() at its end. References to values last only until the next call that adds one.
class GraphBuilder {
 public:
  GraphBuilder() = default;

  /// Makes room for a graph of about this size.
  void reserve(std::size_t nodes, std::size_t values);

  /// A dimension that equals every other of the same name. An empty name gives one that is like no other.
  std::int64_t dimension(std::string_view name = {});
  ValueId input(std::string name, DataType type, const Shape& shape,
                std::shared_ptr<const Quantization> quantization = nullptr);
  void output(std::string name, ValueId value);

  /// A variable, with the constant that it starts as. Returns its value at the start of a run.
  ValueId variable(std::string name, ValueId initial);
  /// Sets what the next run will find in the variable that `variable` returned.
  void assign(ValueId variable, ValueId value);

  /// Shares `tensor.data`.
  ValueId constant(TensorInfo tensor);
  /// Copies the elements.
  ValueId constant(const AnyView& tensor, std::shared_ptr<const Quantization> quantization = nullptr);
  ValueId scalar(DataType type, double value);
  /// A constant list of int64.
  ValueId integers(const std::vector<std::int64_t>& list);

  /// Adds a node with one output.
  ValueId add(const Op& op, const std::vector<ValueId>& inputs);
  /// Adds a node whose output is quantised, or a Reinterpret.
  ValueId add(const Op& op, const std::vector<ValueId>& inputs, const StoredAs& stored);
  /// Adds a node with `count` outputs. `stored` is empty, or has an entry per output.
  std::vector<ValueId> add_many(const Op& op, const std::vector<ValueId>& inputs, int count,
                                std::span<const StoredAs> stored = {});

  /// Names the nodes that are added from now on.
  void name_nodes(std::string name) { node_name_ = std::move(name); }
  void name_value(ValueId value, std::string name);

  const Value& operator[](ValueId value) const;
  /// The node that computes `value`; null for inputs and constants.
  const Node* producer(ValueId value) const;
  const Graph& graph() const { return graph_; }

  const Status& status() const { return status_; }
  /// Records a failure of the caller's own, under the current node name. Returns a placeholder.
  ValueId refuse(const Status& failure);
  /// Returns the error and forgets it, so that an importer can go on to find everything that is missing.
  Status take_error();

  Result<Graph> finish() &&;

 private:
  struct Variable {
    Port before;
    ValueId initial = no_value;
    ValueId after = no_value;
  };

  ValueId push(TensorInfo info, NodeId producer);
  ValueId placeholder();
  bool contains(ValueId value) const;

  Graph graph_;
  std::vector<NodeId> producers_;
  std::vector<Variable> variables_;
  std::string node_name_;
  Status status_;
};

}  // namespace inlay
