#pragma once

#include <optional>
#include <stop_token>

#include <inlay/detail/api/model.hpp>
#include <inlay/detail/async/scheduler.hpp>
#include <inlay/detail/runtime/model_state.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay {

namespace detail {

INLAY_INLINE Scheduler& ModelState::scheduler() {
  const std::scoped_lock lock(runtime_->scheduler_mutex);
  if (scheduler_) return *scheduler_;
  const Options& defaults = runtime_->options;
  const bool shared =
      options_.async_threads == defaults.async_threads && options_.async_queue == defaults.async_queue;
  std::shared_ptr<Scheduler>& chosen = shared ? runtime_->scheduler : scheduler_;
  if (!chosen)
    chosen = Scheduler::create(std::max(options_.async_threads, 1), std::max(options_.async_queue, 1));
  scheduler_ = chosen;
  return *scheduler_;
}

/// One call of Model::run_async, from its copied inputs to its future or callback.
class AsyncRun final : public QueuedRun {
 public:
  using Clock = std::chrono::steady_clock;
  using Outcome = Result<std::vector<AnyTensor>>;

  static Result<std::shared_ptr<AsyncRun>> start(const std::shared_ptr<ModelState>& model,
                                                 const std::vector<NamedInput>& inputs, RunCallback callback,
                                                 const RunOptions& options) {
    std::shared_ptr<AsyncRun> run;
    const Status queued = guarded([&]() -> Status {
      const ActivityFrame frame(model->subject());
      INLAY_ASSIGN(const RunGate::Pass pass, model->enter());
      if (options.priority > Priority::high)
        return fail(ErrorCode::invalid_argument, "the priority must be low, medium or high");
      run = std::make_shared<AsyncRun>(model, std::move(callback), options);
      INLAY_TRY(run->copy(inputs));
      return run->scheduler_->submit(run);
    });
    if (!queued) return model->report_refusal(queued);
    run->on_stop_.emplace(options.stop, Canceller{run.get()});
    return run;
  }

  AsyncRun(std::shared_ptr<ModelState> model, RunCallback callback, const RunOptions& run_options)
      : model_(std::move(model)),
        scheduler_(model_->scheduler().shared_from_this()),
        callback_(std::move(callback)),
        model_id_(model_->info().id),
        model_name_(model_->info().name),
        method_(model_->info().signature) {
    gate = model_->gate();
    options = run_options;
    has_callback = callback_ != nullptr;
  }

  void complete() override {
    Outcome outcome = guarded([&]() -> Outcome {
      if (ending == Ending::none)
        return model_->run_once(named_inputs_, {options, &cancelled_, &scheduler_->exiting()});
      // The observers may be gone with main().
      if (scheduler_->exiting()) return failure_of(ending);
      return model_->report_refusal(failure_of(ending));
    });
    // First, so that an application that has its answer and drops the model frees it there and then.
    inputs.clear();
    model_ = nullptr;
    if (has_callback) return call_back(std::move(outcome));
    const std::scoped_lock lock(mutex_);
    outcome_ = std::move(outcome);
    ended_.notify_all();
  }

  void cancel() {
    cancelled_ = true;
    // A copy, since ending the run may destroy it.
    const std::shared_ptr<Scheduler> scheduler = scheduler_;
    scheduler->end(*this, Ending::cancelled);
  }

  bool wait_until(Clock::time_point limit) {
    // While every thread is busy, only the one who waits can notice the deadline.
    if (options.deadline && *options.deadline <= limit && !has_ended_by(*options.deadline))
      scheduler_->end(*this, Ending::expired);
    return has_ended_by(limit);
  }

  /// Once the run has ended.
  const Outcome& outcome() const { return *outcome_; }

  /// Frees the outputs, unless the run has yet to end.
  void forget_outcome() {
    const std::scoped_lock lock(mutex_);
    outcome_.reset();
  }

 private:
  struct Canceller {
    AsyncRun* run;
    void operator()() const { run->cancel(); }
  };

  Status copy(const std::vector<NamedInput>& given) {
    for (const auto& [name, view] : given) {
      if (view.data == nullptr && byte_size(view.type, view.shape).value_or(0) != 0)
        return fail(ErrorCode::invalid_argument, "input '", name, "' was given no memory");
      INLAY_ASSIGN(inputs.emplace_back(), AnyTensor::copy_of(view, model_->options().allocators.activations));
      named_inputs_.push_back({name, inputs.back()});
    }
    return {};
  }

  void call_back(Outcome outcome) {
    const RunCallback callback = std::exchange(callback_, nullptr);
    // What the callback refers to may be gone with main().
    if (scheduler_->exiting()) return;
    // Not the model's own subject: the run is over, and the model may be too.
    const ActivitySubject subject{model_id_, model_name_, &method_};
    const ActivityFrame frame(subject);
    (void)guarded([&] {
      callback(std::move(outcome));
      return Status();
    });
  }

  bool has_ended_by(Clock::time_point limit) {
    std::unique_lock lock(mutex_);
    const auto has_ended = [&] { return outcome_.has_value(); };
    if (limit != Clock::time_point::max()) return ended_.wait_until(lock, limit, has_ended);
    ended_.wait(lock, has_ended);
    return true;
  }

  std::shared_ptr<ModelState> model_;
  std::shared_ptr<Scheduler> scheduler_;
  std::vector<NamedInput> named_inputs_;
  RunCallback callback_;
  std::uint64_t model_id_;
  std::string model_name_;
  std::string method_;
  std::atomic<bool> cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<Outcome> outcome_;
  /// Last, so that it is disarmed before anything that it uses is destroyed.
  std::optional<std::stop_callback<Canceller>> on_stop_;
};

}  // namespace detail

INLAY_INLINE Result<Future> Model::run_async(const std::vector<NamedInput>& inputs,
                                             const RunOptions& options) const {
  return detail::guarded([&]() -> Result<Future> {
    // Made ahead, since nothing may fail once the run is queued. The outputs go with the last future, and not
    // whenever the scheduler's thread lets go of the run.
    struct Owner {
      std::shared_ptr<detail::AsyncRun> run;
      ~Owner() {
        if (run) run->forget_outcome();
      }
    };
    const auto owner = std::make_shared<Owner>();
    INLAY_ASSIGN(owner->run, detail::AsyncRun::start(state_, inputs, nullptr, options));
    return Future({owner, owner->run.get()});
  });
}

INLAY_INLINE Status Model::run_then(const std::vector<NamedInput>& inputs, RunCallback callback,
                                    const RunOptions& options) const {
  return detail::guarded([&]() -> Status {
    if (!callback) return state_->named(fail(ErrorCode::invalid_argument, "the callback is empty"));
    return detail::AsyncRun::start(state_, inputs, std::move(callback), options).status();
  });
}

INLAY_INLINE Result<std::vector<AnyTensor>> Future::get() const {
  return detail::guarded([&] {
    run_->wait_until(std::chrono::steady_clock::time_point::max());
    return run_->outcome();
  });
}

INLAY_INLINE bool Future::wait_for(std::chrono::nanoseconds longest) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point now = Clock::now();
  return run_->wait_until(longest < Clock::time_point::max() - now ? now + longest
                                                                   : Clock::time_point::max());
}

INLAY_INLINE void Future::cancel() const { run_->cancel(); }

}  // namespace inlay
