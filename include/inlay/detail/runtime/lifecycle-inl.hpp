#pragma once

#include <inlay/detail/runtime/lifecycle.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

/// A context that throws must not keep the others from being told.
inline void tell_contexts(std::span<const std::shared_ptr<const Registration>> registry,
                          FunctionRef<void(BackendContext&)> tell) {
  for (const auto& entry : registry) {
    if (entry->context) (void)guarded([&] { return tell(*entry->context), Status(); });
  }
}

INLAY_INLINE Status Lifecycle::load(RuntimeState& runtime, const Options& options, Prepare prepare) {
  id_ = ++runtime.last_model_id;
  registry_ = runtime.registry();
  tell_contexts(registry_, [&](BackendContext& context) { context.before_load(id_); });
  Status outcome = guarded([&]() -> Status {
    INLAY_TRY(runtime.add_own_plugins(registry_, options));
    INLAY_TRY(check_backend_options(registry_, options, true));
    INLAY_ASSIGN(auto backends, runtime.backends_for(registry_, options));
    return prepare(std::move(backends));
  });
  tell_contexts(registry_, [&](BackendContext& context) { context.after_load(id_, outcome); });
  loaded_ = outcome.ok();
  std::erase_if(registry_, [](const auto& entry) { return !entry->context; });
  return outcome;
}

INLAY_INLINE Status Lifecycle::unload(FunctionRef<void()> release, bool refusable) {
  if (!loaded_) return {};
  Status outcome;
  std::size_t asked = 0;
  while (outcome && asked < registry_.size()) {
    const Registration& entry = *registry_[asked++];
    const Status answer = guarded([&] { return entry.context->before_unload(id_); });
    if (answer || !refusable) continue;
    outcome = fail(answer.error().code, "back end '", entry.id,
                   "' refuses to unload the model: ", answer.error().message);
  }
  if (outcome) release();
  tell_contexts(std::span(registry_).first(asked),
                [&](BackendContext& context) { context.after_unload(id_, outcome); });
  loaded_ = !outcome;
  if (outcome) registry_.clear();
  return outcome;
}

}  // namespace inlay::detail
