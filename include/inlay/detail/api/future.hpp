#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/result.hpp>

namespace inlay {

namespace detail {
class AsyncRun;
}

/// Gets the outcome of an asynchronous run. What it throws is ignored.
using RunCallback = std::function<void(Result<std::vector<AnyTensor>> outputs)>;

/// The outcome of an asynchronous run, which goes on whether or not this is kept. Copies share it, and may be
/// used from any thread.
class Future {
 public:
  /// Waits for the run to end. The tensors share their elements with those of every other call.
  Result<std::vector<AnyTensor>> get() const;
  /// Whether the run ended within that time. Zero only asks.
  bool wait_for(std::chrono::nanoseconds longest) const;
  /// Ends the run at once if it is waiting, and otherwise before its next step.
  void cancel() const;

 private:
  friend class Model;
  explicit Future(std::shared_ptr<detail::AsyncRun> run) : run_(std::move(run)) {}

  std::shared_ptr<detail::AsyncRun> run_;
};

}  // namespace inlay
