#include <inlay/ops/control.hpp>

#include "src/formats/onnx/attributes/appending.hpp"
#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

Terms joined(Terms first, const Terms& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Ends a subgraph that cannot run on the shapes it is given. It is at fault only in a run that enters it.
Terms failing(GraphBuilder& builder, const Misfit& misfit, const Terms& outputs) {
  const Term never(builder, builder.scalar(DataType::boolean, 0));
  return emit_many(op::Assert{text("the subgraph cannot run: ", misfit.error())}, joined({never}, outputs),
                   static_cast<int>(outputs.size()));
}

/// One branch of an If.
struct Branch {
  Branch(const Call& call, const Captures& captures, const GraphProto& source) : graph(call) {
    require(std::ssize(source.outputs) == call.output_count(),
            "each branch must have as many outputs as the node");
    try {
      outputs = captures.lower_values(source, graph.builder(), {}, graph.inputs_like(captures.arguments()));
    } catch (const Misfit& cause) {
      graph.builder().name_nodes(call.name());
      misfit = cause;
      outputs.resize(source.outputs.size());
    }
  }

  std::shared_ptr<const Graph> finish(const Call& call, const std::vector<ValueType>& types) {
    Terms tensors;
    for (std::size_t index = 0; index < types.size(); ++index)
      types[index].spread(call, graph.builder(), outputs[index], tensors);
    return graph.finish(misfit ? failing(graph.builder(), *misfit, tensors) : tensors);
  }

  Subgraph graph;
  Bindings outputs;
  std::optional<Misfit> misfit;
};

Bindings if_op(const Call& call) {
  const Term condition = as_scalar(call.input(0));
  require(condition.type() == DataType::boolean, "the condition must be a boolean");
  const GraphProto& then_source = call.graph("then_branch");
  const GraphProto& else_source = call.graph("else_branch");
  if (condition.is_constant()) {
    const GraphProto& taken = condition.info().real() != 0 ? then_source : else_source;
    const Captures captures(call, {&taken});
    return captures.lower_values(taken, condition.builder(), {}, captures.arguments());
  }
  const Captures captures(call, {&then_source, &else_source});
  Branch a(call, captures, then_source);
  Branch b(call, captures, else_source);
  if (a.misfit && b.misfit) throw Misfit(*a.misfit);
  std::vector<ValueType> types;
  types.reserve(a.outputs.size());
  for (std::size_t index = 0; index < a.outputs.size(); ++index) {
    types.push_back(ValueType::of((a.misfit ? b : a).outputs[index])
                        .either(ValueType::of((b.misfit ? a : b).outputs[index])));
  }
  if (a.graph.has_draws() != b.graph.has_draws()) (a.graph.has_draws() ? b : a).graph.draw(false);
  Terms inputs = joined({condition}, captures.arguments());
  a.graph.append_draws(condition.builder(), inputs);
  const op::If choice{a.finish(call, types), b.finish(call, types)};
  const Terms results = emit_many(choice, inputs, static_cast<int>(choice.then_branch->outputs.size()));
  auto next = results.begin();
  Bindings outputs;
  for (const ValueType& type : types)
    outputs.push_back(type.collect([&](DataType, const Shape&) { return *next++; }));
  return outputs;
}

/// A body may declare its trip number or condition as a list of one.
Term as_declared(const Term& scalar, const GraphProto& body, std::size_t index) {
  const auto& shape = body.inputs[index].shape;
  return shape && shape->size() == 1 ? as_list(scalar) : scalar;
}

/// A sequence that is only appended to is not carried, which would copy it on every trip. Each trip starts
/// from an empty one, and the loop joins what they add.
class Loop {
 public:
  explicit Loop(const Call& call) : call_(call), body_(call.graph("body")), captures_(call, {&body_}, true) {
    const bool always = true;
    if (call.optional(0)) trips_ = as_scalar(call.input(0));
    condition_ =
        call.optional(1) ? as_scalar(call.input(1)) : call.constant(AnyView(DataType::boolean, {}, &always));
    for (int index = 2; index < call.input_count(); ++index) {
      const Binding& value = initial_.emplace_back(call.binding(index));
      const bool is_joined = value.sequence && !value.is_present && only_appends(call, body_, index);
      added_.push_back(is_joined ? value.sequence : nullptr);
    }
    require(body_.inputs.size() >= 2 && !body_.outputs.empty(),
            "the body lacks its trip number or condition");
    require(body_.outputs.size() > initial_.size(), "the body has too few outputs");
  }

  Bindings lower() {
    Bindings carried;
    for (std::size_t index = 0; index < initial_.size(); ++index) {
      if (!added_[index]) carried.push_back(initial_[index]);
    }
    const LoopOutputs results = emit_value_loop(call_, trips_, condition_, carried, captures_.arguments(),
                                                [&](const TripInputs& in) { return trip(in); });
    Bindings outputs;
    auto next_carried = results.carried.begin();
    auto next_joined = results.joined.begin();
    for (std::size_t index = 0; index < initial_.size(); ++index) {
      if (!added_[index]) {
        outputs.push_back(*next_carried++);
        continue;
      }
      const Sequence added = repacked(*added_[index], next_joined[0], next_joined[1]);
      outputs.push_back(binding_of(followed_by(call_, *initial_[index].sequence, added)));
      next_joined += 2;
    }
    for (const Term& stacked : results.stacked) outputs.push_back({stacked});
    return outputs;
  }

 private:
  LoopOutputs trip(const TripInputs& in) {
    GraphBuilder& builder = in.trip.builder();
    Bindings inputs = bindings_of({as_declared(in.trip, body_, 0), as_declared(in.condition, body_, 1)});
    auto next = in.carried.begin();
    for (const auto& added : added_)
      inputs.push_back(added ? binding_of(empty_sequence(builder, added->type)) : *next++);
    const Bindings values = lower_body(in, inputs);
    LoopOutputs outputs{.condition = values[0].term,
                        .stacked = tensors_of(call_, std::span(values).subspan(1 + added_.size()))};
    for (std::size_t index = 0; index < added_.size(); ++index) {
      const Binding& value = values[1 + index];
      if (added_[index]) {
        require(value.sequence != nullptr, "a sequence is carried on as something else");
        added_[index] = value.sequence;
        ValueType::of(value).spread(call_, builder, value, outputs.joined);
      } else {
        outputs.carried.push_back(value);
      }
    }
    return outputs;
  }

  Bindings lower_body(const TripInputs& in, const Bindings& inputs) const {
    GraphBuilder& builder = in.trip.builder();
    try {
      Bindings values = captures_.lower_values(body_, builder, inputs, in.arguments);
      // With trips and no condition it is a for loop, which ignores the body's condition.
      values[0] = {trips_ && !call_.has_input(1) ? in.condition : as_scalar(values[0].term)};
      return values;
    } catch (const Misfit& misfit) {
      if (condition_.known() == 1 && (!trips_ || trips_.known() > 0)) throw;
      builder.name_nodes(call_.name());
      Bindings values(inputs.begin() + 1, inputs.end());
      values[0] = {failing(builder, misfit, {in.condition})[0]};
      // Only the file can tell what it would have stacked.
      for (const ValueInfoProto& output : std::span(body_.outputs).subspan(values.size())) {
        if (output.type == 0 || !output.shape) throw;
        Integers sizes;
        for (const DimensionProto& size : *output.shape)
          sizes.push_back(std::max<std::int64_t>(size.size, 0));
        values.push_back({expand(in.trip.number(ElementType::whole(output.type), 0), {in.trip.list(sizes)})});
      }
      return values;
    }
  }

  const Call& call_;
  const GraphProto& body_;
  Captures captures_;
  Term trips_;
  Term condition_;
  Bindings initial_;
  /// Per initial value: null if it is carried, and otherwise what the last trip to be lowered added.
  std::vector<std::shared_ptr<const Sequence>> added_;
};

Bindings loop(const Call& call) { return Loop(call).lower(); }

std::int64_t entry_or_zero(const Integers& list, std::size_t index) {
  return index < list.size() ? list[index] : 0;
}

/// A Scan as a Loop that gathers a slice of each scanned input on every trip.
class Scan {
 public:
  explicit Scan(const Call& call)
      : call_(call),
        body_(call.graph("body")),
        captures_(call, {&body_}, true),
        axes_(call.integers("scan_input_axes")),
        reversed_(call.integers(call.opset() < 9 ? "directions" : "scan_input_directions")) {
    const Terms inputs = call.inputs(call.opset() < 9 ? 1 : 0);
    scanned_ = call.positive("num_scan_inputs");
    require(scanned_ <= std::ssize(inputs), "num_scan_inputs is more than the inputs");
    states_ = std::ssize(inputs) - scanned_;
    values_ = joined(inputs, captures_.arguments());
  }

  Terms lower() const { return call_.opset() < 9 ? each_batch() : reordered(scan(values_)); }

 private:
  /// `values` are the states, the scanned inputs, and then the captures.
  Terms scan(const Terms& values) const {
    const Terms arguments(values.begin() + states_, values.end());
    const Term length = dim(arguments[0], entry_or_zero(axes_, 0));
    for (std::int64_t index = 1; index < scanned_; ++index) {
      const Term same = equal(dim(arguments[index], entry_or_zero(axes_, index)), length);
      require(!same.is_constant() || same.info().real() != 0, "the scanned inputs differ in length");
    }
    const Terms states(values.begin(), values.begin() + states_);
    return emit_loop(call_, as_scalar(length), {}, states, arguments, [&](const LoopBodyInputs& in) {
      Terms inputs = in.carried;
      for (std::int64_t index = 0; index < scanned_; ++index) {
        const Term step = entry_or_zero(reversed_, index) != 0 ? -1 - in.trip : in.trip;
        inputs.push_back(gather(in.arguments[index], step, entry_or_zero(axes_, index)));
      }
      const Terms captured(in.arguments.begin() + scanned_, in.arguments.end());
      return joined({in.condition}, captures_.lower(body_, in.trip.builder(), inputs, captured));
    });
  }

  Terms reordered(Terms outputs) const {
    const Integers axes = call_.integers("scan_output_axes");
    const Integers reversed = call_.integers("scan_output_directions");
    for (std::size_t index = 0; states_ + index < outputs.size(); ++index) {
      Term& stacked = outputs[states_ + index];
      if (entry_or_zero(reversed, index) != 0) stacked = slice(stacked, 0, -1, -to_end, -1);
      if (const std::int64_t axis = entry_or_zero(axes, index); axis != 0) {
        stacked = move_axis(stacked, stacked.rank(), 0, stacked.axis(axis));
      }
    }
    return outputs;
  }

  /// In opset 8, every input and output has a leading batch axis.
  Terms each_batch() const {
    call_.forbid_input(0, "sequence_lens");
    return emit_loop(call_, as_scalar(dim(values_[0], 0)), {}, {}, values_, [&](const LoopBodyInputs& in) {
      Terms values = in.arguments;
      for (std::int64_t index = 0; index < states_ + scanned_; ++index)
        values[index] = gather(values[index], in.trip);
      return joined({in.condition}, scan(values));
    });
  }

  const Call& call_;
  const GraphProto& body_;
  Captures captures_;
  Integers axes_;
  Integers reversed_;
  std::int64_t states_ = 0;
  std::int64_t scanned_ = 0;
  Terms values_;
};

Terms scan(const Call& call) { return Scan(call).lower(); }

constexpr Operator table[] = {
    {"If", 1, 1, "else_branch then_branch", nullptr, "", if_op},
    {"Loop", 1, any_count, "body", nullptr, "", loop},
    {"Scan", 8, any_count,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     scan},
};

}  // namespace

std::span<const Operator> control_operators() { return table; }

}  // namespace inlay::detail::onnx
