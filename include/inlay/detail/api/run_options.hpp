#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>

namespace inlay {

class StepObserver;

enum class Priority : std::uint8_t { low, medium, high };

/// How one run is made.
struct RunOptions {
  /// Once a stop is requested or the deadline passes, the run fails before its next step, with `cancelled` or
  /// `deadline_exceeded`.
  std::stop_token stop;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  /// Keeps the run off the CPU pool's threads.
  bool single_thread = false;
  /// Hears of each step. It must outlive the run.
  StepObserver* step_observer = nullptr;

  // Only for asynchronous runs.
  Priority priority = Priority::medium;
  /// Newest frame wins: the run replaces one of the same model and stream that has not started yet.
  std::optional<std::uint64_t> stream;
};

}  // namespace inlay
