#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include <inlay/detail/api/run_options.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// Why a run ends before its time.
enum class Ending : std::uint8_t { none, cancelled, expired, replaced, unloaded, exiting };

/// `ending` is not `none`.
inline Status failure_of(Ending ending) {
  constexpr const char* messages[] = {"",
                                      "the run was cancelled",
                                      "the run's deadline passed",
                                      "a newer run of the same stream replaced this one",
                                      "the model was unloaded before the run started",
                                      "the process is exiting"};
  return fail(ending == Ending::expired ? ErrorCode::deadline_exceeded : ErrorCode::cancelled,
              messages[static_cast<int>(ending)]);
}

/// All that may stop one run.
struct StopSignal {
  const RunOptions& options;
  /// For an asynchronous run: set by its future.
  const std::atomic<bool>* cancelled = nullptr;
  /// Likewise: set when the process exits.
  const std::atomic<bool>* exiting = nullptr;

  bool can_stop() const { return cancelled != nullptr || options.deadline || options.stop.stop_possible(); }

  Status check() const {
    if (options.stop.stop_requested() || (cancelled != nullptr && *cancelled))
      return failure_of(Ending::cancelled);
    if (exiting != nullptr && *exiting) return failure_of(Ending::exiting);
    if (options.deadline && std::chrono::steady_clock::now() >= *options.deadline)
      return failure_of(Ending::expired);
    return {};
  }
};

}  // namespace inlay::detail
