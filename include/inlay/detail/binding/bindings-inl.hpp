#pragma once

#include <inlay/detail/binding/bindings.hpp>
#include <inlay/detail/binding/imports.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

INLAY_INLINE Bindings::Bindings(const ModelInfo& info, const std::unique_ptr<Execution>& execution)
    : inputs(execution->compilation.graph().inputs.size()),
      outputs(info.outputs.size()),
      info_(info),
      execution_(execution) {
  const Graph& graph = execution->compilation.graph();
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].log = {"input", graph.inputs[i].name};
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].log = {"output", graph.outputs[i].name};
}

INLAY_INLINE Result<Bindings::Named> Bindings::find(std::string_view name) {
  if (const std::size_t input = input_names_.find(info_.inputs, name); input < info_.inputs.size())
    return Named{inputs[input], info_.inputs[input], false};
  if (const std::size_t output = output_names_.find(info_.outputs, name); output < info_.outputs.size())
    return Named{outputs[output], info_.outputs[output], true};
  if (const std::size_t index = default_names_.find(info_.defaults, name); index < info_.defaults.size()) {
    if (defaults.empty()) defaults = std::vector<Binding>(info_.defaults.size());
    if (!defaults[index].bound) defaults[index].log = {"input", info_.defaults[index].name};
    return Named{defaults[index], info_.defaults[index], false};
  }
  constexpr std::size_t most_listed = 12;
  const std::vector<std::string> names = port_names(info_.inputs);
  const std::string listed = names.size() > most_listed ? "" : " (its inputs: " + quoted_list(names) + ")";
  return fail(ErrorCode::invalid_argument, "the model has no input named '", name, '\'', listed,
              suggestion(name, names));
}

INLAY_INLINE Status Bindings::check_fit(const Named& named, DataType type, const Shape& shape) const {
  const auto wrong = [&](const auto&... why) {
    return refuse(named.binding, ErrorCode::invalid_argument, why...);
  };
  if (type != named.port.type) return wrong("has type ", named.port.type, ", but was given ", type);
  const bool run_decides =
      named.is_output && (execution_->compilation.outputs_may_differ || !defaults.empty());
  if (!byte_size(type, shape) || (!run_decides && !fits(named.port.shape, shape)))
    return wrong("has shape ", named.port.shape, ", but was given ", shape);
  return {};
}

INLAY_INLINE Result<Bindings::Named> Bindings::find_bindable(std::string_view name, DataType type,
                                                             const Shape& shape) {
  INLAY_ASSIGN(const Named named, find(name));
  if (named.binding.is_state && !named.is_output) {
    return refuse(
        named.binding, ErrorCode::invalid_argument,
        "is already allocated, as the runner's state; nothing can be bound over it, but restore() sets it");
  }
  INLAY_TRY(check_fit(named, type, shape));
  return named;
}

INLAY_INLINE void Bindings::rebind(Binding& binding, const TensorRef& tensor, MemorySource source,
                                   std::unique_ptr<ImportedMemory> imported) {
  reshaped |= !binding.bound || tensor.shape != binding.tensor.shape || tensor.space != binding.tensor.space;
  binding.lost |= binding.imported != nullptr;
  has_imports_ |= imported != nullptr;
  binding.imported = std::move(imported);
  binding.tensor = tensor;
  binding.tensor.log = &binding.log;
  binding.source = source;
  binding.bound = true;
  binding.on_device = false;
  rebound = true;
  logs_are_current = false;
}

INLAY_INLINE Status Bindings::bind(std::string_view name, const AnyView& tensor, bool writable) {
  INLAY_ASSIGN(const Named named, find_bindable(name, tensor.type, tensor.shape));
  if (named.is_output && !writable)
    return refuse(named.binding, ErrorCode::invalid_argument, "cannot be bound to read-only memory");
  INLAY_TRY(check_pointer(named.binding, tensor));
  // Kernels may count on a pointer that is not null, even for an empty tensor.
  void* memory = tensor.data != nullptr ? const_cast<void*>(tensor.data) : this;
  rebind(named.binding, {tensor.type, tensor.shape, host_space, {memory}}, MemorySource::caller_buffer);
  return {};
}

INLAY_INLINE Status Bindings::bind(std::string_view name, const ExternalTensor& tensor) {
  INLAY_ASSIGN(const Named named, find_bindable(name, tensor.type, tensor.shape));
  Space space = host_space;
  auto memory = open_import(*execution_, tensor, named.is_output, space);
  if (!memory)
    return refuse(named.binding, memory.error().code, "cannot be imported: ", memory.error().message);
  const std::size_t alignment =
      space == host_space ? size_of(tensor.type) : execution_->context.engines.device(space).alignment();
  INLAY_TRY(check_extent(named.binding, tensor, **memory, alignment, named.is_output));
  const TensorRef place{tensor.type, tensor.shape, space, (*memory)->buffer + tensor.offset};
  rebind(named.binding, place, tensor.source, std::move(*memory));
  return {};
}

INLAY_INLINE Status Bindings::lend(const Named& named, const TensorRef& tensor) {
  Binding& binding = named.binding;
  if (binding.bound && binding.tensor.buffer == tensor.buffer && binding.tensor.shape == tensor.shape)
    return {};
  INLAY_TRY(check_fit(named, tensor.type, tensor.shape));
  rebind(binding, tensor, tensor.space == host_space ? MemorySource::heap : MemorySource::device);
  return {};
}

INLAY_INLINE Status Bindings::keep_on_device(std::string_view name) {
  INLAY_ASSIGN(const Named named, find(name));
  Binding& binding = named.binding;
  if (named.is_output) {
    // Letting go of the application's memory is a binding like any other.
    rebind(binding, {}, MemorySource::device);
    binding.bound = false;
    binding.on_device = true;
    return {};
  }
  if (!binding.bound)
    return refuse(binding, ErrorCode::invalid_argument, "must be bound before it is kept on the device");
  const Space device = execution_->compilation.main_space;
  if (device == host_space || binding.is_state || binding.tensor.space == device) return {};
  ReusedMemory memory;
  INLAY_ASSIGN(const TensorRef copied, copy_out(*execution_, binding, binding.unlogged(), memory, device));
  binding.copy = std::move(memory);
  rebind(binding, copied, MemorySource::device);
  return {};
}

INLAY_INLINE Status Bindings::check_all_bound() const {
  const std::vector<PortInfo>& ports = info_.inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].bound) continue;
    if (inputs[i].is_state)
      return fail(ErrorCode::invalid_argument, "an earlier failure lost the state; reset or restore it");
    return refuse(inputs[i], ErrorCode::invalid_argument, '(', ports[i].type, ports[i].shape,
                  ") was not given");
  }
  return {};
}

INLAY_INLINE Status Bindings::for_each_input(FunctionRef<Status(Binding&, Slot&)> call) {
  ProgramRun& program = *execution_->program;
  for (std::size_t i = 0; i < inputs.size(); ++i) INLAY_TRY(call(inputs[i], program.input(port_of(i))));
  if (const std::vector<std::size_t>* replaced = execution_->compilation.detour.replaced) {
    std::size_t port = info_.inputs.size();
    for (const std::size_t index : *replaced) INLAY_TRY(call(defaults[index], program.input(port++)));
  }
  return {};
}

INLAY_INLINE Status Bindings::pass_to_program(bool forbid_copies, Space unbound_space) {
  ProgramRun& program = *execution_->program;
  const Space device = execution_->compilation.main_space;
  const auto begin_log = [&](Binding& binding) {
    binding.log.forbidden = forbid_copies;
    binding.log.reason = {};
  };
  INLAY_TRY(for_each_input([&](Binding& input, Slot& slot) {
    begin_log(input);
    const bool overwritten = input.overwritten != Binding::Overwritten::no;
    slot.tensor = overwritten ? input.saved : input.tensor;
    return overwritten ? input.log.note("it overlaps an output") : Status();
  }));
  for (std::size_t i = 0; i < program.program().graph.outputs.size(); ++i) {
    Slot& slot = program.output(i);
    slot.destination = nullptr;
    slot.wanted = device;
    if (i >= outputs.size()) continue;
    Binding& output = outputs[i];
    begin_log(output);
    if (!output.bound) {
      if (!output.is_state && !output.on_device) slot.wanted = unbound_space;
    } else if (output.is_state) {
      INLAY_TRY(output.log.note("the runner keeps it as state"));
    } else if (output.imported && !output.imported->readable) {
      INLAY_TRY(output.log.note("its buffer is write-only, and steps may read what they have written"));
    } else {
      slot.destination = &output.tensor;
      slot.wanted = output.tensor.space;
    }
  }
  return {};
}

INLAY_INLINE Status Bindings::collect_outputs() {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Binding& output = outputs[i];
    output.lost = false;
    if (!output.bound) continue;
    const TensorRef& result = execution_->program->output(i).tensor;
    const TensorRef& bound = output.tensor;
    if (bound.shape != result.shape) {
      return refuse(output, ErrorCode::invalid_argument, "is bound to ", bound.shape, ", but this run gives ",
                    result.shape);
    }
    if (bound.buffer == result.buffer || result.bytes() == 0) continue;
    INLAY_TRY(output.log.note("its size is known only once it has been computed"));
    INLAY_TRY(execution_->context.copy(bound.space, bound.buffer, result));
    if (result.space == host_space) INLAY_TRY(execution_->wait_for(bound.space));
  }
  return {};
}

INLAY_INLINE Result<BindingInfo> Bindings::describe(std::string_view name, FunctionRef<bool()> foreseeable) {
  INLAY_ASSIGN(const Named named, find(name));
  const Binding& binding = named.binding;
  if (!binding.bound || (binding.is_state && !named.is_output))
    return refuse(binding, ErrorCode::invalid_argument, "is not bound");
  if (!logs_are_current) {
    INLAY_TRY(check());
    INLAY_TRY(pass_to_program(false, host_space));
    ProgramRun& program = *execution_->program;
    INLAY_ASSIGN(const Plan* plan, program.program().stages.size() == 1 && foreseeable()
                                       ? program.plan_ahead()
                                       : Result<Plan*>(nullptr));
    if (plan == nullptr) {
      return fail(ErrorCode::unavailable,
                  "what this model copies depends on its data, and is known after a run with these bindings");
    }
    logs_are_current = true;
  }
  return BindingInfo{binding.source, !binding.log.reason.empty(), binding.log.reason};
}

INLAY_INLINE Result<AnyView> Bindings::input(Binding& binding) {
  INLAY_TRY(check_all_bound());
  if (binding.tensor.space == host_space && !binding.is_shared()) return binding.tensor.view();
  INLAY_ASSIGN(const TensorRef copied,
               copy_out(*execution_, binding, binding.unlogged(), binding.host_copy, host_space));
  return copied.view();
}

INLAY_INLINE Result<std::size_t> Bindings::output_index(std::string_view name) {
  const std::vector<PortInfo>& ports = info_.outputs;
  const std::size_t index = output_names_.find(ports, name);
  if (index < ports.size()) return index;
  return fail(ErrorCode::invalid_argument, "the model has no output named '", name, '\'',
              suggestion(name, port_names(ports)));
}

INLAY_INLINE Result<AnyView> Bindings::output(std::size_t index) {
  if (index >= outputs.size())
    return fail(ErrorCode::invalid_argument, "there is no output ", index, "; the model has ",
                outputs.size());
  if (!execution_->has_outputs)
    return fail(ErrorCode::invalid_argument, "there are no outputs: the last run failed, or none was made");
  Binding& binding = outputs[index];
  if (binding.lost)
    return refuse(binding, ErrorCode::invalid_argument,
                  "has been bound again, reset or restored since the last run");
  Slot& slot = execution_->program->output(index);
  if (slot.tensor.space == host_space && !binding.is_shared()) return slot.tensor.view();
  INLAY_ASSIGN(const TensorRef copied,
               copy_out(*execution_, binding, slot.tensor, slot.host_copy, host_space));
  return copied.view();
}

INLAY_INLINE Result<AnyTensor> Bindings::take_output(std::size_t index, const Options& options) {
  // Below this, a copy costs less than pointing the next run's steps at other memory.
  constexpr std::size_t least_bytes = 16 << 10;
  INLAY_ASSIGN(const AnyView view, output(index));
  const std::size_t bytes = view.bytes();
  const Buffer buffer{const_cast<void*>(view.data)};
  Slot& slot = execution_->program->output(index);
  ReusedMemory& memory = slot.host_copy.holds(host_space, buffer) ? slot.host_copy : slot.memory;
  if (bytes < least_bytes || !memory.holds(host_space, buffer) || memory.capacity() / 2 > bytes ||
      !options.backend_allocators.empty())
    return AnyTensor::copy_of(view, options.allocators.activations);
  outputs[index].lost = true;
  AnyTensor tensor;
  tensor.view_ = {view.type, view.shape, buffer.handle};
  tensor.storage_ = std::const_pointer_cast<void>(memory.release().owner);
  return tensor;
}

INLAY_INLINE Status Bindings::check() {
  if (!rebound) return {};
  INLAY_TRY(check_all_bound());
  INLAY_TRY(overlaps_.find(*execution_, outputs));
  for (Binding& input : inputs) overlaps_.mark(input);
  replaced_.clear();
  for (std::size_t i = 0; i < defaults.size(); ++i) {
    if (!defaults[i].bound) continue;
    overlaps_.mark(defaults[i]);
    replaced_.push_back(i);
  }
  return {};
}

INLAY_INLINE Status Bindings::for_each_import(Status (*call)(const Execution&, Binding&)) {
  Status outcome;
  for (std::vector<Binding>* list : {&inputs, &defaults, &outputs}) {
    for (std::size_t i = 0; has_imports_ && i < list->size(); ++i) {
      const Status called = call(*execution_, (*list)[i]);
      if (outcome) outcome = called;
    }
  }
  return outcome;
}

INLAY_INLINE Status Bindings::begin_run(Space unbound_space) {
  INLAY_TRY(pass_to_program(copies_forbidden, unbound_space));
  INLAY_TRY(for_each_import(acquire));
  INLAY_TRY(
      for_each_input([&](Binding& input, Slot& slot) { return Overlaps::save(*execution_, input, slot); }));
  has_saved_ = true;
  return {};
}

INLAY_INLINE Status Bindings::end_run() {
  INLAY_TRY(collect_outputs());
  has_saved_ = false;
  return for_each_import(release);
}

INLAY_INLINE void Bindings::undo() {
  if (std::exchange(has_saved_, false)) {
    Overlaps::restore(*execution_, inputs);
    Overlaps::restore(*execution_, defaults);
  }
  (void)for_each_import(release);
}

}  // namespace inlay::detail
