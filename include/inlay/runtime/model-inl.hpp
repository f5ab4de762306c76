#pragma once

#include <inlay/runtime/model.hpp>
#include <inlay/runtime/runner_state.hpp>
#include <inlay/support/config.hpp>
#include <inlay/support/guarded.hpp>

namespace inlay {

namespace detail {

INLAY_INLINE Result<std::shared_ptr<ModelState>> ModelState::load(std::shared_ptr<RuntimeState> runtime,
                                                                  const Options& options,
                                                                  FunctionRef<Result<ModelSource>()> open) {
  INLAY_TRY(runtime->check(options, true));
  INLAY_ASSIGN(ModelSource source, open());
  auto model = std::make_shared<ModelState>();
  model->info_.id = ++runtime->last_model_id;
  model->info_.name = source.name;
  model->runtime_ = std::move(runtime);
  model->options_ = options;
  INLAY_TRY(model->named(model->prepare(std::move(source))));
  return model;
}

INLAY_INLINE Status ModelState::prepare(ModelSource source) {
  INLAY_ASSIGN(auto backends, runtime_->backends_for(options_));
  INLAY_ASSIGN(prepared_, PreparedModel::create(std::move(source), options_, std::move(backends), info_));
  return {};
}

INLAY_INLINE Status ModelState::named(const Status& failure) const {
  if (failure) return {};
  Error error = failure.error();
  error.model = info_.name;
  error.method = info_.signature;
  return error;
}

inline Result<std::vector<AnyTensor>> run_once(RunnerState& runner, const std::vector<NamedInput>& inputs) {
  for (const NamedInput& input : inputs) INLAY_TRY(runner.bind(input.name, input.tensor, false));
  const ModelState& model = runner.model();
  const Allocator& allocator = model.options().allocators.activations;
  std::vector<AnyTensor> outputs(model.info().outputs.size());
  INLAY_TRY(runner.run({}));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    INLAY_ASSIGN(const AnyView output, runner.output(i));
    INLAY_ASSIGN(outputs[i], AnyTensor::copy_of(output, allocator));
  }
  return outputs;
}

}  // namespace detail

INLAY_INLINE const ModelInfo& Model::info() const { return state_->info(); }

INLAY_INLINE Result<std::vector<AnyTensor>> Model::run(const std::vector<NamedInput>& inputs) const {
  return detail::guarded([&]() -> Result<std::vector<AnyTensor>> {
    INLAY_ASSIGN(const auto runner, detail::RunnerState::create(state_));
    Result<std::vector<AnyTensor>> outputs = detail::run_once(*runner, inputs);
    if (!outputs) return state_->named(outputs.status());
    return outputs;
  });
}

INLAY_INLINE Status Runner::run() {
  return detail::runner_call(*state_, [&] { return state_->run({}); });
}

INLAY_INLINE Status Runner::run(StepObserver& observer) {
  return detail::runner_call(*state_, [&] { return state_->run({&observer}); });
}

INLAY_INLINE Result<Runner> Model::runner() const {
  return detail::guarded([&]() -> Result<Runner> {
    INLAY_ASSIGN(auto state, detail::RunnerState::create(state_));
    return Runner(std::move(state));
  });
}

}  // namespace inlay
