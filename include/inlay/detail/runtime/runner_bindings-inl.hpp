#pragma once

#include <algorithm>
#include <cstdint>

#include <inlay/detail/backend/dma_buf.hpp>
#include <inlay/detail/binding/ports.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

// How a runner takes the application's memory, and what it tells about it.

namespace inlay::detail {

template <class... Pieces>
Status refuse(const Binding& binding, ErrorCode code, const Pieces&... why) {
  return fail(code, binding.log.role, " '", binding.log.name, "' ", why...);
}

inline Status check_pointer(const Binding& binding, const AnyView& tensor) {
  if (tensor.data == nullptr && tensor.bytes() != 0)
    return refuse(binding, ErrorCode::invalid_argument, "was given no memory");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type) == 0) return {};
  return refuse(binding, ErrorCode::invalid_argument, "was given memory that is misaligned for ",
                tensor.type);
}

inline Status check_extent(const Binding& binding, const ExternalTensor& tensor, const ImportedMemory& memory,
                           std::size_t alignment, bool writes) {
  const auto wrong = [&](const auto&... why) {
    return refuse(binding, ErrorCode::invalid_argument, "was given a ", why...);
  };
  const std::size_t bytes = TensorRef{tensor.type, tensor.shape}.bytes();
  if (tensor.offset > memory.bytes || bytes > memory.bytes - tensor.offset) {
    return wrong("buffer that is too short: ", memory.bytes, " bytes, for ", bytes, " from the offset ",
                 tensor.offset);
  }
  if (tensor.offset % alignment != 0)
    return wrong("misaligned offset: ", tensor.offset, " is no multiple of ", alignment);
  if (writes ? !memory.writable : !memory.readable) return wrong(writes ? "read" : "write", "-only buffer");
  return {};
}

INLAY_INLINE Result<RunnerState::NamedBinding> RunnerState::find_binding(std::string_view name) {
  const ModelInfo& info = model_->info();
  if (const std::size_t input = input_names_.find(info.inputs, name); input < info.inputs.size())
    return NamedBinding{inputs_[input], info.inputs[input], false};
  if (const std::size_t output = output_names_.find(info.outputs, name); output < info.outputs.size())
    return NamedBinding{outputs_[output], info.outputs[output], true};
  constexpr std::size_t most_listed = 12;
  const std::vector<std::string> names = port_names(info.inputs);
  const std::string listed = names.size() > most_listed ? "" : " (its inputs: " + quoted_list(names) + ")";
  return fail(ErrorCode::invalid_argument, "the model has no input named '", name, '\'', listed,
              suggestion(name, names));
}

INLAY_INLINE Result<RunnerState::NamedBinding> RunnerState::find_importable(std::string_view name,
                                                                            DataType type,
                                                                            const Shape& shape) {
  INLAY_ASSIGN(const NamedBinding named, find_binding(name));
  const auto wrong = [&](const auto&... why) {
    return refuse(named.binding, ErrorCode::invalid_argument, why...);
  };
  if (named.binding.is_state && !named.is_output)
    return wrong(
        "is already allocated, as the runner's state; nothing can be bound over it, but restore() sets it");
  if (type != named.port.type) return wrong("has type ", named.port.type, ", but was given ", type);
  if (!byte_size(type, shape) || !fits(named.port.shape, shape))
    return wrong("has shape ", named.port.shape, ", but was given ", shape);
  return named;
}

INLAY_INLINE void RunnerState::rebind(Binding& binding, const TensorRef& tensor, MemorySource source,
                                      std::unique_ptr<ImportedMemory> imported) {
  reshaped_ |= !binding.bound || tensor.shape != binding.tensor.shape || tensor.space != binding.tensor.space;
  binding.lost |= binding.imported != nullptr;
  has_imports_ |= imported != nullptr;
  binding.imported = std::move(imported);
  binding.tensor = tensor;
  binding.tensor.log = &binding.log;
  binding.source = source;
  binding.bound = true;
  binding.on_device = false;
  rebound_ = true;
  logs_are_current_ = false;
}

INLAY_INLINE Status RunnerState::bind(std::string_view name, const AnyView& tensor, bool writable) {
  const ModelInfo& info = model_->info();
  for (std::size_t i = 0; i < info.state.size(); ++i) {
    if (info.inputs[info.state[i].input].name != name) continue;
    INLAY_TRY(check_state(carried(i), tensor.type, tensor.shape, ErrorCode::invalid_argument));
    INLAY_TRY(check_pointer(inputs_[info.state[i].input], tensor));
    INLAY_TRY(set_state(carried(i), tensor));
    return wait_for(execution_->compilation.main_space);
  }
  return import(name, tensor, writable);
}

INLAY_INLINE Status RunnerState::import(std::string_view name, const AnyView& tensor, bool writable) {
  INLAY_ASSIGN(const NamedBinding named, find_importable(name, tensor.type, tensor.shape));
  if (named.is_output && !writable)
    return refuse(named.binding, ErrorCode::invalid_argument, "cannot be bound to read-only memory");
  INLAY_TRY(check_pointer(named.binding, tensor));
  // Kernels may count on a pointer that is not null, even for an empty tensor.
  void* memory = tensor.data != nullptr ? const_cast<void*>(tensor.data) : this;
  rebind(named.binding, {tensor.type, tensor.shape, host_space, {memory}}, MemorySource::caller_buffer);
  return {};
}

INLAY_INLINE Result<Space> RunnerState::device_of(std::string_view backend) const {
  const Engines& engines = execution_->context.engines;
  for (int engine = 0; engine < engines.size(); ++engine) {
    if (engines[engine].id == backend && engines[engine].space != host_space) return engines[engine].space;
  }
  return fail(ErrorCode::unsupported, "the model does not run on a device of the back end '", backend, '\'');
}

INLAY_INLINE Result<std::unique_ptr<ImportedMemory>> RunnerState::open(const ExternalTensor& tensor,
                                                                       bool writes, Space& space) const {
  const Engines& engines = execution_->context.engines;
  if (tensor.source == MemorySource::device) {
    INLAY_ASSIGN(space, device_of(tensor.backend));
    return engines.device(space).import(tensor, writes);
  }
  if (tensor.source == MemorySource::dma_buf_protected)
    return fail(ErrorCode::unsupported, "protected memory can be neither read nor written");
  if (tensor.source != MemorySource::dma_buf)
    return fail(ErrorCode::unsupported, "its source is neither a device's buffer nor a dma-buf");
  space = execution_->compilation.main_space;
  if (space != host_space) {
    auto imported = engines.device(space).import(tensor, writes);
    if (imported || imported.error().code != ErrorCode::unsupported) return imported;
  }
  space = host_space;
  return map_dma_buf(tensor.descriptor, writes);
}

INLAY_INLINE Status RunnerState::import(std::string_view name, const ExternalTensor& tensor) {
  INLAY_ASSIGN(const NamedBinding named, find_importable(name, tensor.type, tensor.shape));
  Space space = host_space;
  auto memory = open(tensor, named.is_output, space);
  if (!memory)
    return refuse(named.binding, memory.error().code, "cannot be imported: ", memory.error().message);
  const std::size_t alignment =
      space == host_space ? size_of(tensor.type) : execution_->context.engines.device(space).alignment();
  INLAY_TRY(check_extent(named.binding, tensor, **memory, alignment, named.is_output));
  const TensorRef place{tensor.type, tensor.shape, space, (*memory)->buffer + tensor.offset};
  rebind(named.binding, place, tensor.source, std::move(*memory));
  return {};
}

INLAY_INLINE Status RunnerState::acquire(Binding& binding) const {
  if (!binding.is_shared()) return {};
  INLAY_TRY(binding.imported->acquire(stream_of(binding.tensor.space)));
  binding.acquired = true;
  return {};
}

INLAY_INLINE Status RunnerState::release(Binding& binding) const {
  if (!std::exchange(binding.acquired, false)) return {};
  INLAY_TRY(binding.imported->release(stream_of(binding.tensor.space)));
  return wait_for(binding.tensor.space);
}

INLAY_INLINE Result<TensorRef> RunnerState::copy_out(Binding& binding, const TensorRef& tensor,
                                                     ReusedMemory& memory, Space space) {
  INLAY_TRY(wait());
  INLAY_TRY(acquire(binding));
  Result<TensorRef> copied = execution_->context.copy(memory, space, tensor);
  INLAY_TRY(release(binding));
  INLAY_TRY(wait_for(space));
  return copied;
}

INLAY_INLINE Status RunnerState::keep_on_device(std::string_view name) {
  INLAY_ASSIGN(const NamedBinding named, find_binding(name));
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
  INLAY_ASSIGN(const TensorRef copied, copy_out(binding, binding.unlogged(), memory, device));
  binding.copy = std::move(memory);
  rebind(binding, copied, MemorySource::device);
  return {};
}

INLAY_INLINE Status RunnerState::check_all_bound() const {
  const std::vector<PortInfo>& ports = model_->info().inputs;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].bound) continue;
    if (inputs_[i].is_state)
      return fail(ErrorCode::invalid_argument, "an earlier failure lost the state; reset or restore it");
    return refuse(inputs_[i], ErrorCode::invalid_argument, '(', ports[i].type, ports[i].shape,
                  ") was not given");
  }
  return {};
}

/// Feeding an output of the last run back as an input is natural, and must not be overwritten while it is
/// read.
INLAY_INLINE Status RunnerState::find_overwritten_inputs() {
  using enum Binding::Overwritten;
  written_.clear();
  written_.reserve(outputs_.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Binding& output = outputs_[i];
    if (!output.bound && (!has_outputs_ || output.lost)) continue;
    const Extent extent = output.bound ? output.extent() : Extent::of(execution_->program->output(i).tensor);
    if (extent.end != extent.start) written_.push_back({extent, &output});
  }
  std::sort(written_.begin(), written_.end(),
            [](const Written& a, const Written& b) { return a.extent.start < b.extent.start; });
  for (std::size_t i = 1; i < written_.size(); ++i) {
    const auto& [extent, output] = written_[i - 1];
    if (output->bound && written_[i].output->bound && written_[i].extent.start < extent.end)
      return refuse(*output, ErrorCode::invalid_argument, "overlaps output '", written_[i].output->log.name,
                    '\'');
  }
  for (Binding& input : inputs_) {
    input.overwritten = no;
    const Extent read = input.extent();
    const auto first = std::partition_point(written_.begin(), written_.end(),
                                            [&](const Written& w) { return w.extent.end <= read.start; });
    if (input.is_state || read.start == read.end || first == written_.end() ||
        first->extent.start >= read.end)
      continue;
    input.overwritten = first->output->bound ? as_bound_output : as_own_output;
    input.saved = input.unlogged();
  }
  return {};
}

INLAY_INLINE Status RunnerState::save_overwritten_inputs() {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Binding& input = inputs_[i];
    if (input.overwritten == Binding::Overwritten::no) continue;
    INLAY_ASSIGN(input.saved, execution_->context.copy(input.copy, input.tensor.space, input.unlogged()));
    execution_->program->input(i).tensor = input.saved;
  }
  return {};
}

/// After a failed run, so that another try reads what this one did.
INLAY_INLINE void RunnerState::restore_overwritten_inputs() {
  using enum Binding::Overwritten;
  for (Binding& input : inputs_) {
    if (input.overwritten == as_bound_output) {
      (void)execution_->context.copy(input.tensor.space, input.tensor.buffer, input.saved);
    } else if (input.overwritten == as_own_output) {
      // The output's memory may be gone, so the copy takes its place.
      input.tensor.buffer = input.saved.buffer;
      input.overwritten = no;
    }
  }
}

INLAY_INLINE Status RunnerState::pass_bindings(bool copies_forbidden) {
  ProgramRun& program = *execution_->program;
  const Space device = execution_->compilation.main_space;
  const auto begin_log = [&](Binding& binding) {
    binding.log.forbidden = copies_forbidden;
    binding.log.reason = {};
  };
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Binding& input = inputs_[i];
    begin_log(input);
    const bool overwritten = input.overwritten != Binding::Overwritten::no;
    program.input(i).tensor = overwritten ? input.saved : input.tensor;
    if (overwritten) INLAY_TRY(input.log.note("it overlaps an output"));
  }
  for (std::size_t i = 0; i < program.program().graph.outputs.size(); ++i) {
    Slot& slot = program.output(i);
    slot.destination = nullptr;
    slot.wanted = device;
    if (i >= outputs_.size()) continue;
    Binding& output = outputs_[i];
    begin_log(output);
    if (!output.bound) {
      if (!output.is_state && !output.on_device) slot.wanted = queued_space_;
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

INLAY_INLINE Status RunnerState::collect_outputs() {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Binding& output = outputs_[i];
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
    if (result.space == host_space) INLAY_TRY(wait_for(bound.space));
  }
  return {};
}

INLAY_INLINE Result<BindingInfo> RunnerState::describe_binding(std::string_view name) {
  INLAY_ASSIGN(const NamedBinding named, find_binding(name));
  const Binding& binding = named.binding;
  if (!binding.bound || (binding.is_state && !named.is_output))
    return refuse(binding, ErrorCode::invalid_argument, "is not bound");
  if (!logs_are_current_) {
    INLAY_TRY(check_all_bound());
    if (rebound_) INLAY_TRY(find_overwritten_inputs());
    INLAY_TRY(pass_bindings(false));
    ProgramRun& program = *execution_->program;
    const bool foreseeable =
        program.program().stages.size() == 1 && first_detour() == execution_->compilation.detour;
    INLAY_ASSIGN(const Plan* plan, foreseeable ? program.plan_ahead() : Result<Plan*>(nullptr));
    if (plan == nullptr) {
      return fail(ErrorCode::unavailable,
                  "what this model copies depends on its data, and is known after a run with these bindings");
    }
    logs_are_current_ = true;
  }
  return BindingInfo{binding.source, !binding.log.reason.empty(), binding.log.reason};
}

INLAY_INLINE Result<AnyView> RunnerState::input(std::size_t index) {
  INLAY_TRY(check_all_bound());
  Binding& binding = inputs_[index];
  if (queued_ != nullptr && binding.imported)
    return refuse(binding, ErrorCode::unavailable, "may not be written yet, since its run waits for events");
  if (binding.tensor.space == host_space && !binding.is_shared()) return binding.tensor.view();
  INLAY_ASSIGN(const TensorRef copied, copy_out(binding, binding.unlogged(), binding.host_copy, host_space));
  return copied.view();
}

INLAY_INLINE Result<std::size_t> RunnerState::output_index(std::string_view name) {
  const std::vector<PortInfo>& ports = model_->info().outputs;
  const std::size_t index = output_names_.find(ports, name);
  if (index < ports.size()) return index;
  return fail(ErrorCode::invalid_argument, "the model has no output named '", name, '\'',
              suggestion(name, port_names(ports)));
}

INLAY_INLINE Result<AnyView> RunnerState::output(std::size_t index) {
  if (index >= outputs_.size())
    return fail(ErrorCode::invalid_argument, "there is no output ", index, "; the model has ",
                outputs_.size());
  if (!has_outputs_)
    return fail(ErrorCode::invalid_argument, "there are no outputs: the last run failed, or none was made");
  Binding& binding = outputs_[index];
  if (binding.lost)
    return refuse(binding, ErrorCode::invalid_argument,
                  "has been bound again, reset or restored since the last run");
  Slot& slot = execution_->program->output(index);
  if (slot.tensor.space == host_space && !binding.is_shared()) return slot.tensor.view();
  INLAY_ASSIGN(const TensorRef copied, copy_out(binding, slot.tensor, slot.host_copy, host_space));
  return copied.view();
}

}  // namespace inlay::detail
