#include "src/backends/opencl/driver/pending_commands.hpp"

#include <utility>

namespace inlay::detail::opencl {

void PendingCommands::add(const Api& api, Handle<cl_event> event) {
  events_.push_back(std::move(event));
  // An application that orders its runs by events may never wait.
  constexpr std::size_t most_kept = 1024;
  if (events_.size() > most_kept) retire(api, most_kept / 2);
}

Status PendingCommands::take_outcome(const Api& api) {
  retire(api, 0);
  return check(std::exchange(failure_, CL_SUCCESS), "complete a command");
}

void PendingCommands::retire(const Api& api, std::size_t left) {
  auto oldest = events_.begin();
  for (; std::cmp_greater(events_.end() - oldest, left); ++oldest) {
    cl_int state = CL_COMPLETE;
    const cl_int asked =
        api.clGetEventInfo(oldest->get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    if (asked != CL_SUCCESS) state = asked;
    if (state > CL_COMPLETE) break;
    if (failure_ == CL_SUCCESS) failure_ = state;
  }
  events_.erase(events_.begin(), oldest);
}

}  // namespace inlay::detail::opencl
