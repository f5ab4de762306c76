#pragma once

// The members of Model that let the signatures of one file work together.

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/entry/load_model.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay {

INLAY_INLINE Result<Model> Model::signature(std::string_view name, std::string_view json_options) const {
  return detail::guarded([&]() -> Result<Model> {
    // Not for the whole load, whose observers may unload this model.
    const auto copy_source = [&]() -> Result<detail::ModelSource> {
      INLAY_ASSIGN(const auto pass, state_->enter());
      return state_->prepared()->source();
    };
    Result<detail::ModelSource> source = copy_source();
    if (!source) return state_->named(source.status());
    if (state_->info().signatures.empty())
      return state_->named(fail(ErrorCode::invalid_argument, "the model has no signatures"));

    // These name one signature's tensors, or hold one model.
    Options inherited = state_->options();
    inherited.shapes.clear();
    inherited.state.clear();
    inherited.taps.clear();
    inherited.cache_fd = -1;
    INLAY_ASSIGN(Options options, inherited.with(json_options));
    options.signature = name;
    source->import = [import = source->import_signature, signature = options.signature,
                      shapes = options.shapes] { return import(signature, shapes); };
    INLAY_ASSIGN(auto sibling,
                 detail::load_model(
                     state_->runtime(), options, [&](const Options&) { return source; }, source->name));
    return Model(std::move(sibling));
  });
}

INLAY_INLINE Result<Runner> Model::runner(Runner& sibling) const {
  return detail::guarded([&]() -> Result<Runner> {
    INLAY_ASSIGN(Runner made, runner());
    INLAY_TRY(state_->named(made.state_->share_state_with(*sibling.state_)));
    return made;
  });
}

}  // namespace inlay
