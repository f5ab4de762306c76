#pragma once

#include <unordered_map>

#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/session.hpp"

namespace inlay::detail::onnx {

/// Where a graph stands among function calls and subgraphs.
struct Frame {
  int depth = 0;
  /// The innermost function around it, and the node that called that. Null in the main graph.
  const FunctionProto* function = nullptr;
  const Call* caller = nullptr;
  /// Whether its nodes go into the graph of a control operator.
  bool in_subgraph = false;
};

/// Thrown on reading a value whose node was not lowered. The cause is already in the session's
/// list of missing features.
class Unavailable : public std::exception {};

/// A node does not fit the values that it is given, which is a fault only if it runs.
class Misfit : public Refusal {
 public:
  using Refusal::Refusal;
};

/// The names of one graph or function body, and the lowering of its nodes into a builder.
class Scope {
 public:
  Scope(Session& session, GraphBuilder& builder, const Frame& frame = {});
  /// A scope for a subgraph of one of this scope's nodes. It starts without names.
  Scope nested(GraphBuilder& builder) const;

  Session& session() const { return session_; }
  GraphBuilder& builder() const { return builder_; }
  const Frame& frame() const { return frame_; }

  void bind(std::string_view name, Binding binding) { define(name, {.binding = std::move(binding)}); }
  void bind_unavailable(std::string_view name) { define(name, {.unavailable = true}); }
  const Binding& find(std::string_view name);
  /// Whether an initialiser is sure to be read only once in the whole import.
  bool has_one_reader(std::string_view name);
  /// The first node of this graph that has the value as an input. May be null.
  const NodeProto* first_reader(std::string_view name);

  /// Lowers a graph whose inputs and captures are bound, and gives its outputs. A node that needs something
  /// unsupported is noted and passed over with all that depends on it, so that one run finds the most.
  std::vector<Binding> lower(const GraphProto& graph);

 private:
  struct Entry {
    Binding binding;
    /// An initialiser that nothing has read yet.
    const TensorProto* stored = nullptr;
    bool unavailable = false;
  };

  void define(std::string_view name, Entry entry);
  Binding input_of(std::string_view name, const Callee& callee);
  void lower_node(const NodeProto& node, const std::string& name);
  Bindings outputs_of(const NodeProto& node, const std::string& name, const Callee& callee,
                      const Bindings& inputs);
  std::vector<Binding> expand_function(const Call& call, const FunctionProto& function,
                                       const std::vector<Binding>& inputs);
  std::string qualified(std::string_view name) const;

  Session& session_;
  GraphBuilder& builder_;
  Frame frame_;
  std::unordered_map<std::string_view, Entry> entries_;
  const GraphProto* graph_ = nullptr;
  /// Counted when first needed.
  std::unordered_map<std::string_view, int> readers_;
  std::unordered_map<std::string_view, const NodeProto*> first_readers_;
};

}  // namespace inlay::detail::onnx
