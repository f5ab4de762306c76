#pragma once

#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {

/// The values around a node that its subgraphs read by name.
class Captures {
 public:
  Captures(const Call& call, const std::vector<const GraphProto*>& graphs);

  /// Those that are not constant, which a subgraph takes as inputs.
  const Terms& arguments() const { return arguments_; }

  /// Lowers one of the graphs into `builder`. `arguments` stand there for those of this object, and `inputs`
  /// for the graph's own.
  Terms lower(const GraphProto& graph, GraphBuilder& builder, const Terms& inputs,
              const Terms& arguments) const;

 private:
  struct Captured {
    Binding binding;
    /// Its place among the arguments; -1 for a constant.
    std::ptrdiff_t argument = -1;
  };

  const Call& call_;
  std::map<std::string_view, Captured> captured_;
  Terms arguments_;
};

/// A graph that a control operator will own.
class Subgraph {
 public:
  explicit Subgraph(const Call& call) : name_(call.name()) { builder_.name_nodes(name_); }

  GraphBuilder& builder() { return builder_; }
  Term input(DataType type, const Shape& shape);
  /// An input for each of the values of the graph around this one.
  Terms inputs_like(const Terms& outer);
  std::shared_ptr<const Graph> finish(const Terms& outputs);

 private:
  std::string name_;
  GraphBuilder builder_;
  /// From the outer graph's names for dimensions to this one's.
  std::map<std::int64_t, std::int64_t> dimensions_;
};

struct LoopBodyInputs {
  Term trip;
  Term condition;
  Terms carried;
  Terms arguments;
};

/// Adds a Loop whose `body` gives the condition, the carried values, and the values to stack.
/// A carried dimension stays a number in the body only if every trip leaves it as it was.
Terms emit_loop(const Call& call, const Term& trips, const Term& condition, const Terms& carried,
                const Terms& arguments, FunctionRef<Terms(const LoopBodyInputs&)> body);

}  // namespace inlay::detail::onnx
