#pragma once

#include <memory>

#include "src/backends/opencl/driver/context.hpp"
#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {

/// Whether a chain gives the same results as ordinary launches on this device and driver.
Result<bool> chain_agrees_with_launches(const std::shared_ptr<Context>& context, ChainRules rules);
/// The same, with tickets drawn and without. Tried once.
bool chains_work(const std::shared_ptr<Context>& context);

}  // namespace inlay::detail::opencl
