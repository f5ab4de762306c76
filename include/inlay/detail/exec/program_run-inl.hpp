#pragma once

#include <algorithm>
#include <limits>

#include <inlay/detail/exec/dynamic_run.hpp>
#include <inlay/detail/exec/program_run.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail {

INLAY_COLD INLAY_INLINE ProgramRun::ProgramRun(const Program& program, RunContext& context)
    : program_(program),
      context_(context),
      values_(program.graph.values.begin(), program.graph.values.end()) {
  for (const Port& port : program.graph.inputs) inputs_.push_back(slots_of({port.value})[0]);
  for (const Port& port : program.graph.outputs) outputs_.push_back(slots_of({port.value})[0]);
  for (const Stage& stage : program.stages) {
    Part& part = parts_.emplace_back();
    if (stage.planned) {
      part.planned = std::make_unique<StageRun>(program, stage, context, values_, slots_of(stage.inputs),
                                                slots_of(stage.outputs));
      continue;
    }
    const Node& node = program.graph.nodes[stage.first];
    part.unplanned = std::make_unique<NodeRun>(NodeRun{node, slots_of(node.inputs), slots_of(node.outputs)});
    part.unplanned->spare.resize(node.outputs.size());
    if (node.op.kind() == OpKind::dynamic)
      part.unplanned->dynamic = std::make_shared<DynamicRun>(program, stage.tasks[0], context);
    for (const auto& subprogram : stage.subprograms) {
      part.unplanned->subprograms.push_back(std::make_unique<ProgramRun>(*subprogram, context));
    }
  }
}

INLAY_INLINE std::vector<Slot*> ProgramRun::slots_of(const std::vector<ValueId>& values) {
  std::vector<Slot*> slots;
  for (const ValueId id : values) {
    slots.push_back(id == no_value ? nullptr : &slots_[id]);
    if (id == no_value) continue;
    const Value& value = program_.graph[id];
    slots.back()->tensor = {value.type, value.shape, host_space, {const_cast<void*>(value.data.get())}};
  }
  return slots;
}

INLAY_INLINE Result<Plan*> ProgramRun::plan_ahead() {
  if (parts_.empty() || !parts_[0].planned) return nullptr;
  const std::vector<char>& keyed = program_.stages[0].keyed;
  if (std::find(keyed.begin(), keyed.end(), 1) != keyed.end()) return nullptr;
  return parts_[0].planned->plan();
}

INLAY_INLINE Status ProgramRun::run(std::uint64_t steady_version) {
  const bool is_current = std::exchange(steady_version_, 0) == steady_version && steady_version != 0;
  for (std::size_t i = is_current ? program_.steady_stages : 0; i < parts_.size(); ++i) {
    if (i == program_.steady_stages) steady_version_ = steady_version;
    INLAY_TRY(parts_[i].planned ? parts_[i].planned->run() : run_node(*parts_[i].unplanned));
  }
  return {};
}

INLAY_INLINE void ProgramRun::keep_steady_results_in(Space space) {
  for (const Stage& stage : std::span(program_.stages).first(program_.steady_stages)) {
    for (const ValueId output : stage.outputs) {
      if (is_float(program_.graph[output].type)) slots_[output].wanted = space;
    }
  }
}

INLAY_INLINE Status ProgramRun::run_node(NodeRun& run) {
  const Op& operation = run.node.op;
  const auto* loop = operation.as<op::Loop>();
  const OperatorScope named(run.node.name, operation.label());
  Status ran = guarded([&]() -> Status {
    INLAY_TRY(context_.check_stop());
    if (loop != nullptr) {
      return run_loop(run, static_cast<std::size_t>(loop->carried),
                      run.outputs.size() - static_cast<std::size_t>(loop->joined));
    }
    if (const auto* assertion = operation.as<op::Assert>()) return run_assert(run, assertion->message);
    return operation.is<op::If>() ? run_if(run) : run.dynamic->run(run.inputs, run.outputs);
  });
  return ran ? ran : blame(ran, run.node, {});
}

INLAY_INLINE Result<std::int64_t> ProgramRun::scalar(Slot& slot, std::string_view what) {
  if (slot.tensor.shape.count() != 1) {
    return fail(ErrorCode::invalid_argument, "the ", what, " must have one element, not the shape ",
                slot.tensor.shape);
  }
  INLAY_ASSIGN(const AnyView element, context_.on_host(slot.tensor, slot.host_copy));
  return element_as_integer(element.type, element.data, 0);
}

/// Kernels were prepared for what the subgraph declares, so nothing else may reach them.
inline Status pass_argument(ProgramRun& callee, std::size_t index, const TensorRef& argument) {
  const Graph& graph = callee.program().graph;
  const Value& declared = graph[graph.inputs[index].value];
  if (declared.type != argument.type || !fits(declared.shape, argument.shape)) {
    return fail(ErrorCode::invalid_argument, "a subgraph takes '", graph.inputs[index].name, "' as ",
                declared.type, declared.shape, ", but was given ", argument.type, argument.shape);
  }
  callee.input(index).tensor = argument;
  return {};
}

inline Status take_result(Slot& slot, const Value& declared, const TensorRef& result) {
  if (declared.type != result.type || !fits(declared.shape, result.shape)) {
    return fail(ErrorCode::invalid_argument, "a subgraph gave ", result.type, result.shape, " for ",
                declared.type, declared.shape);
  }
  slot.tensor = result;
  return {};
}

INLAY_INLINE Status ProgramRun::run_if(NodeRun& run) {
  INLAY_ASSIGN(const std::int64_t condition, scalar(*run.inputs[0], "condition"));
  ProgramRun& branch = *run.subprograms[condition != 0 ? 0 : 1];
  for (std::size_t i = 1; i < run.inputs.size(); ++i)
    INLAY_TRY(pass_argument(branch, i - 1, run.inputs[i]->tensor));
  // The branch writes straight to where the If's own results are wanted.
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    branch.output(i).wanted = run.outputs[i]->wanted;
    branch.output(i).destination = run.outputs[i]->destination;
  }
  INLAY_TRY(branch.run());
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    INLAY_TRY(take_result(*run.outputs[i], program_.graph[run.node.outputs[i]], branch.output(i).tensor));
  }
  return {};
}

INLAY_INLINE Status ProgramRun::run_assert(NodeRun& run, const std::string& message) {
  INLAY_ASSIGN(const std::int64_t holds, scalar(*run.inputs[0], "condition"));
  if (holds == 0) return fail(ErrorCode::invalid_argument, message);
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    Slot& slot = *run.outputs[i];
    INLAY_ASSIGN(slot.tensor, context_.copy(slot.memory, host_space, run.inputs[i + 1]->tensor));
  }
  return {};
}

INLAY_INLINE Status ProgramRun::append(Slot& whole, ReusedMemory& spare, const TensorRef& item, bool is_first,
                                       bool adds_axis) {
  Shape shape = adds_axis ? Shape{1} : Shape();
  for (const std::int64_t dim : item.shape) shape.push_back(dim);
  const std::int64_t earlier = is_first ? 0 : whole.tensor.shape[0];
  const std::int64_t added = std::exchange(shape[0], earlier);
  if (shape.too_long() || (!is_first && shape != whole.tensor.shape)) {
    return fail(ErrorCode::invalid_argument, "a loop cannot stack ", item.shape, " onto ",
                whole.tensor.shape);
  }
  shape[0] += added;
  if (!byte_size(item.type, shape))
    return fail(ErrorCode::limit_exceeded, "the result is too large: ", shape);
  const std::size_t used = is_first ? 0 : whole.tensor.bytes();
  const std::size_t needed = used + item.bytes();
  if (used != 0 && needed > whole.memory.capacity()) {
    INLAY_ASSIGN(const Buffer larger,
                 spare.reserve(context_.engines, host_space, std::max(2 * used, needed)));
    INLAY_TRY(context_.copy(host_space, larger, whole.tensor));
    std::swap(whole.memory, spare);
  }
  INLAY_ASSIGN(const Buffer buffer, whole.memory.reserve(context_.engines, host_space, needed));
  whole.tensor = {item.type, shape, host_space, buffer};
  return context_.copy(host_space, buffer + used, item);
}

INLAY_INLINE Result<Shape> ProgramRun::shape_without_trips(NodeRun& run, std::size_t output, bool adds_axis) {
  ProgramRun& body = *run.subprograms[0];
  const Graph& graph = body.program().graph;
  Shape item = graph[graph.outputs[1 + output].value].shape;
  if (!item.is_static()) {
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      Slot& input = body.input(i);
      AnyView elements(input.tensor.type, input.tensor.shape, nullptr);
      if (ForeseenShapes::may_hold_sizes({elements.type, elements.shape})) {
        INLAY_ASSIGN(elements, context_.on_host(input.tensor, input.host_copy));
      }
      run.foreseen.set_input(i, elements.shape, elements.data, elements.bytes());
    }
    const Shape& foreseen = run.foreseen.of(graph, 1 + output);
    if (foreseen.has_rank() && fits(item, foreseen)) item = foreseen;
  }
  Shape shape{0};
  for (int axis = adds_axis ? 0 : 1; axis < item.rank(); ++axis)
    shape.push_back(std::max<std::int64_t>(item[axis], 0));
  if (shape.too_long()) return fail(ErrorCode::invalid_argument, "a loop cannot stack ", item);
  return shape;
}

INLAY_INLINE Status ProgramRun::run_loop(NodeRun& run, std::size_t carried, std::size_t first_joined) {
  ProgramRun& body = *run.subprograms[0];
  const Graph& graph = body.program().graph;
  std::int64_t most_trips = std::numeric_limits<std::int64_t>::max();
  std::int64_t proceed = 1;
  if (run.node.input(0) != no_value) {
    INLAY_ASSIGN(most_trips, scalar(*run.inputs[0], "trip count"));
  }
  if (run.node.input(1) != no_value) {
    INLAY_ASSIGN(proceed, scalar(*run.inputs[1], "condition"));
  }
  for (std::size_t i = 2; i < run.inputs.size(); ++i)
    INLAY_TRY(pass_argument(body, i, run.inputs[i]->tensor));

  // Padded like all of Inlay's memory, for steps that read past their inputs.
  struct alignas(host_alignment) Counters {
    std::int64_t trip = 0;
    bool proceed = true;
  } counters;
  const auto one_element = [&](std::size_t input) {
    return Shape::filled(graph[graph.inputs[input].value].shape.rank(), 1);
  };
  INLAY_TRY(pass_argument(body, 0, {DataType::i64, one_element(0), host_space, {&counters.trip}}));
  INLAY_TRY(pass_argument(body, 1, {DataType::boolean, one_element(1), host_space, {&counters.proceed}}));
  for (; proceed != 0 && counters.trip < most_trips; ++counters.trip) {
    INLAY_TRY(context_.check_stop());
    INLAY_TRY(body.run());
    INLAY_ASSIGN(proceed, scalar(body.output(0), "condition"));
    for (std::size_t i = carried; i < run.outputs.size(); ++i) {
      INLAY_TRY(append(*run.outputs[i], run.spare[i], body.output(1 + i).tensor, counters.trip == 0,
                       i < first_joined));
    }
    for (std::size_t i = 0; i < carried; ++i) {
      INLAY_ASSIGN(const TensorRef next, context_.take_over(body.output(1 + i), run.spare[i]));
      INLAY_TRY(pass_argument(body, 2 + i, next));
    }
  }

  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    Slot& slot = *run.outputs[i];
    TensorRef result = slot.tensor;
    if (i < carried) {
      // Without a trip the result would be the caller's own memory, which it may reuse.
      INLAY_ASSIGN(result, context_.copy(slot.memory, host_space, body.input(2 + i).tensor));
    } else if (counters.trip == 0) {
      INLAY_ASSIGN(result.shape, shape_without_trips(run, i, i < first_joined));
      INLAY_ASSIGN(result.buffer, slot.memory.reserve(context_.engines, host_space, 0));
    }
    INLAY_TRY(take_result(slot, program_.graph[run.node.outputs[i]], result));
  }
  return {};
}

}  // namespace inlay::detail
