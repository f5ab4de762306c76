#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "src/backends/opencl/driver/programs.hpp"

namespace inlay::detail::opencl {

/// Builds the programs that a model can answer without, on a thread of its own, since a driver may compile
/// only one at a time. Any thread may call it.
class BackgroundBuilds {
 public:
  /// `programs` outlives this.
  explicit BackgroundBuilds(const Programs& programs)
      : programs_(programs), slow_builds_before_(programs.slow_builds()) {}
  BackgroundBuilds(const BackgroundBuilds&) = delete;
  BackgroundBuilds& operator=(const BackgroundBuilds&) = delete;
  /// Waits for the build in progress, and drops the rest.
  ~BackgroundBuilds();

  /// False as long as the model's programs have come quickly, as from the driver's own cache.
  bool is_driver_slow() const { return !is_closed_ && programs_.slow_builds() > slow_builds_before_; }
  /// Whether the build that `key` names is left for later: if the driver is slow, and until it has been run,
  /// however that went.
  bool defer(const std::string& key, std::function<Status()> build);
  /// The same for a program, which is not deferred if the context has it from elsewhere.
  bool defer(const Source& source, std::function<Status()> build);
  /// Starts on what has been deferred. That waits for the end of a run, which would queue for the compiler.
  void start();
  bool is_busy() const { return is_busy_.load(std::memory_order_acquire); }
  /// Starts, and waits until nothing is left.
  void finish();
  /// Finishes, and defers nothing more. For before there are runs.
  void close() {
    is_closed_ = true;
    finish();
  }

 private:
  bool defer(const std::string& key, std::function<Status()> build, bool is_needless);
  void work();

  const Programs& programs_;
  std::size_t slow_builds_before_;
  bool is_closed_ = false;
  std::mutex mutex_;
  std::map<std::string, bool> is_done_;
  /// The first is in progress while the thread works.
  std::deque<std::pair<bool*, std::function<Status()>>> waiting_;
  std::thread thread_;
  bool is_working_ = false;
  std::condition_variable finished_;
  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace inlay::detail::opencl
