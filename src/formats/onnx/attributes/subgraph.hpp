#pragma once

#include "src/formats/onnx/attributes/values.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {

/// The tensors, constants apart, that a subgraph must take as inputs to see some values around it.
class Arguments {
 public:
  /// Gives the value as `inside` wants it. `is_repeated` says that the subgraph may run many times.
  Binding add(const Call& call, Binding value, bool is_repeated);
  const Terms& tensors() const { return tensors_; }
  /// A value that was added, in the graph where `stand_ins` stand for the tensors.
  Binding inside(const Binding& value, GraphBuilder& builder, const Terms& stand_ins) const;

 private:
  Terms tensors_;
  std::map<ValueId, std::size_t> places_;
};

/// The values around a node that its subgraphs read by name.
class Captures {
 public:
  Captures(const Call& call, const std::vector<const GraphProto*>& graphs, bool are_repeated = false);

  /// Those that are not constant, which a subgraph takes as inputs.
  const Terms& arguments() const { return arguments_.tensors(); }

  /// Lowers one of the graphs into `builder`. `arguments` stand there for those of this object, and `inputs`
  /// for the graph's own.
  Bindings lower_values(const GraphProto& graph, GraphBuilder& builder, const Bindings& inputs,
                        const Terms& arguments) const;
  /// The same for a graph of tensors.
  Terms lower(const GraphProto& graph, GraphBuilder& builder, const Terms& inputs,
              const Terms& arguments) const;

 private:
  const Call& call_;
  std::map<std::string_view, Binding> captured_;
  Arguments arguments_;
};

/// A graph that a control operator will own.
class Subgraph {
 public:
  explicit Subgraph(const Call& call);
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;
  ~Subgraph() { call_.scope().session().subgraphs.erase(&builder_); }

  GraphBuilder& builder() { return builder_; }
  Term input(DataType type, const Shape& shape);
  /// An input for each of the values of the graph around this one.
  Terms inputs_like(const Terms& outer);
  /// The first input of a loop's body.
  Term trip_input() { return trip_ = input(DataType::i64, {}); }
  std::shared_ptr<const Graph> finish(const Terms& outputs);

  /// See `next_draw`. The first call adds the last inputs, for which `append_draws` gives the arguments.
  Term draw(bool is_seeded);
  bool has_draws() const { return !draws_.empty(); }
  void append_draws(GraphBuilder& outer, Terms& arguments) const;

 private:
  const Call& call_;
  GraphBuilder builder_;
  /// From the outer graph's names for dimensions to this one's.
  std::map<std::int64_t, std::int64_t> dimensions_;
  Term trip_;
  /// For random operators without a seed, and with one.
  Terms draws_;
};

/// A draw for op::Noise that differs in each run, and on each trip of the loops around `builder`.
Term next_draw(const Call& call, GraphBuilder& builder, bool is_seeded);

struct TripInputs {
  Term trip;
  Term condition;
  Bindings carried;
  Terms arguments;
};

/// What one trip gives, or the whole loop.
struct LoopOutputs {
  Term condition;
  Bindings carried;
  Terms stacked;
  /// Concatenated along their first axis.
  Terms joined;
};

/// Adds a Loop. A carried dimension stays a number in the body only if every trip leaves it as it was.
LoopOutputs emit_value_loop(const Call& call, const Term& trips, const Term& condition,
                            const Bindings& carried, const Terms& arguments,
                            FunctionRef<LoopOutputs(const TripInputs&)> body);

struct LoopBodyInputs {
  Term trip;
  Term condition;
  Terms carried;
  Terms arguments;
};

/// The same for tensors. `body` gives the condition, the carried values, and the values to stack.
Terms emit_loop(const Call& call, const Term& trips, const Term& condition, const Terms& carried,
                const Terms& arguments, FunctionRef<Terms(const LoopBodyInputs&)> body);

/// Concatenates what `body` makes of `values` on each of so many trips.
Terms join_trips(const Call& call, const Term& trips, Bindings values,
                 FunctionRef<Terms(const Term& trip, const Bindings& values)> body);

}  // namespace inlay::detail::onnx
