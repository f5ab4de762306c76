#pragma once

// Loading and unloading a model. Its runs are in model_run-inl.hpp and async_run-inl.hpp.

#include <inlay/detail/api/model.hpp>
#include <inlay/detail/async/scheduler.hpp>
#include <inlay/detail/observe/dump.hpp>
#include <inlay/detail/observe/observation.hpp>
#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay {

namespace detail {

/// A few lines of metadata should not keep a whole model file in memory after an unload.
inline void copy_small_files(ExtraFiles& files) {
  std::size_t budget = std::size_t{1} << 20;
  for (auto& [name, file] : files) {
    if (file.bytes.size() > budget) continue;
    budget -= file.bytes.size();
    const auto copy = std::make_shared<const std::vector<std::byte>>(file.bytes.begin(), file.bytes.end());
    file = {*copy, copy};
  }
}

INLAY_INLINE Result<std::shared_ptr<ModelState>> ModelState::load(std::shared_ptr<RuntimeState> runtime,
                                                                  const Options& options,
                                                                  FunctionRef<Result<ModelSource>()> open,
                                                                  std::string_view name) {
  auto model = std::make_shared<ModelState>();
  model->runtime_ = std::move(runtime);
  model->options_ = options;
  ModelInfo& info = model->info_;
  info.name = options.name.empty() ? name : options.name;
  info.signature = options.signature;
  model->subject_ = {0, info.name, &info.signature, options.log ? &model->options_.log : nullptr};

  const ActivityFrame frame(model->subject_);
  EventPair events(model->options_.observers, Event::Kind::load, info);
  const auto enter = [&] {
    model->subject_.model_id = info.id = model->lifecycle_.id();
    events.enter();
  };
  const Status outcome = guarded([&] {
    return model->named(model->lifecycle_.load(*model->runtime_, model->options_, [&](auto backends) {
      enter();
      return model->prepare(open, std::move(backends));
    }));
  });
  // Bad options fail before there is anything to prepare.
  enter();
  events.leave(outcome);
  INLAY_TRY(outcome);
  return model;
}

INLAY_INLINE Status ModelState::prepare(FunctionRef<Result<ModelSource>()> open,
                                        std::vector<std::shared_ptr<Backend>> backends) {
  INLAY_ASSIGN(ModelSource source, open());
  if (options_.name.empty()) subject_.model = info_.name = source.name;
  INLAY_ASSIGN(auto prepared, PreparedModel::create(std::move(source), options_, std::move(backends), info_));
  copy_small_files(info_.extra_files);
  log_fallbacks(info_);
  for (const auto& observer : options_.observers) {
    if (observer) shielded([&] { add_metadata_of(*observer, info_); });
  }
  prepared_ = std::move(prepared);
  if (!options_.dump_dir.empty()) begin_dump();
  return {};
}

INLAY_INLINE void ModelState::begin_dump() {
  attempt_dump([&]() -> Status {
    INLAY_ASSIGN(dump_folder_, make_dump_folder(options_.dump_dir, text(info_.id, '_', info_.name)));
    return dump_picture(dump_folder_, info_);
  });
  if (dump_folder_.empty()) return;
  attempt_dump([&] { return prepared_->save(dump_folder_ + "/graph.inlay", {.prepared = false}); });
}

INLAY_INLINE ModelState::~ModelState() {
  const ActivityFrame frame(subject_);
  lifecycle_.discard([&] { prepared_ = nullptr; });
}

INLAY_INLINE Status ModelState::unload() {
  for (const ActivityFrame* frame = current_frame; frame != nullptr; frame = frame->outer) {
    if (&frame->subject == &subject_) {
      return fail(ErrorCode::invalid_argument,
                  "a model cannot be unloaded from inside one of its own calls, which would wait for itself");
    }
  }
  if (callback_pass != nullptr && callback_pass->is_for(*gate_)) *callback_pass = {};

  Status outcome;
  {
    const std::scoped_lock lock(unload_mutex_);
    const ActivityFrame frame(subject_);
    gate_->close_and_wait();
    outcome = guarded([&] { return lifecycle_.unload([&] { prepared_ = nullptr; }); });
    if (!outcome) gate_->reopen();
  }
  std::unique_lock lock(runtime_->scheduler_mutex);
  Scheduler* const scheduler = scheduler_.get();
  lock.unlock();
  // Outside the locks, since a callback may unload too.
  if (scheduler != nullptr) outcome ? scheduler->end_all(gate_.get(), Ending::unloaded) : scheduler->wake();
  return outcome;
}

INLAY_INLINE Status ModelState::named(const Status& failure) const {
  if (failure) return {};
  Error error = failure.error();
  error.model = info_.name;
  error.method = info_.signature;
  return error;
}

}  // namespace detail

INLAY_INLINE const ModelInfo& Model::info() const { return state_->info(); }

INLAY_INLINE Result<Runner> Model::runner() const {
  return detail::guarded([&]() -> Result<Runner> {
    const detail::ActivityFrame frame(state_->subject());
    const Result<detail::RunGate::Pass> pass = state_->enter();
    if (!pass) return state_->named(pass.status());
    auto state = detail::RunnerState::create(state_);
    if (!state) return state_->named(state.status());
    return Runner(std::move(*state));
  });
}

INLAY_INLINE Status Model::unload() const {
  // A copy, since a callback that is cancelled here may drop the very handle that this was called on.
  const std::shared_ptr<detail::ModelState> state = state_;
  return detail::guarded([&] { return state->named(state->unload()); });
}

}  // namespace inlay
