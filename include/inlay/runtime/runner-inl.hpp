#pragma once

#include <algorithm>
#include <cstdint>

#include <inlay/runtime/runner.hpp>
#include <inlay/runtime/runner_state.hpp>
#include <inlay/support/config.hpp>
#include <inlay/support/suggestion.hpp>

namespace inlay {

namespace detail {

/// The port's position, or the size of the list.
inline std::size_t find_port(const std::vector<PortInfo>& ports, std::string_view name) {
  return static_cast<std::size_t>(
      std::find_if(ports.begin(), ports.end(), [&](const PortInfo& port) { return port.name == name; }) -
      ports.begin());
}

inline Status check_binding(std::string_view role, const PortInfo& port, const AnyView& tensor) {
  const auto refuse = [&](const auto&... why) {
    return fail(ErrorCode::invalid_argument, role, " '", port.name, "' ", why...);
  };
  if (tensor.type != port.type) return refuse("has type ", port.type, ", but was given ", tensor.type);
  const auto bytes = byte_size(tensor.type, tensor.shape);
  if (!bytes || !fits(port.shape, tensor.shape))
    return refuse("has shape ", port.shape, ", but was given ", tensor.shape);
  if (tensor.data == nullptr && *bytes != 0) return refuse("was given no memory");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type) != 0) {
    return refuse("was given memory that is misaligned for ", tensor.type);
  }
  return {};
}

inline bool overlap(const TensorRef& a, const TensorRef& b) {
  if (a.space != host_space || b.space != host_space) return false;
  const auto start = [](const TensorRef& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.buffer.handle) + tensor.buffer.offset;
  };
  return start(a) < start(b) + b.bytes() && start(b) < start(a) + a.bytes();
}

INLAY_INLINE Result<std::unique_ptr<RunnerState>> RunnerState::create(std::shared_ptr<ModelState> model) {
  auto runner = std::make_unique<RunnerState>();
  runner->model_ = std::move(model);
  runner->prepared_ = runner->model_->prepared();
  INLAY_ASSIGN(runner->execution_, runner->prepared_->borrow_execution());
  runner->inputs_.resize(runner->execution_->compilation.graph().inputs.size());
  runner->outputs_.resize(runner->model_->info().outputs.size());
  INLAY_TRY(runner->reset());
  return runner;
}

INLAY_INLINE RunnerState::~RunnerState() {
  if (!execution_) return;
  auto& reusable = is_cautious() ? other_execution_ : execution_;
  (void)guarded([&] {
    prepared_->return_execution(std::move(reusable));
    return Status();
  });
}

INLAY_INLINE Status RunnerState::reset() {
  const Compilation& compilation = execution_->compilation;
  std::size_t input = model_->info().inputs.size();
  for (const TensorInfo& initial : compilation.graph().initial_state) {
    Binding& variable = inputs_[input++];
    const TensorRef start{initial.type, initial.shape, host_space, {const_cast<void*>(initial.data.get())}};
    INLAY_ASSIGN(variable.tensor, execution_->context.copy(variable.copy, compilation.main_space, start));
    variable.bound = true;
  }
  return {};
}

INLAY_INLINE Status RunnerState::unknown_name(std::string_view name) const {
  constexpr std::size_t most_listed = 12;
  std::vector<std::string> names;
  for (const PortInfo& port : model_->info().inputs) names.push_back(port.name);
  const std::string listed = names.size() > most_listed ? "" : " (its inputs: " + quoted_list(names) + ")";
  return fail(ErrorCode::invalid_argument, "the model has no input named '", name, '\'', listed,
              suggestion(name, names));
}

INLAY_INLINE Status RunnerState::bind(std::string_view name, const AnyView& tensor, bool writable) {
  const ModelInfo& info = model_->info();
  const std::size_t input = find_port(info.inputs, name);
  const std::size_t output = input < info.inputs.size() ? 0 : find_port(info.outputs, name);
  Binding* binding = nullptr;
  if (input < info.inputs.size()) {
    INLAY_TRY(check_binding("input", info.inputs[input], tensor));
    binding = &inputs_[input];
  } else if (output < info.outputs.size()) {
    if (!writable)
      return fail(ErrorCode::invalid_argument, '\'', name,
                  "' is an output, and cannot be bound to read-only memory");
    INLAY_TRY(check_binding("output", info.outputs[output], tensor));
    binding = &outputs_[output];
  } else {
    return unknown_name(name);
  }
  // Kernels may count on a pointer that is not null, even for an empty tensor.
  void* memory = tensor.data != nullptr ? const_cast<void*>(tensor.data) : this;
  binding->tensor = {tensor.type, tensor.shape, host_space, {memory}};
  binding->bound = true;
  binding->on_device = false;
  rebound_ = true;
  return {};
}

INLAY_INLINE Status RunnerState::keep_on_device(std::string_view name) {
  const ModelInfo& info = model_->info();
  const Space device = execution_->compilation.main_space;
  if (const std::size_t input = find_port(info.inputs, name); input < info.inputs.size()) {
    Binding& binding = inputs_[input];
    if (!binding.bound)
      return fail(ErrorCode::invalid_argument, "input '", name,
                  "' must be bound before it is kept on the device");
    if (binding.tensor.space == device) return {};
    INLAY_ASSIGN(binding.tensor, execution_->context.copy(binding.copy, device, binding.tensor));
    rebound_ = true;
    return {};
  }
  INLAY_ASSIGN(const std::size_t output, output_index(name));
  outputs_[output].bound = false;
  outputs_[output].on_device = true;
  return {};
}

INLAY_INLINE Status RunnerState::choose_execution(bool cautious) {
  if (cautious == is_cautious()) return {};
  if (!other_execution_) {
    INLAY_ASSIGN(const Compilation* compilation, prepared_->cautious_compilation());
    INLAY_ASSIGN(other_execution_, Execution::create(*compilation));
  }
  std::swap(execution_, other_execution_);
  return {};
}

/// Feeding an output of the last run back as an input is natural, and must not be overwritten while it is
/// read.
INLAY_INLINE void RunnerState::find_overwritten_inputs() {
  for (std::size_t i = 0; i < model_->info().inputs.size(); ++i) inputs_[i].overwritten = false;
  for (std::size_t o = 0; o < outputs_.size(); ++o) {
    if (!outputs_[o].bound && !has_outputs_) continue;
    const TensorRef& written = outputs_[o].bound ? outputs_[o].tensor : execution_->program->output(o).tensor;
    for (std::size_t i = 0; i < model_->info().inputs.size(); ++i)
      inputs_[i].overwritten |= overlap(inputs_[i].tensor, written);
  }
}

INLAY_INLINE Status RunnerState::save_overwritten_inputs() {
  for (Binding& input : inputs_) {
    if (!input.overwritten) continue;
    INLAY_ASSIGN(input.saved, execution_->context.copy(input.copy, host_space, input.tensor));
  }
  return {};
}

INLAY_INLINE void RunnerState::pass_bindings() {
  ProgramRun& program = *execution_->program;
  const Space device = execution_->compilation.main_space;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    program.input(i).tensor = inputs_[i].overwritten ? inputs_[i].saved : inputs_[i].tensor;
  }
  for (std::size_t i = 0; i < program.program().graph.outputs.size(); ++i) {
    const bool is_variable = i >= outputs_.size();
    program.output(i).destination = !is_variable && outputs_[i].bound ? &outputs_[i].tensor : nullptr;
    program.output(i).wanted = is_variable || outputs_[i].on_device ? device : host_space;
  }
}

INLAY_INLINE Status RunnerState::collect_results() {
  ProgramRun& program = *execution_->program;
  const RunContext& context = execution_->context;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const TensorRef& result = program.output(i).tensor;
    const TensorRef& bound = outputs_[i].tensor;
    if (!outputs_[i].bound) continue;
    if (bound.shape != result.shape) {
      return fail(ErrorCode::invalid_argument, "output '", model_->info().outputs[i].name, "' is bound to ",
                  bound.shape, ", but this run gives ", result.shape);
    }
    if (bound.buffer != result.buffer) INLAY_TRY(context.copy(bound.space, bound.buffer, result));
  }
  const std::size_t first_variable = model_->info().inputs.size();
  const Graph& graph = program.program().graph;
  for (std::size_t i = 0; first_variable + i < inputs_.size(); ++i) {
    const Port& port = graph.inputs[first_variable + i];
    const Shape& shape = program.output(outputs_.size() + i).tensor.shape;
    if (!fits(graph[port.value].shape, shape)) {
      return fail(ErrorCode::unsupported, "variable '", port.name, "' cannot change from ",
                  graph[port.value].shape, " to ", shape);
    }
  }
  for (std::size_t i = 0; first_variable + i < inputs_.size(); ++i) {
    Binding& variable = inputs_[first_variable + i];
    INLAY_ASSIGN(variable.tensor, context.take_over(program.output(outputs_.size() + i), variable.copy));
  }
  return {};
}

INLAY_INLINE Status RunnerState::run_program(const RunHooks& hooks) {
  execution_->context.begin_run(hooks);
  // Ends the streams that were begun, however the run is left.
  struct Begun {
    Streams& streams;
    std::size_t count = 0;
    bool failed = true;
    ~Begun() {
      while (count != 0) {
        Stream* stream = streams[--count].get();
        if (stream == nullptr) continue;
        // Work that is still in flight could touch memory that the caller is about to free.
        if (failed) (void)stream->wait();
        stream->end();
      }
    }
  } begun{execution_->context.streams};
  while (begun.count < begun.streams.size()) {
    Stream* stream = begun.streams[begun.count++].get();
    if (stream != nullptr) INLAY_TRY(stream->begin(hooks.observer != nullptr));
  }
  pass_bindings();
  INLAY_TRY(execution_->program->run());
  INLAY_TRY(collect_results());
  begun.failed = false;
  return {};
}

INLAY_INLINE Status RunnerState::run(const RunHooks& hooks) {
  if (rebound_) {
    for (std::size_t i = 0; i < model_->info().inputs.size(); ++i) {
      const PortInfo& port = model_->info().inputs[i];
      if (!inputs_[i].bound)
        return fail(ErrorCode::invalid_argument, "input '", port.name, "' (", port.type, port.shape,
                    ") was not given");
    }
    find_overwritten_inputs();
    has_outputs_ = false;
    INLAY_TRY(choose_execution(!prepared_->names_agree(
        [&](std::size_t input) -> const Shape& { return inputs_[input].tensor.shape; })));
    rebound_ = false;
  }
  has_outputs_ = false;
  INLAY_TRY(save_overwritten_inputs());
  Status ran = run_program(hooks);
  if (!ran && execution_->context.fault.assumption && !is_cautious()) {
    INLAY_TRY(choose_execution(true));
    ran = run_program(hooks);
  }
  INLAY_TRY(ran);
  has_outputs_ = true;
  return {};
}

INLAY_INLINE Result<std::size_t> RunnerState::output_index(std::string_view name) const {
  const std::vector<PortInfo>& ports = model_->info().outputs;
  const std::size_t index = find_port(ports, name);
  if (index < ports.size()) return index;
  std::vector<std::string> names;
  for (const PortInfo& port : ports) names.push_back(port.name);
  return fail(ErrorCode::invalid_argument, "the model has no output named '", name, '\'',
              suggestion(name, names));
}

INLAY_INLINE Result<AnyView> RunnerState::output(std::size_t index) {
  if (index >= outputs_.size())
    return fail(ErrorCode::invalid_argument, "there is no output ", index, "; the model has ",
                outputs_.size());
  if (!has_outputs_)
    return fail(ErrorCode::invalid_argument, "there are no outputs: the last run failed, or none was made");
  Slot& slot = execution_->program->output(index);
  return execution_->context.on_host(slot.tensor, slot.host_copy);
}

}  // namespace detail

INLAY_INLINE Runner::Runner(std::unique_ptr<detail::RunnerState> state) : state_(std::move(state)) {}
INLAY_INLINE Runner::Runner(Runner&&) noexcept = default;
INLAY_INLINE Runner& Runner::operator=(Runner&&) noexcept = default;
INLAY_INLINE Runner::~Runner() = default;

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->bind(name, tensor, false); });
}

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyMutableView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->bind(name, tensor, true); });
}

INLAY_INLINE Status Runner::keep_on_device(std::string_view name) {
  return detail::runner_call(*state_, [&] { return state_->keep_on_device(name); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::size_t index) {
  return detail::guarded([&] { return state_->output(index); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::string_view name) {
  return detail::guarded([&]() -> Result<AnyView> {
    INLAY_ASSIGN(const std::size_t index, state_->output_index(name));
    return state_->output(index);
  });
}

INLAY_INLINE Status Runner::reset() {
  return detail::runner_call(*state_, [&] { return state_->reset(); });
}

}  // namespace inlay
