#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/cli/stopwatch.hpp"

namespace inlay::cli {

/// A line on standard error that says what the program is busy with, and is wiped when this object ends.
/// It shows only on a terminal. There is one at a time, and nothing else may be printed meanwhile.
class Progress {
 public:
  explicit Progress(std::string task);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Adds "3 of 10 runs", or "3 runs" for a total of 0. Cheap enough for a timed loop.
  void count(std::uint64_t done, std::uint64_t total, std::string_view things);

  /// Adds a line from the library to the present task, if there is one. Any thread may call it.
  static void note(std::string_view line);
  /// Prints a line that stays, on a terminal or not. Any thread may call it.
  static void warn(std::string_view line);

 private:
  Stopwatch since_count_;
};

}  // namespace inlay::cli
