#include "kernels/cpu/common/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>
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
  explicit Workers(size_t threads) : seats_(threads), cores_(platform::big_cores_for(threads)) {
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
    const Loop loop{function, task, threads, current_frame, FloatMode::current(), epoch_ + 1};
    for (size_t worker = 0; worker < threads; ++worker) {
      seats_[worker].next.store(part_start(count, threads, worker), std::memory_order_relaxed);
      seats_[worker].end = part_start(count, threads, worker + 1);
    }
    const std::span<Seat> others = std::span(seats_).first(threads).subspan(1);
    for (Seat& seat : others) {
      seat.loop = loop;
      seat.state.store(State::offered, std::memory_order_release);
    }
    announce();
    work(loop, 0, threads);
    // Every index is claimed now. Shut latecomers out, and wait for the rest.
    for (const Seat& seat : others) __builtin_prefetch(&seat.state);
    for (Seat& seat : others) {
      if (seat.take(State::idle)) continue;
      while (!spin_until([&] { return seat.state.load(std::memory_order_acquire) == State::idle; })) {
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
    std::uint32_t epoch = 0;
  };
  enum class State : std::uint8_t { idle, offered, working };

  // Each worker waits on a line of its own. One that all of them wrote would pass from core to core, which
  // takes longer than a small layer.
  struct Seat {
    alignas(2 * cache_line_bytes) std::atomic<State> state{State::idle};
    Loop loop;
    // Its share of the indices.
    alignas(2 * cache_line_bytes) std::atomic<size_t> next{0};
    size_t end = 0;

    bool is_offered() const { return state.load(std::memory_order_relaxed) == State::offered; }
    // Either the worker or the caller gets an offer.
    bool take(State then) {
      State offered = State::offered;
      return is_offered() && state.compare_exchange_strong(offered, then, std::memory_order_acquire);
    }
  };

  void announce() {
    ++epoch_;
    // One system call wakes them, however long they take to get a core.
    if (has_sleepers_ && has_sleepers_.exchange(false)) {
      ++alarms_;
      platform::wake_all(alarms_);
    }
  }

  // Gives up after `patience` shares in a row that were finished already.
  void work(const Loop& loop, size_t worker, size_t patience) {
    for (size_t turn = 0, misses = 0; turn < loop.threads && misses++ < patience; ++turn) {
      Seat& seat = seats_[(worker + turn) % loop.threads];
      while (seat.next.load(std::memory_order_relaxed) < seat.end) {
        const size_t index = seat.next.fetch_add(1, std::memory_order_relaxed);
        if (index < seat.end) loop.function(loop.task, index, worker);
        misses = 0;
      }
    }
  }

  void serve(size_t worker) {
    constexpr size_t patience = 2;  // Each look takes a line from the core that is using it.
    platform::keep_thread_to(cores_);
    FloatMode mode(Subnormals::kept);
    Seat& seat = seats_[worker];
    for (std::uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return seat.is_offered() || stopping_.load(std::memory_order_relaxed); })) {
        // It stays awake while there are loops, even if they need fewer threads.
        const std::uint32_t alarms = alarms_;
        if (epoch_ == seen) {
          has_sleepers_ = true;
          if (epoch_ == seen && !stopping_) platform::wait_while(alarms_, alarms);
        }
        seen = epoch_;
      } else if (seat.take(State::working)) {
        const Loop loop = seat.loop;
        seen = loop.epoch;
        current_frame = loop.frame;
        mode.set(loop.subnormals);
        work(loop, worker, patience);
        current_frame = nullptr;
        seat.state.store(State::idle, std::memory_order_release);
      }
    }
  }

  alignas(cache_line_bytes) std::atomic<bool> taken_{false};
  std::atomic<std::uint32_t> epoch_{0};  // counts loops
  std::atomic<std::uint32_t> alarms_{0};
  std::atomic<bool> has_sleepers_{false};

  alignas(2 * cache_line_bytes) std::atomic<bool> stopping_{false};
  std::vector<Seat> seats_;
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
