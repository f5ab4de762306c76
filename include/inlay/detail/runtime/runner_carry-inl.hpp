#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/detail/binding/declared_state.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

// What a runner carries from run to run: the state that options declare, and the model's own variables.

namespace inlay::detail {

INLAY_INLINE std::size_t RunnerState::carried_count() const {
  return model_->info().state.size() + inputs_.size() - model_->info().inputs.size();
}

INLAY_INLINE RunnerState::Carried RunnerState::carried(std::size_t index) const {
  const ModelInfo& info = model_->info();
  if (index < info.state.size())
    return {info.state[index].input, info.state[index].output, &info.state[index]};
  const std::size_t variable = index - info.state.size();
  return {info.inputs.size() + variable, outputs_.size() + variable, nullptr};
}

INLAY_INLINE Status RunnerState::check_state(const Carried& state, DataType type, const Shape& shape,
                                             ErrorCode too_large) const {
  const Graph& graph = execution_->compilation.graph();
  const Port& port = graph.inputs[state.input];
  const Value& declared = graph[port.value];
  if (type != declared.type || !byte_size(type, shape) || !fits(declared.shape, shape)) {
    return fail(ErrorCode::invalid_argument, "state '", port.name, "' cannot change from ", declared.type,
                declared.shape, " to ", type, shape);
  }
  if (state.declared == nullptr) return {};
  const Shape& most = state.declared->max_shape;
  if (!most.has_rank() || within(shape, most)) return {};
  return fail(too_large, "state '", port.name, "' cannot grow to ", shape, ", past its max_shape ", most);
}

INLAY_INLINE Status RunnerState::set_state(const Carried& state, const AnyView& tensor) {
  Binding& binding = inputs_[state.input];
  if (state.declared != nullptr) outputs_[state.output].lost = true;
  rebound_ = reshaped_ = true;
  binding.bound = false;
  const TensorRef from{tensor.type, tensor.shape, host_space, {const_cast<void*>(tensor.data)}};
  INLAY_ASSIGN(binding.tensor,
               execution_->context.copy(binding.copy, execution_->compilation.main_space, from));
  binding.bound = true;
  return {};
}

INLAY_INLINE Status RunnerState::zero_state(const Carried& state) {
  const PortInfo& port = model_->info().inputs[state.input];
  AnyMutableView zeros(port.type, state.declared->initial_shape, nullptr);
  // On the host they are written in place.
  Binding& binding = inputs_[state.input];
  binding.bound = false;
  ReusedMemory& memory = execution_->compilation.main_space == host_space ? binding.copy : binding.host_copy;
  INLAY_ASSIGN(const Buffer buffer, memory.reserve(execution_->context.engines, host_space, zeros.bytes()));
  zeros.data = buffer.host();
  const bool shifted = port.quantization && port.quantization->per_tensor();
  const std::int32_t zero = shifted ? port.quantization->zero_points[0] : 0;
  if (size_of(port.type) == 2) {
    std::fill_n(buffer.host<std::uint16_t>(), zeros.shape.count(), static_cast<std::uint16_t>(zero));
  } else {
    std::memset(zeros.data, size_of(port.type) == 1 ? zero : 0, zeros.bytes());
  }
  return set_state(state, zeros);
}

INLAY_INLINE Status RunnerState::reset() {
  if (carried_count() == 0) return {};
  // What a queued run found wrong concerns a state that is now given up.
  (void)wait();
  const Compilation& compilation = execution_->compilation;
  const std::size_t declared = model_->info().state.size();
  for (std::size_t i = 0; i < carried_count(); ++i) {
    if (i < declared) {
      INLAY_TRY(zero_state(carried(i)));
      continue;
    }
    AnyView initial = compilation.graph().initial_state[i - declared].view();
    const std::span<const std::size_t> random = prepared_->random_variables();
    const bool is_random = std::binary_search(random.begin(), random.end(), carried(i).input) &&
                           initial.type == DataType::i64 && initial.shape.count() == 1;
    const std::int64_t draw = is_random ? prepared_->first_draw() : 0;
    if (is_random) initial.data = &draw;
    INLAY_TRY(set_state(carried(i), initial));
    if (is_random) INLAY_TRY(wait_for(compilation.main_space));
  }
  return wait_for(compilation.main_space);
}

INLAY_INLINE Result<std::vector<StateValue>> RunnerState::save() {
  INLAY_TRY(wait());
  std::vector<StateValue> values;
  for (std::size_t i = 0; i < carried_count(); ++i) {
    const Binding& state = inputs_[carried(i).input];
    if (!state.bound) return fail(ErrorCode::invalid_argument, "an earlier failure lost the state");
    INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(state.tensor.type, state.tensor.shape,
                                                     model_->options().allocators.activations));
    INLAY_TRY(execution_->context.copy(host_space, {tensor.data()}, state.tensor));
    values.push_back({std::string(state.log.name), std::move(tensor)});
  }
  return values;
}

INLAY_INLINE Status RunnerState::restore(std::span<const StateValue> values) {
  // A model's variables need not have different names, so each value goes to the first that has none yet.
  std::vector<const StateValue*> chosen(carried_count());
  for (const StateValue& value : values) {
    std::size_t i = 0;
    while (i < chosen.size() && (chosen[i] != nullptr || inputs_[carried(i).input].log.name != value.name))
      ++i;
    if (i == chosen.size())
      return fail(ErrorCode::invalid_argument, '\'', value.name,
                  "' is no state of the model, or is given twice");
    INLAY_TRY(
        check_state(carried(i), value.tensor.type(), value.tensor.shape(), ErrorCode::invalid_argument));
    chosen[i] = &value;
  }
  (void)wait();
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i] != nullptr) INLAY_TRY(set_state(carried(i), chosen[i]->tensor));
  }
  return wait_for(execution_->compilation.main_space);
}

INLAY_INLINE Status RunnerState::check_next_state() const {
  for (std::size_t i = 0; i < carried_count(); ++i) {
    const Carried state = carried(i);
    const Binding& now = inputs_[state.input];
    const TensorRef& next = execution_->program->output(state.output).tensor;
    if (next.shape == now.tensor.shape) continue;
    INLAY_TRY(check_state(state, next.type, next.shape, ErrorCode::limit_exceeded));
    if (state.declared == nullptr || state.declared->max_shape.has_rank() ||
        within(next.shape, now.tensor.shape))
      continue;
    return fail(ErrorCode::limit_exceeded, "state '", now.log.name, "' cannot grow from ", now.tensor.shape,
                " to ", next.shape, ", since it has no max_shape");
  }
  return {};
}

INLAY_INLINE Status RunnerState::advance_state() {
  for (std::size_t i = 0; i < carried_count(); ++i) {
    const Carried state = carried(i);
    Binding& binding = inputs_[state.input];
    const Result<TensorRef> next =
        execution_->context.take_over(execution_->program->output(state.output), binding.copy);
    if (!next || next->shape != binding.tensor.shape) rebound_ = reshaped_ = true;
    binding.bound = next.ok();
    INLAY_ASSIGN(binding.tensor, next);
  }
  return {};
}

}  // namespace inlay::detail
