#pragma once

#include <algorithm>

#include <inlay/detail/binding/carried_state.hpp>
#include <inlay/detail/binding/declared_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

INLAY_INLINE CarriedState::CarriedState(const ModelInfo& info, const std::unique_ptr<Execution>& execution,
                                        Bindings& bindings, RandomDraws& draws)
    : info_(info), execution_(execution), bindings_(bindings), draws_(draws) {
  for (std::size_t i = 0; i < count(); ++i) {
    const Carried state = carried(i);
    bindings.inputs[state.input].is_state = true;
    if (state.declared != nullptr) bindings.outputs[state.output].is_state = true;
  }
}

INLAY_INLINE std::size_t CarriedState::count() const {
  return info_.state.size() + bindings_.inputs.size() - info_.inputs.size();
}

INLAY_INLINE CarriedState::Carried CarriedState::carried(std::size_t index) const {
  if (index < info_.state.size())
    return {info_.state[index].input, info_.state[index].output, &info_.state[index]};
  const std::size_t variable = index - info_.state.size();
  return {info_.inputs.size() + variable, bindings_.outputs.size() + variable, nullptr};
}

INLAY_INLINE Status CarriedState::check(const Carried& state, DataType type, const Shape& shape,
                                        ErrorCode too_large) const {
  const Graph& graph = execution_->compilation.graph();
  const Port& port = graph.inputs[bindings_.port_of(state.input)];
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

INLAY_INLINE Status CarriedState::set(const Carried& state, const AnyView& tensor) {
  Binding& binding = bindings_.inputs[state.input];
  if (state.declared != nullptr) bindings_.outputs[state.output].lost = true;
  bindings_.rebound = bindings_.reshaped = true;
  binding.bound = false;
  const TensorRef from{tensor.type, tensor.shape, host_space, {const_cast<void*>(tensor.data)}};
  INLAY_ASSIGN(binding.tensor,
               execution_->context.copy(binding.copy, execution_->compilation.main_space, from));
  binding.bound = true;
  return {};
}

INLAY_INLINE Status CarriedState::set_to_zero(const Carried& state) {
  const PortInfo& port = info_.inputs[state.input];
  AnyMutableView zeros(port.type, state.declared->initial_shape, nullptr);
  // On the host they are written in place.
  Binding& binding = bindings_.inputs[state.input];
  binding.bound = false;
  ReusedMemory& memory = execution_->compilation.main_space == host_space ? binding.copy : binding.host_copy;
  INLAY_ASSIGN(const Buffer buffer, memory.reserve(execution_->context.engines, host_space, zeros.bytes()));
  zeros.data = buffer.host();
  fill_with_zeros(port, zeros);
  return set(state, zeros);
}

INLAY_INLINE Status CarriedState::reset() {
  if (count() == 0) return {};
  INLAY_TRY(take_turn());
  // What a queued run found wrong concerns a state that is now given up.
  (void)execution_->wait_for_queued();
  const Compilation& compilation = execution_->compilation;
  const std::size_t declared = info_.state.size();
  for (std::size_t i = 0; i < count(); ++i) {
    if (i < declared) {
      INLAY_TRY(set_to_zero(carried(i)));
      continue;
    }
    AnyView initial = compilation.graph().initial_state[i - declared].view();
    const std::optional<std::int64_t> draw = draws_.first_draw(carried(i).input);
    if (draw) initial.data = &*draw;
    INLAY_TRY(set(carried(i), initial));
  }
  return execution_->wait_for(compilation.main_space);
}

INLAY_INLINE Result<std::vector<StateValue>> CarriedState::save(const Allocator& allocator) {
  INLAY_TRY(take_turn());
  INLAY_TRY(execution_->wait_for_queued());
  std::vector<StateValue> values;
  for (std::size_t i = 0; i < count(); ++i) {
    const Binding& state = bindings_.inputs[carried(i).input];
    if (!state.bound) return fail(ErrorCode::invalid_argument, "an earlier failure lost the state");
    INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(state.tensor.type, state.tensor.shape, allocator));
    INLAY_TRY(execution_->context.copy(host_space, {tensor.data()}, state.tensor));
    values.push_back({std::string(state.log.name), std::move(tensor)});
  }
  return values;
}

INLAY_INLINE Status CarriedState::restore(std::span<const StateValue> values) {
  // A model's variables need not have different names, so each value goes to the first that has none yet.
  std::vector<const StateValue*> chosen(count());
  for (const StateValue& value : values) {
    std::size_t i = 0;
    while (i < chosen.size() &&
           (chosen[i] != nullptr || bindings_.inputs[carried(i).input].log.name != value.name))
      ++i;
    if (i == chosen.size())
      return fail(ErrorCode::invalid_argument, '\'', value.name,
                  "' is no state of the model, or is given twice");
    INLAY_TRY(check(carried(i), value.tensor.type(), value.tensor.shape(), ErrorCode::invalid_argument));
    chosen[i] = &value;
  }
  INLAY_TRY(take_turn());
  (void)execution_->wait_for_queued();
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i] != nullptr) INLAY_TRY(set(carried(i), chosen[i]->tensor));
  }
  return execution_->wait_for(execution_->compilation.main_space);
}

INLAY_INLINE Status CarriedState::check_next() const {
  for (std::size_t i = 0; i < count(); ++i) {
    const Carried state = carried(i);
    const Binding& now = bindings_.inputs[state.input];
    const TensorRef& next = execution_->program->output(state.output).tensor;
    if (next.shape == now.tensor.shape) continue;
    INLAY_TRY(check(state, next.type, next.shape, ErrorCode::limit_exceeded));
    if (state.declared == nullptr || state.declared->max_shape.has_rank() ||
        within(next.shape, now.tensor.shape))
      continue;
    return fail(ErrorCode::limit_exceeded, "state '", now.log.name, "' cannot grow from ", now.tensor.shape,
                " to ", next.shape, ", since it has no max_shape");
  }
  return {};
}

INLAY_INLINE Status CarriedState::advance() {
  for (std::size_t i = 0; i < count(); ++i) {
    const Carried state = carried(i);
    Binding& binding = bindings_.inputs[state.input];
    const Result<TensorRef> next =
        execution_->context.take_over(execution_->program->output(state.output), binding.copy);
    if (!next || next->shape != binding.tensor.shape) bindings_.rebound = bindings_.reshaped = true;
    binding.bound = next.ok();
    INLAY_ASSIGN(binding.tensor, next);
  }
  return {};
}

INLAY_INLINE Result<bool> CarriedState::start_from(std::string_view name, const AnyView& tensor) {
  for (std::size_t i = 0; i < info_.state.size(); ++i) {
    if (info_.inputs[info_.state[i].input].name != name) continue;
    INLAY_TRY(check(carried(i), tensor.type, tensor.shape, ErrorCode::invalid_argument));
    INLAY_TRY(check_pointer(bindings_.inputs[info_.state[i].input], tensor));
    INLAY_TRY(set(carried(i), tensor));
    INLAY_TRY(execution_->wait_for(execution_->compilation.main_space));
    return true;
  }
  return false;
}

}  // namespace inlay::detail
