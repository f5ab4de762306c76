#include "src/backends/opencl/exec/background.hpp"

#include <chrono>
#include <shared_mutex>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/threads.hpp>

namespace inlay::detail::opencl {
namespace {

std::shared_timed_mutex building;
std::atomic<bool> is_exiting = false;

/// Keeps a process that exits with a model loaded from unloading the compiler under a build. It is made after
/// the driver has compiled something, and so is destroyed before the driver's own objects.
struct ExitGuard {
  ~ExitGuard() {
    is_exiting = true;
    // In a forked child, nothing would ever unlock it.
    const std::unique_lock lock(building, std::chrono::seconds(10));
  }
};

}  // namespace

BackgroundBuilds::~BackgroundBuilds() {
  is_stopped_ = true;
  if (thread_.joinable()) thread_.join();
}

bool BackgroundBuilds::defer(const std::string& key, std::function<Status()> build) {
  return defer(key, std::move(build), false);
}

bool BackgroundBuilds::defer(const Source& source, std::function<Status()> build) {
  return defer(source.key(), std::move(build), programs_.has(source));
}

bool BackgroundBuilds::defer(const std::string& key, std::function<Status()> build, bool is_needless) {
  if (!is_driver_slow()) return false;
  const std::lock_guard lock(mutex_);
  if (const auto known = is_done_.find(key); known != is_done_.end()) return !known->second;
  if (is_needless) return false;
  waiting_.emplace_back(&is_done_[key], std::move(build));
  is_busy_ = true;
  return true;
}

void BackgroundBuilds::start() {
  if (!is_busy()) return;
  static const ExitGuard guard;
  std::unique_lock lock(mutex_);
  if (is_working_ || waiting_.empty()) return;
  is_working_ = true;
  const Status started = guarded([&] {
    if (thread_.joinable()) thread_.join();
    thread_ = std::thread([this] { work(); });
    keep_code_for(thread_);
    return Status();
  });
  lock.unlock();
  if (!started) work();
}

void BackgroundBuilds::finish() {
  start();
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return !is_working_; });
}

void BackgroundBuilds::work() {
  std::unique_lock lock(mutex_);
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto& [is_done, build] = waiting_.front();
    lock.unlock();
    {
      const std::shared_lock at_work(building);
      // Whoever needs the program asks for it again, and then hears why it failed.
      if (!is_stopped_ && !is_exiting) (void)guarded(build);
    }
    lock.lock();
    *is_done = true;
  }
  is_working_ = false;
  is_busy_ = false;
  finished_.notify_all();
}

}  // namespace inlay::detail::opencl
