#pragma once

#include <deque>

#include "src/backends/opencl/driver/api.hpp"

namespace inlay::detail::opencl {

/// The events of a queue's commands, until it is known how each ended. A driver may report a command that it
/// terminated nowhere else: clFinish succeeds, and so may the commands after it.
class PendingCommands {
 public:
  void add(const Api& api, Shared<cl_event> event);
  /// For a queue that has finished: the first failure since the last call.
  Status take_outcome(const Api& api);

 private:
  /// Drops the oldest, unless it has yet to end.
  bool retire_oldest(const Api& api);

  std::deque<Shared<cl_event>> events_;
  cl_int failure_ = CL_SUCCESS;
};

}  // namespace inlay::detail::opencl
