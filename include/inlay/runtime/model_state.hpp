#pragma once

#include <memory>

#include <inlay/runtime/lifecycle.hpp>
#include <inlay/runtime/prepared_model.hpp>

namespace inlay::detail {

/// What a Model points at. It keeps its runtime alive.
class ModelState {
 public:
  static Result<std::shared_ptr<ModelState>> load(std::shared_ptr<RuntimeState> runtime,
                                                  const Options& options,
                                                  FunctionRef<Result<ModelSource>()> open);
  ~ModelState();

  const ModelInfo& info() const { return info_; }
  const Options& options() const { return options_; }
  const std::shared_ptr<PreparedModel>& prepared() const { return prepared_; }

  /// Adds the model's name to a failure.
  Status named(const Status& failure) const;

 private:
  std::shared_ptr<RuntimeState> runtime_;
  Lifecycle lifecycle_;
  Options options_;
  ModelInfo info_;
  std::shared_ptr<PreparedModel> prepared_;
};

}  // namespace inlay::detail
