#pragma once

#include <memory>

#include "src/backends/opencl/exec/replayer.hpp"

namespace inlay::detail::opencl {

/// Null unless the device is a GPU whose command buffers pass their trial.
std::unique_ptr<Replayer> trusted_replayer(const std::shared_ptr<Context>& context);

}  // namespace inlay::detail::opencl
