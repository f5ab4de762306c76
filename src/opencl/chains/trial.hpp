#pragma once

#include <memory>

#include "src/opencl/context.hpp"

namespace inlay::detail::opencl {

/// Whether a chain gives the same results as ordinary launches on this device and driver. Tried once.
bool chains_work(const std::shared_ptr<Context>& context);

}  // namespace inlay::detail::opencl
