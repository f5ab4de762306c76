#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <inlay/detail/async/run_queue.hpp>

namespace inlay::detail {

/// The threads that serve a queue of asynchronous runs. They start when they are first needed, and sleep
/// while there is nothing to do. It knows nothing of models.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  /// The threads end with the last copy of the result, on whichever thread that is dropped.
  /// shared_from_this() keeps only the object.
  static std::shared_ptr<Scheduler> create(std::size_t threads, std::size_t capacity);
  Scheduler(std::size_t threads, std::size_t capacity);
  virtual ~Scheduler() = default;

  /// A run that is refused is never completed; any other is, once.
  Status submit(const std::shared_ptr<QueuedRun>& run);
  /// Does nothing if the run has left the queue.
  void end(const QueuedRun& run, Ending why);
  // An unload calls the next two. They are virtual so that it links no scheduler into a program that has
  // none.
  /// Ends the waiting runs of one model, or of all if `gate` is null, and completes them on this thread.
  virtual void end_all(const RunGate* gate, Ending why);
  /// For when a gate has opened again.
  virtual void wake();
  /// Set once the process exits, or the shared library that holds Inlay is closed.
  const std::atomic<bool>& exiting() const { return exiting_; }

 private:
  class ExitWatch;

  /// Whether this is a forked child, whose copies of the threads and the lock are useless.
  bool is_inherited() const;
  void start_thread();
  void serve();
  void halt_for_exit();
  void let_threads_go();
  void join_ended_threads();

  const std::size_t most_threads_;
  const std::size_t capacity_;
  const std::int64_t process_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable got_idle_;
  RunQueue queue_;
  std::vector<std::thread> threads_;
  std::size_t busy_ = 0;
  /// Those of the busy threads that may be in the application's code, for any length of time.
  std::size_t calling_back_ = 0;
  bool stopping_ = false;
  std::atomic<bool> exiting_ = false;
  std::size_t ended_threads_ = 0;
  /// Keeps the object while it has threads that could not be waited for.
  std::shared_ptr<Scheduler> until_joined_;
};

}  // namespace inlay::detail
