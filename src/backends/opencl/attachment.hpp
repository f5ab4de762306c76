#pragma once

#include <vector>

#include "src/backends/opencl/devices.hpp"

namespace inlay::detail::opencl {

/// The application's own context, and perhaps its queue.
struct Attachment {
  /// Checks them, and takes references to them. `queue` may be null.
  static Result<Attachment> create(const Api& api, cl_context context, cl_command_queue queue);

  Shared<cl_context> context;
  Shared<cl_command_queue> queue;
  /// The queue's device, or else those of the context. Never empty.
  std::vector<DeviceProfile> devices;
};

}  // namespace inlay::detail::opencl
