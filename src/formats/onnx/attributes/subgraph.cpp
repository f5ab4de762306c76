#include "src/formats/onnx/attributes/subgraph.hpp"

#include <inlay/ops/control.hpp>

namespace inlay::detail::onnx {
namespace {

/// What two shapes agree on, with every dimension a number or unknown.
Shape common_shape(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::unknown_rank();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis] || !is_number(a[axis])) common[axis] = unknown_dim;
  }
  return common;
}

}  // namespace

Captures::Captures(const Call& call, const std::vector<const GraphProto*>& graphs) : call_(call) {
  for (const GraphProto* graph : graphs) {
    call.scope().session().spend(std::ssize(graph->captures));
    for (const std::string_view name : graph->captures) {
      const auto [entry, fresh] = captured_.insert({name, {call.scope().find(name)}});
      const Term& term = entry->second.binding.term;
      if (!fresh || !term || term.is_constant()) continue;
      entry->second.argument = std::ssize(arguments_);
      arguments_.push_back(term);
    }
  }
}

Terms Captures::lower(const GraphProto& graph, GraphBuilder& builder, const Terms& inputs,
                      const Terms& arguments) const {
  require(graph.inputs.size() == inputs.size(), "the subgraph has ", graph.inputs.size(),
          " inputs where its node gives ", inputs.size());
  Scope scope = call_.scope().nested(builder);
  for (std::size_t index = 0; index < inputs.size(); ++index)
    scope.bind(graph.inputs[index].name, {inputs[index]});
  for (const std::string_view name : graph.captures) {
    auto [binding, argument] = captured_.at(name);
    if (argument >= 0) {
      binding.term = arguments[argument];
    } else if (&builder != &call_.scope().builder()) {
      if (binding.sequence) unsupported("a sequence that a subgraph reads");
      if (binding.term) binding.term = Term(builder, builder.constant(TensorInfo(binding.term.info())));
    }
    scope.bind(name, std::move(binding));
  }
  Terms outputs;
  for (const Binding& output : scope.lower(graph)) {
    if (!output.term) unsupported("a subgraph output that is not a tensor");
    outputs.push_back(output.term);
  }
  builder.name_nodes(call_.name());
  return outputs;
}

Term Subgraph::input(DataType type, const Shape& shape) {
  Shape own = shape;
  for (std::int64_t& size : own) {
    if (size >= unknown_dim) continue;
    const auto [entry, fresh] = dimensions_.emplace(size, 0);
    if (fresh) entry->second = builder_.dimension();
    size = entry->second;
  }
  return {builder_, builder_.input(text(name_, "/input_", builder_.graph().inputs.size()), type, own)};
}

Terms Subgraph::inputs_like(const Terms& outer) {
  Terms inputs;
  for (const Term& value : outer) inputs.push_back(input(value.type(), value.shape()));
  return inputs;
}

std::shared_ptr<const Graph> Subgraph::finish(const Terms& outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    builder_.output(text(name_, "/output_", index), outputs[index].id());
  }
  return std::make_shared<Graph>(unwrap(std::move(builder_).finish()));
}

Terms emit_loop(const Call& call, const Term& trips, const Term& condition, const Terms& carried,
                const Terms& arguments, FunctionRef<Terms(const LoopBodyInputs&)> body) {
  std::vector<Shape> assumed;
  for (const Term& value : carried) assumed.push_back(common_shape(value.shape(), value.shape()));
  // Each round forgets something about a shape, so this ends.
  for (;;) {
    Subgraph graph(call);
    LoopBodyInputs inputs{graph.input(DataType::i64, {}), graph.input(DataType::boolean, {})};
    for (std::size_t index = 0; index < carried.size(); ++index) {
      inputs.carried.push_back(graph.input(carried[index].type(), assumed[index]));
    }
    inputs.arguments = graph.inputs_like(arguments);
    const Terms outputs = body(inputs);
    require(outputs.size() > carried.size(), "the body has too few outputs");

    bool settled = true;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      const Shape common = common_shape(assumed[index], outputs[index + 1].shape());
      settled = settled && common == assumed[index];
      assumed[index] = common;
    }
    call.scope().session().spend(std::ssize(outputs));
    if (!settled) continue;

    Terms given{trips, condition};
    given.insert(given.end(), carried.begin(), carried.end());
    given.insert(given.end(), arguments.begin(), arguments.end());
    const int count = static_cast<int>(outputs.size()) - 1;
    return emit_many(op::Loop{graph.finish(outputs), std::ssize(carried)}, given, count);
  }
}

}  // namespace inlay::detail::onnx
