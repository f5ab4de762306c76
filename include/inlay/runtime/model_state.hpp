#pragma once

#include <memory>

#include <inlay/runtime/prepared_model.hpp>
#include <inlay/runtime/runtime_state.hpp>

namespace inlay::detail {

/// What a Model points at. It keeps its runtime alive.
class ModelState {
 public:
  static Result<std::shared_ptr<ModelState>> load(std::shared_ptr<RuntimeState> runtime,
                                                  const Options& options,
                                                  FunctionRef<Result<ModelSource>()> open);

  const ModelInfo& info() const { return info_; }
  const Options& options() const { return options_; }
  const std::shared_ptr<PreparedModel>& prepared() const { return prepared_; }

  /// Adds the model's name to a failure.
  Status named(const Status& failure) const;

 private:
  Status prepare(ModelSource source);

  std::shared_ptr<RuntimeState> runtime_;
  Options options_;
  ModelInfo info_;
  std::shared_ptr<PreparedModel> prepared_;
};

}  // namespace inlay::detail
