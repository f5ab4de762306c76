#include "kernels/cpu/common/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/detail/support/process.hpp>
#include <inlay/detail/support/threads.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "src/platform/process.hpp"
#include "src/platform/waiting.hpp"

namespace inlay::detail::cpu {
namespace {

// Long enough to bridge the serial steps of a run, short enough to cost an idle host nothing.
constexpr std::chrono::microseconds spin_time{300};
// A wait this long suggests that the awaited thread needs this very core. Yielding sooner would hand a whole
// time slice to some other process in the middle of a run.
constexpr std::chrono::microseconds yield_after{100};
constexpr int spins_per_check = 64;

void relax() {
#if defined(__SSE__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Whether `ready` came true before it was time to sleep.
template <class Ready>
bool spin_until(const Ready& ready) {
  for (int spin = 0; spin < spins_per_check; ++spin, relax()) {
    if (ready()) return true;
  }
  const auto start = std::chrono::steady_clock::now();
  for (auto now = start; now < start + spin_time; now = std::chrono::steady_clock::now()) {
    if (now > start + yield_after) std::this_thread::yield();
    for (int spin = 0; spin < spins_per_check; ++spin, relax()) {
      if (ready()) return true;
    }
  }
  return false;
}

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(size_t threads) : shares_(threads), cores_(platform::big_cores_for(threads)) {
    threads_.reserve(threads - 1);
    for (size_t worker = 1; worker < threads; ++worker) {
      try {
        keep_code_for(threads_.emplace_back([this, worker] { serve(worker); }));
      } catch (const std::system_error&) {
        break;
      }
    }
  }

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  size_t count() const { return threads_.size(); }
  bool live_in_this_process() const { return process_ == process_id(); }

  bool try_run(size_t count, size_t threads, Call function, const void* task) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    loop_ = {function, task, threads, current_frame, FloatMode::current()};
    for (size_t worker = 0; worker < threads; ++worker) {
      shares_[worker].next.store(part_start(count, threads, worker), std::memory_order_relaxed);
      shares_[worker].end = part_start(count, threads, worker + 1);
    }
    gate_ += gate_open;
    announce();
    work(0);
    // Every index is claimed now. Shut latecomers out, and wait for those still inside.
    if (gate_.fetch_sub(gate_open) != gate_open) {
      while (!spin_until([this] { return gate_.load(std::memory_order_acquire) == 0; })) {
      }
    }
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct Loop {
    Call function = nullptr;
    const void* task = nullptr;
    size_t threads = 0;
    ActivityFrame* frame = nullptr;
    Subnormals subnormals = Subnormals::kept;
  };
  struct alignas(2 * cache_line_bytes) Share {
    std::atomic<size_t> next{0};
    size_t end = 0;
  };

  static constexpr std::uint32_t gate_open = 1U << 31;

  void announce() {
    ++epoch_;
    // One system call wakes them, however long they take to get a core.
    if (has_sleepers_ && has_sleepers_.exchange(false)) {
      ++alarms_;
      platform::wake_all(alarms_);
    }
  }

  void work(size_t worker) {
    const Loop loop = loop_;
    for (size_t turn = 0, owner = worker; turn < loop.threads; ++turn) {
      Share& share = shares_[owner];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) loop.function(loop.task, index, worker);
      }
      if (++owner == loop.threads) owner = 0;
    }
  }

  void serve(size_t worker) {
    platform::keep_thread_to(cores_);
    FloatMode mode(Subnormals::kept);
    for (std::uint32_t seen = 0;;) {
      if (!spin_until([&] { return epoch_.load(std::memory_order_relaxed) != seen; })) {
        const std::uint32_t alarms = alarms_;
        has_sleepers_ = true;
        if (epoch_ == seen) platform::wait_while(alarms_, alarms);
      }
      seen = epoch_;
      if (stopping_) return;
      if ((gate_++ & gate_open) != 0 && worker < loop_.threads) {
        current_frame = loop_.frame;
        mode.set(loop_.subnormals);
        work(worker);
        current_frame = nullptr;
      }
      --gate_;
    }
  }

  // What a waking worker reads shares one cache line.
  alignas(cache_line_bytes) std::atomic<std::uint32_t> epoch_{0};  // counts loops
  std::atomic<std::uint32_t> gate_{0};  // gate_open while a loop may be joined, plus the workers inside
  std::atomic<std::uint32_t> alarms_{0};
  std::atomic<bool> has_sleepers_{false};
  std::atomic<bool> stopping_{false};
  Loop loop_;

  alignas(cache_line_bytes) std::atomic<bool> taken_{false};
  alignas(cache_line_bytes) std::vector<Share> shares_;
  std::vector<int> cores_;
  std::vector<std::thread> threads_;
  std::int64_t process_ = process_id();
};

ThreadPool::ThreadPool(size_t threads) {
  if (threads <= 1) return;
  workers_ = std::make_unique<Workers>(threads);
  size_ += workers_->count();
}

ThreadPool::~ThreadPool() {
  // A forked child has no threads to join, and joining would never return.
  if (workers_ && !workers_->live_in_this_process()) {
    [[maybe_unused]] const Workers* abandoned = workers_.release();
  }
}

bool ThreadPool::try_share(size_t count, size_t threads, Call function, const void* task) {
  if (current_frame != nullptr && current_frame->alone) return false;
  return size_ > 1 && workers_->try_run(count, std::min({threads, count, size_}), function, task);
}

}  // namespace inlay::detail::cpu
