#pragma once

#include <inlay/runtime/model.hpp>
#include <inlay/runtime/runner_state.hpp>
#include <inlay/support/activity_frame.hpp>
#include <inlay/support/config.hpp>
#include <inlay/support/guarded.hpp>

namespace inlay {

namespace detail {

INLAY_INLINE Result<std::shared_ptr<ModelState>> ModelState::load(std::shared_ptr<RuntimeState> runtime,
                                                                  const Options& options,
                                                                  FunctionRef<Result<ModelSource>()> open) {
  auto model = std::make_shared<ModelState>();
  model->runtime_ = std::move(runtime);
  model->options_ = options;
  ActivitySubject subject{.log = options.log ? &options.log : nullptr};
  const ActivityFrame frame(subject);
  const auto prepare = [&](std::vector<std::shared_ptr<Backend>> backends) -> Status {
    INLAY_ASSIGN(ModelSource source, open());
    model->info_.id = model->lifecycle_.id();
    model->info_.name = options.name.empty() ? source.name : options.name;
    subject.model = model->info_.name;
    INLAY_ASSIGN(model->prepared_, PreparedModel::create(std::move(source), model->options_,
                                                         std::move(backends), model->info_));
    return {};
  };
  INLAY_TRY(model->named(model->lifecycle_.load(*model->runtime_, model->options_, prepare)));
  return model;
}

INLAY_INLINE ModelState::~ModelState() {
  lifecycle_.discard([&] { prepared_ = nullptr; });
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
