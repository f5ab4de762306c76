#pragma once

#include <cstddef>
#include <vector>

#include "src/backends/opencl/driver/api.hpp"

namespace inlay::detail::opencl {

/// The events of a queue's commands, until it is known how each ended. A driver may report a command that it
/// terminated nowhere else: clFinish succeeds, and so may the commands after it.
class PendingCommands {
 public:
  void add(const Api& api, Handle<cl_event> event);
  /// For a queue that has finished: the first failure since the last call.
  Status take_outcome(const Api& api);

 private:
  /// Drops the oldest until `left` remain, or one has yet to end.
  void retire(const Api& api, std::size_t left);

  /// It keeps its capacity, so that a warm run allocates nothing.
  std::vector<Handle<cl_event>> events_;
  cl_int failure_ = CL_SUCCESS;
};

}  // namespace inlay::detail::opencl
