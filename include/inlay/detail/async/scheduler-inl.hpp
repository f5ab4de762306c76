#pragma once

#include <inlay/detail/async/scheduler.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/detail/support/threads.hpp>

namespace inlay::detail {

/// The scheduler that this thread belongs to, if any.
inline constinit thread_local const Scheduler* own_scheduler = nullptr;

inline void complete_all(RunList& runs) {
  for (; !runs.empty(); runs.pop_front()) runs.front()->complete();
}

/// Halts every scheduler when the process exits or this library is closed, before the drivers and the static
/// objects that runs rely on are torn down: those were made earlier, and so go later.
class Scheduler::ExitWatch {
 public:
  INLAY_PER_LIBRARY static void add(const std::shared_ptr<Scheduler>& scheduler) {
    static constinit std::atomic<bool> is_gone = false;
    scheduler->exiting_ = is_gone.load();
    if (scheduler->exiting_) return;
    static ExitWatch watch(is_gone);
    const std::scoped_lock lock(watch.mutex_);
    for (const auto& known : watch.schedulers_) {
      if (const auto earlier = known.lock()) earlier->join_ended_threads();
    }
    std::erase_if(watch.schedulers_, [](const auto& known) { return known.expired(); });
    watch.schedulers_.push_back(scheduler);
  }

  explicit ExitWatch(std::atomic<bool>& is_gone) : is_gone_(is_gone) {}
  ~ExitWatch() {
    is_gone_ = true;
    std::unique_lock lock(mutex_);
    const std::vector<std::weak_ptr<Scheduler>> schedulers = std::move(schedulers_);
    lock.unlock();
    for (const auto& known : schedulers) {
      if (const auto scheduler = known.lock()) scheduler->exiting_ = true;
    }
    for (const auto& known : schedulers) {
      if (const auto scheduler = known.lock()) scheduler->halt_for_exit();
    }
  }

 private:
  std::atomic<bool>& is_gone_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Scheduler>> schedulers_;
};

INLAY_INLINE Scheduler::Scheduler(std::size_t threads, std::size_t capacity)
    : most_threads_(threads), capacity_(capacity), process_(process_id()), queue_(capacity) {}

INLAY_INLINE std::shared_ptr<Scheduler> Scheduler::create(std::size_t threads, std::size_t capacity) {
  const auto scheduler = std::make_shared<Scheduler>(threads, capacity);
  ExitWatch::add(scheduler);
  return {scheduler.get(), [scheduler](Scheduler* /*same*/) { scheduler->let_threads_go(); }};
}

INLAY_INLINE bool Scheduler::is_inherited() const { return process_ != process_id(); }

INLAY_INLINE Status Scheduler::submit(const std::shared_ptr<QueuedRun>& run) {
  if (is_inherited()) {
    return fail(ErrorCode::unavailable,
                "the threads for asynchronous runs did not survive fork(); make a new runtime in the child");
  }
  RunList ended;
  Status outcome = guarded([&]() -> Status {
    const std::scoped_lock lock(mutex_);
    if (exiting_) return failure_of(Ending::exiting);
    if (threads_.size() < most_threads_ && threads_.size() <= busy_ + queue_.size()) start_thread();
    if (threads_.empty())
      return fail(ErrorCode::unavailable, "the system refused a thread for asynchronous runs");
    if (queue_.add(run, ended)) return {};
    return fail(ErrorCode::limit_exceeded, "the queue is full: ", capacity_,
                " runs of this priority are waiting (option 'async.queue')");
  });
  has_work_.notify_one();
  complete_all(ended);
  return outcome;
}

/// One that the system refuses is done without.
INLAY_INLINE void Scheduler::start_thread() {
  (void)guarded([&] {
    keep_code_for(threads_.emplace_back([self = shared_from_this()] { self->serve(); }));
    return Status();
  });
}

INLAY_INLINE void Scheduler::end(const QueuedRun& run, Ending why) {
  if (is_inherited()) return;
  RunList ended;
  {
    const std::scoped_lock lock(mutex_);
    queue_.end(run, why, ended);
  }
  complete_all(ended);
}

INLAY_INLINE void Scheduler::end_all(const RunGate* gate, Ending why) {
  if (is_inherited()) return;
  std::unique_lock lock(mutex_);
  RunList ended = queue_.withdraw(gate, why);
  lock.unlock();
  complete_all(ended);
}

INLAY_INLINE void Scheduler::wake() {
  if (is_inherited()) return;
  const std::scoped_lock lock(mutex_);
  has_work_.notify_all();
}

INLAY_INLINE void Scheduler::serve() {
  own_scheduler = this;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    RunList expired;
    RunGate::Pass pass;
    std::shared_ptr<QueuedRun> run = queue_.take(pass, expired);
    if (!run && expired.empty()) {
      has_work_.wait(lock);
      continue;
    }
    const std::size_t calls_back = run && run->has_callback ? 1 : 0;
    ++busy_;
    calling_back_ += calls_back;
    lock.unlock();

    complete_all(expired);
    callback_pass = &pass;
    if (run) run->complete();
    callback_pass = nullptr;
    // Before the run, which may be all that holds the gate.
    pass = {};
    run = nullptr;

    lock.lock();
    --busy_;
    calling_back_ -= calls_back;
    if (exiting_) got_idle_.notify_all();
  }
  ++ended_threads_;
}

INLAY_INLINE void Scheduler::halt_for_exit() {
  if (is_inherited()) return;
  end_all(nullptr, Ending::exiting);
  std::unique_lock lock(mutex_);
  // A callback that never returns must not keep the process from ending.
  constexpr std::chrono::seconds patience{10};
  const std::size_t own = own_scheduler == this ? 1 : 0;
  if (!got_idle_.wait_for(lock, patience, [&] { return busy_ == own; })) return;
  lock.unlock();
  let_threads_go();
}

INLAY_INLINE void Scheduler::let_threads_go() {
  if (is_inherited()) return;
  std::unique_lock lock(mutex_);
  stopping_ = true;
  // A thread cannot wait for itself, and a callback might be waiting for this one. Such threads are joined
  // later and not detached, since their code must stay loaded until they have ended.
  const bool can_wait = own_scheduler != this && calling_back_ == 0;
  const std::shared_ptr<Scheduler> kept =
      std::exchange(until_joined_, can_wait ? nullptr : shared_from_this());
  std::vector<std::thread> threads;
  if (can_wait) threads.swap(threads_);
  lock.unlock();
  has_work_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

INLAY_INLINE void Scheduler::join_ended_threads() {
  if (is_inherited()) return;
  std::unique_lock lock(mutex_);
  if (!until_joined_ || ended_threads_ != threads_.size()) return;
  lock.unlock();
  let_threads_go();
}

}  // namespace inlay::detail
