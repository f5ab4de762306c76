#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>

namespace inlay::detail {

/// Counts a model's runs in flight, so that an unload can shut new ones out and wait for the rest.
class RunGate {
 public:
  /// One run's place inside; empty if the gate was closed.
  class Pass {
   public:
    Pass() = default;
    Pass(Pass&& other) noexcept : gate_(std::exchange(other.gate_, nullptr)) {}
    Pass& operator=(Pass&& other) noexcept {
      std::swap(gate_, other.gate_);
      return *this;
    }
    ~Pass() {
      if (gate_ != nullptr) gate_->leave();
    }

    explicit operator bool() const { return gate_ != nullptr; }
    bool is_for(const RunGate& gate) const { return gate_ == &gate; }

   private:
    friend class RunGate;
    explicit Pass(RunGate* gate) : gate_(gate) {}

    RunGate* gate_ = nullptr;
  };

  Pass enter() {
    std::uint32_t state = state_.load(std::memory_order_relaxed);
    while ((state & closed) == 0) {
      if (state_.compare_exchange_weak(state, state + 1)) return Pass(this);
    }
    return {};
  }

  void close_and_wait() {
    state_ |= closed;
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return state_ == closed; });
  }

  void reopen() { state_ &= ~closed; }

 private:
  static constexpr std::uint32_t closed = 1U << 31;

  void leave() {
    if (--state_ != closed) return;
    const std::scoped_lock lock(mutex_);
    emptied_.notify_all();
  }

  /// The number of passes, and `closed`.
  std::atomic<std::uint32_t> state_ = 0;
  std::mutex mutex_;
  std::condition_variable emptied_;
};

/// The pass that keeps an unload waiting while this thread is in a run's callback. An unload from that very
/// callback gives it up.
inline constinit thread_local RunGate::Pass* callback_pass = nullptr;

}  // namespace inlay::detail
