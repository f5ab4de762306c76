#pragma once

#include <inlay/detail/choose/auto_backend.hpp>
#include <inlay/detail/runtime/model_state.hpp>
#include <inlay/detail/support/float_mode.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

inline Result<std::shared_ptr<ModelState>> load_model(const std::shared_ptr<RuntimeState>& runtime,
                                                      const Options& options,
                                                      FunctionRef<Result<ModelSource>(const Options&)> open,
                                                      std::string_view name = "model") {
  return guarded([&]() -> Result<std::shared_ptr<ModelState>> {
    const PlainFloatMode mode;
    INLAY_ASSIGN(const Options complete, runtime->complete(options));
    const auto load = [&](const Options& chosen) {
      return ModelState::load(
          runtime, chosen, [&] { return open(chosen); }, name);
    };
    const bool measures = complete.backends.size() == 1 && complete.backends[0] == "auto";
    return measures ? load_on_fastest(*runtime, complete, open, load) : load(complete);
  });
}

}  // namespace inlay::detail
