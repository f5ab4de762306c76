#pragma once

#include <algorithm>

#include <inlay/detail/api/runner.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay {

namespace detail {

template <class Work>
Status runner_call(const RunnerState& state, const Work& work) {
  const ActivityFrame frame(state.model().subject());
  return guarded([&] { return state.model().named(work()); });
}

}  // namespace detail

INLAY_INLINE Runner::Runner(std::unique_ptr<detail::RunnerState> state) : state_(std::move(state)) {}
INLAY_INLINE Runner::Runner(Runner&&) noexcept = default;
INLAY_INLINE Runner& Runner::operator=(Runner&&) noexcept = default;
INLAY_INLINE Runner::~Runner() = default;

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->bindings().bind(name, tensor, false); });
}

INLAY_INLINE Status Runner::bind(std::string_view name, const AnyMutableView& tensor) {
  return detail::runner_call(*state_, [&] { return state_->bindings().bind(name, tensor, true); });
}

INLAY_INLINE Status Runner::bind(std::string_view name, const ExternalTensor& tensor) {
  return detail::runner_call(*state_, [&] { return state_->bindings().bind(name, tensor); });
}

INLAY_INLINE Result<BindingInfo> Runner::binding(std::string_view name) {
  return detail::guarded([&] {
    return state_->bindings().describe(
        name, [&] { return state_->first_detour() == state_->execution().compilation.detour; });
  });
}

INLAY_INLINE void Runner::forbid_copies(bool forbidden) { state_->bindings().copies_forbidden = forbidden; }

INLAY_INLINE Status Runner::keep_on_device(std::string_view name) {
  return detail::runner_call(*state_, [&] { return state_->bindings().keep_on_device(name); });
}

INLAY_INLINE bool Runner::is_warm() const {
  return std::ranges::all_of(state_->execution().context.streams,
                             [](const auto& stream) { return !stream || stream->is_warm(); });
}

INLAY_INLINE Status Runner::wait() {
  return detail::runner_call(*state_, [&] { return state_->execution().wait_for_queued(); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::size_t index) {
  return detail::guarded([&] { return state_->bindings().output(index); });
}

INLAY_INLINE Result<AnyView> Runner::output(std::string_view name) {
  return detail::guarded([&]() -> Result<AnyView> {
    INLAY_ASSIGN(const std::size_t index, state_->bindings().output_index(name));
    return state_->bindings().output(index);
  });
}

INLAY_INLINE Status Runner::reset() {
  return detail::runner_call(*state_, [&] { return state_->carried().reset(); });
}

INLAY_INLINE Result<std::vector<StateValue>> Runner::save() {
  return detail::guarded(
      [&] { return state_->carried().save(state_->model().options().allocators.activations); });
}

INLAY_INLINE Status Runner::restore(const std::vector<StateValue>& values) {
  return detail::runner_call(*state_, [&] { return state_->carried().restore(values); });
}

}  // namespace inlay
