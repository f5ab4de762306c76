#include <inlay/ops/control.hpp>

#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

Terms joined(Terms first, const Terms& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Terms if_op(const Call& call) {
  const Term condition = as_scalar(call.input(0));
  require(condition.type() == DataType::boolean, "the condition must be a boolean");
  const GraphProto& then_branch = call.graph("then_branch");
  const GraphProto& else_branch = call.graph("else_branch");
  if (condition.is_constant()) {
    const GraphProto& taken = condition.info().real() != 0 ? then_branch : else_branch;
    const Captures captures(call, {&taken});
    return captures.lower(taken, condition.builder(), {}, captures.arguments());
  }
  require(std::ssize(then_branch.outputs) == call.output_count() &&
              std::ssize(else_branch.outputs) == call.output_count(),
          "each branch must have as many outputs as the node");
  const Captures captures(call, {&then_branch, &else_branch});
  const auto lower = [&](const GraphProto& branch) {
    Subgraph graph(call);
    return graph.finish(captures.lower(branch, graph.builder(), {}, graph.inputs_like(captures.arguments())));
  };
  const op::If op{lower(then_branch), lower(else_branch)};
  return emit_many(op, joined({condition}, captures.arguments()), call.output_count());
}

/// A body may declare its trip number or condition as a list of one.
Term as_declared(const Term& scalar, const GraphProto& body, std::size_t index) {
  const auto& shape = body.inputs[index].shape;
  return shape && shape->size() == 1 ? as_list(scalar) : scalar;
}

Terms loop(const Call& call) {
  const GraphProto& body = call.graph("body");
  require(body.inputs.size() >= 2 && !body.outputs.empty(), "the body lacks its trip number or condition");
  const Captures captures(call, {&body});
  const bool always = true;
  const Term trips = call.optional(0) ? as_scalar(call.input(0)) : Term();
  const Term condition =
      call.optional(1) ? as_scalar(call.input(1)) : call.constant(AnyView(DataType::boolean, {}, &always));
  return emit_loop(
      call, trips, condition, call.inputs(2), captures.arguments(), [&](const LoopBodyInputs& in) {
        const Terms inputs =
            joined({as_declared(in.trip, body, 0), as_declared(in.condition, body, 1)}, in.carried);
        Terms outputs = captures.lower(body, in.trip.builder(), inputs, in.arguments);
        // With trips and no condition it is a for loop, which ignores the body's condition.
        outputs[0] = trips && !call.optional(1) ? in.condition : as_scalar(outputs[0]);
        return outputs;
      });
}

std::int64_t entry_or_zero(const Integers& list, std::size_t index) {
  return index < list.size() ? list[index] : 0;
}

/// A Scan as a Loop that gathers a slice of each scanned input on every trip.
class Scan {
 public:
  explicit Scan(const Call& call)
      : call_(call),
        body_(call.graph("body")),
        captures_(call, {&body_}),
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
    {"If", 1, 1, "else_branch then_branch", if_op},
    {"Loop", 1, any_count, "body", loop},
    {"Scan", 8, any_count,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     scan},
};

}  // namespace

std::span<const Operator> control_operators() { return table; }

}  // namespace inlay::detail::onnx
