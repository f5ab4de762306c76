#pragma once

#include <memory>

#include <inlay/detail/runtime/model_state.hpp>

namespace inlay::detail {

using LoadedModel = Result<std::shared_ptr<ModelState>>;

/// For `"backends": "auto"`: calls `load` with the back end that runs the model fastest put first.
LoadedModel load_on_fastest(RuntimeState& runtime, const Options& options,
                            FunctionRef<Result<ModelSource>(const Options&)> open,
                            FunctionRef<LoadedModel(const Options&)> load);

}  // namespace inlay::detail
