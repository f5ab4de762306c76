#include "src/backends/opencl/driver/pending_commands.hpp"

#include <utility>

namespace inlay::detail::opencl {

void PendingCommands::add(const Api& api, Shared<cl_event> event) {
  events_.push_back(std::move(event));
  // An application that orders its runs by events may never wait.
  constexpr std::size_t most_kept = 1024;
  while (events_.size() > most_kept && retire_oldest(api)) {
  }
}

Status PendingCommands::take_outcome(const Api& api) {
  while (!events_.empty() && retire_oldest(api)) {
  }
  return check(std::exchange(failure_, CL_SUCCESS), "complete a command");
}

bool PendingCommands::retire_oldest(const Api& api) {
  cl_int state = CL_COMPLETE;
  const cl_int asked = api.clGetEventInfo(events_.front().get(), CL_EVENT_COMMAND_EXECUTION_STATUS,
                                          sizeof state, &state, nullptr);
  if (asked != CL_SUCCESS) state = asked;
  if (state > CL_COMPLETE) return false;
  if (failure_ == CL_SUCCESS) failure_ = state;
  events_.pop_front();
  return true;
}

}  // namespace inlay::detail::opencl
