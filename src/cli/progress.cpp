#include "src/cli/progress.hpp"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include <inlay/detail/support/text.hpp>

#include "src/cli/table.hpp"
#include "src/platform/process.hpp"

namespace inlay::cli {
namespace {

const bool on_terminal = detail::platform::error_terminal_columns() != 0;

std::mutex line_mutex;
std::string present_task;
std::size_t drawn_width = 0;

/// With carriage returns and spaces, which every terminal understands.
void wipe() {
  if (drawn_width > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(drawn_width), "");
  drawn_width = 0;
}

void draw(std::string_view news) {
  if (!on_terminal || present_task.empty()) return;
  // A line that wraps could not be wiped.
  const int columns = detail::platform::error_terminal_columns();
  const std::string line = shortened(
      printable(detail::text(present_task, news.empty() ? " ..." : ": ", news)), std::max(columns - 1, 4));
  wipe();
  std::fputs(line.c_str(), stderr);
  drawn_width = line.size();
}

}  // namespace

Progress::Progress(std::string task) {
  const std::scoped_lock lock(line_mutex);
  present_task = std::move(task);
  draw("");
}

Progress::~Progress() {
  const std::scoped_lock lock(line_mutex);
  present_task.clear();
  wipe();
}

void Progress::count(std::uint64_t done, std::uint64_t total, std::string_view things) {
  constexpr double redraw_seconds = 0.1;
  if (!on_terminal || since_count_.seconds() < redraw_seconds) return;
  since_count_ = {};
  note(total > 0 ? detail::text(done, " of ", total, ' ', things) : detail::text(done, ' ', things));
}

void Progress::note(std::string_view line) {
  const std::scoped_lock lock(line_mutex);
  draw(line);
}

void Progress::warn(std::string_view line) {
  const std::scoped_lock lock(line_mutex);
  wipe();
  std::fprintf(stderr, "inlay: %s\n", printable(std::string(line)).c_str());
  draw("");
}

}  // namespace inlay::cli
