#include "src/formats/onnx/attributes/subgraph.hpp"

#include <inlay/ops/control.hpp>

namespace inlay::detail::onnx {

Binding Arguments::add(const Call& call, Binding value, bool is_repeated) {
  if (value.sequence && value.sequence->items) {
    call.scope().session().spend(std::ssize(*value.sequence->items));
    // A trip that reads at a position of its own must not have to pack the items again.
    if (is_repeated) value.sequence = binding_of(with_packed(call, *value.sequence)).sequence;
  }
  return mapped(std::move(value), [&](const Term& tensor) {
    if (!tensor.is_constant() && places_.emplace(tensor.id(), tensors_.size()).second)
      tensors_.push_back(tensor);
    return tensor;
  });
}

Binding Arguments::inside(const Binding& value, GraphBuilder& builder, const Terms& stand_ins) const {
  return mapped(value, [&](const Term& tensor) {
    if (!tensor.is_constant()) return stand_ins[places_.at(tensor.id())];
    return &builder == &tensor.builder() ? tensor
                                         : Term(builder, builder.constant(TensorInfo(tensor.info())));
  });
}

Captures::Captures(const Call& call, const std::vector<const GraphProto*>& graphs, bool are_repeated)
    : call_(call) {
  for (const GraphProto* graph : graphs) {
    call.scope().session().spend(std::ssize(graph->captures));
    for (const std::string_view name : graph->captures) {
      if (!captured_.contains(name))
        captured_[name] = arguments_.add(call, call.scope().find(name), are_repeated);
    }
  }
}

Bindings Captures::lower_values(const GraphProto& graph, GraphBuilder& builder, const Bindings& inputs,
                                const Terms& arguments) const {
  require(graph.inputs.size() == inputs.size(), "the subgraph has ", graph.inputs.size(),
          " inputs where its node gives ", inputs.size());
  call_.scope().session().spend(std::ssize(arguments) / 32);
  Scope scope = call_.scope().nested(builder);
  for (std::size_t index = 0; index < inputs.size(); ++index)
    scope.bind(graph.inputs[index].name, inputs[index]);
  for (const std::string_view name : graph.captures)
    scope.bind(name, arguments_.inside(captured_.at(name), builder, arguments));
  Bindings outputs = scope.lower(graph);
  builder.name_nodes(call_.name());
  return outputs;
}

Terms Captures::lower(const GraphProto& graph, GraphBuilder& builder, const Terms& inputs,
                      const Terms& arguments) const {
  return tensors_of(call_, lower_values(graph, builder, bindings_of(inputs), arguments));
}

Subgraph::Subgraph(const Call& call) : call_(call) {
  builder_.name_nodes(call.name());
  call.scope().session().subgraphs[&builder_] = this;
}

Term Subgraph::input(DataType type, const Shape& shape) {
  Shape own = shape;
  for (std::int64_t& size : own) {
    if (size >= unknown_dim) continue;
    const auto [entry, fresh] = dimensions_.emplace(size, 0);
    if (fresh) entry->second = builder_.dimension();
    size = entry->second;
  }
  return {builder_, builder_.input(text(call_.name(), "/input_", builder_.graph().inputs.size()), type, own)};
}

Terms Subgraph::inputs_like(const Terms& outer) {
  Terms inputs;
  for (const Term& value : outer) inputs.push_back(input(value.type(), value.shape()));
  return inputs;
}

std::shared_ptr<const Graph> Subgraph::finish(const Terms& outputs) {
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    builder_.output(text(call_.name(), "/output_", index), outputs[index].id());
  }
  return std::make_shared<Graph>(unwrap(std::move(builder_).finish()));
}

Term Subgraph::draw(bool is_seeded) {
  // Large and odd, so that no run's trips meet another's.
  constexpr std::int64_t stride = 0x2545F4914F6CDD1D;
  while (draws_.size() < 2) {
    const Term outer = input(DataType::i64, {});
    draws_.push_back(trip_ ? outer * as_scalar(outer.list({stride})) + trip_ : outer);
  }
  return draws_[is_seeded ? 1 : 0];
}

void Subgraph::append_draws(GraphBuilder& outer, Terms& arguments) const {
  for (std::size_t index = 0; index < draws_.size(); ++index)
    arguments.push_back(next_draw(call_, outer, index == 1));
}

Term next_draw(const Call& call, GraphBuilder& builder, bool is_seeded) {
  const auto& subgraphs = call.scope().session().subgraphs;
  if (const auto found = subgraphs.find(&builder); found != subgraphs.end())
    return found->second->draw(is_seeded);
  const Term draw(builder, builder.variable(call.name() + "/draw", builder.scalar(DataType::i64, 0)));
  builder.assign(draw.id(), (draw + 1).id());
  return draw;
}

LoopOutputs emit_value_loop(const Call& call, const Term& trips, const Term& condition,
                            const Bindings& carried, const Terms& arguments,
                            FunctionRef<LoopOutputs(const TripInputs&)> body) {
  GraphBuilder& outer = (trips ? trips : condition).builder();
  std::vector<ValueType> assumed;
  for (const Binding& value : carried) assumed.push_back(ValueType::of(value));
  // Each round forgets something about a type, so this ends.
  for (;;) {
    Subgraph graph(call);
    TripInputs inputs{graph.trip_input(), graph.input(DataType::boolean, {})};
    for (const ValueType& type : assumed) {
      inputs.carried.push_back(
          type.collect([&](DataType element, const Shape& shape) { return graph.input(element, shape); }));
    }
    inputs.arguments = graph.inputs_like(arguments);
    LoopOutputs outputs = body(inputs);

    bool settled = true;
    for (std::size_t index = 0; index < carried.size(); ++index) {
      const ValueType common = assumed[index].either(ValueType::of(outputs.carried[index]));
      settled = settled && common == assumed[index];
      assumed[index] = common;
    }
    call.scope().session().spend(1 + std::ssize(carried) + std::ssize(outputs.stacked));
    if (!settled) continue;

    Terms given{trips, condition};
    Terms results{outputs.condition};
    for (std::size_t index = 0; index < carried.size(); ++index) {
      assumed[index].spread(call, outer, carried[index], given);
      assumed[index].spread(call, graph.builder(), outputs.carried[index], results);
    }
    const std::int64_t carried_count = std::ssize(results) - 1;
    given.insert(given.end(), arguments.begin(), arguments.end());
    graph.append_draws(outer, given);
    for (const Terms* list : {&outputs.stacked, &outputs.joined})
      results.insert(results.end(), list->begin(), list->end());
    const op::Loop loop{graph.finish(results), carried_count, std::ssize(outputs.joined)};
    results = emit_many(loop, given, static_cast<int>(results.size()) - 1);

    auto next = results.begin();
    for (std::size_t index = 0; index < carried.size(); ++index)
      outputs.carried[index] = assumed[index].collect([&](DataType, const Shape&) { return *next++; });
    for (Terms* list : {&outputs.stacked, &outputs.joined}) {
      for (Term& tensor : *list) tensor = *next++;
    }
    outputs.condition = {};
    return outputs;
  }
}

Terms emit_loop(const Call& call, const Term& trips, const Term& condition, const Terms& carried,
                const Terms& arguments, FunctionRef<Terms(const LoopBodyInputs&)> body) {
  const auto trip = [&](const TripInputs& in) -> LoopOutputs {
    const Terms outputs = body({in.trip, in.condition, tensors_of(call, in.carried), in.arguments});
    require(outputs.size() > carried.size(), "the body has too few outputs");
    const auto stacked = outputs.begin() + 1 + std::ssize(carried);
    return {outputs[0], bindings_of({outputs.begin() + 1, stacked}), {stacked, outputs.end()}};
  };
  const LoopOutputs results = emit_value_loop(call, trips, condition, bindings_of(carried), arguments, trip);
  Terms outputs = tensors_of(call, results.carried);
  outputs.insert(outputs.end(), results.stacked.begin(), results.stacked.end());
  return outputs;
}

Terms join_trips(const Call& call, const Term& trips, Bindings values,
                 FunctionRef<Terms(const Term& trip, const Bindings& values)> body) {
  Arguments arguments;
  for (Binding& value : values) value = arguments.add(call, value, true);
  const auto trip = [&](const TripInputs& in) -> LoopOutputs {
    Bindings inside;
    for (const Binding& value : values)
      inside.push_back(arguments.inside(value, in.trip.builder(), in.arguments));
    return {.condition = in.condition, .joined = body(in.trip, inside)};
  };
  return emit_value_loop(call, as_scalar(trips), {}, {}, arguments.tensors(), trip).joined;
}

}  // namespace inlay::detail::onnx
