#pragma once

// State that several runners have in common. The one that is in use holds it in its bindings, as if it were
// its own, so passing it on copies nothing.

#include <map>
#include <string>
#include <utility>

#include <inlay/detail/binding/carried_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

struct CarriedState::Shared {
  struct Value {
    std::string name;
    // These are out of date while a runner holds it.
    bool bound = false;
    TensorRef tensor;
    ReusedMemory memory;
  };

  std::vector<Value> values;
  /// By space: Engines::device_name, once a runner has that device.
  std::map<Space, std::string> devices;
  CarriedState* holder = nullptr;
};

INLAY_INLINE Status CarriedState::join(const std::shared_ptr<Shared>& shared) {
  const Engines& engines = *execution_->compilation.engines;
  for (Space space = host_space + 1; space < engines.space_count(); ++space) {
    if (engines[space - 1].space != space) continue;
    const std::string device = engines.device_name(space);
    if (shared->devices.emplace(space, device).first->second != device)
      return fail(ErrorCode::invalid_argument, "runners cannot share state if their options for '",
                  engines[space - 1].id, "' differ");
  }
  INLAY_TRY(execution_->wait_for_queued());
  std::vector<Shared::Value>& values = shared->values;
  // A model's variables need not have different names, so each goes to the first value that has none yet.
  std::vector<std::size_t> places;
  std::multimap<std::string, std::size_t, std::less<>> untaken;
  for (std::size_t place = 0; place < values.size(); ++place) untaken.emplace(values[place].name, place);
  values.reserve(values.size() + count());
  for (std::size_t i = 0; i < count(); ++i) {
    Binding& binding = bindings_.inputs[carried(i).input];
    const auto [first, end] = untaken.equal_range(binding.log.name);
    places.push_back(first == end ? values.size() : first->second);
    if (first != end) {
      untaken.erase(first);
    } else {
      values.push_back({std::string(binding.log.name), binding.bound, binding.tensor, binding.copy});
    }
  }
  for (std::size_t i = 0; i < count(); ++i) bindings_.inputs[carried(i).input].copy = {};
  shared_ = shared;
  places_ = std::move(places);
  return {};
}

INLAY_INLINE Status CarriedState::share_with(CarriedState& sibling) {
  if (!sibling.shared_) {
    INLAY_TRY(sibling.join(std::make_shared<Shared>()));
    // Its outputs stay valid until this runner runs.
    INLAY_TRY(sibling.take_turn());
  }
  return join(sibling.shared_);
}

INLAY_INLINE Status CarriedState::take_turn() {
  if (!shared_ || shared_->holder == this) return {};
  if (shared_->holder != nullptr) INLAY_TRY(shared_->holder->end_turn());
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Shared::Value& value = shared_->values[places_[i]];
    const Space space = value.tensor.space;
    INLAY_TRY(check(carried(i), value.tensor.type, value.tensor.shape, ErrorCode::invalid_argument));
    if (space != host_space &&
        (space > std::ssize(execution_->context.streams) || execution_->stream_of(space) == nullptr))
      return fail(ErrorCode::unsupported, "state '", value.name,
                  "' is on a device that this signature does not use");
  }
  for (std::size_t i = 0; i < places_.size(); ++i) {
    Shared::Value& value = shared_->values[places_[i]];
    Binding& binding = bindings_.inputs[carried(i).input];
    if (!value.bound || value.tensor.shape != binding.tensor.shape ||
        value.tensor.space != binding.tensor.space)
      bindings_.rebound = bindings_.reshaped = true;
    binding.bound = value.bound;
    binding.tensor = value.tensor;
    std::swap(binding.copy, value.memory);
  }
  shared_->holder = this;
  return {};
}

INLAY_INLINE Status CarriedState::end_turn() {
  if (!shared_ || shared_->holder != this) return {};
  shared_->holder = nullptr;
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Carried state = carried(i);
    Shared::Value& value = shared_->values[places_[i]];
    Binding& binding = bindings_.inputs[state.input];
    value.bound = binding.bound;
    value.tensor = binding.tensor;
    std::swap(binding.copy, value.memory);
    if (state.declared != nullptr) bindings_.outputs[state.output].lost = true;
  }
  // The next runner has queues of its own.
  return execution_->wait_for_queued();
}

}  // namespace inlay::detail
