#pragma once

#include "src/backends/opencl/driver/context.hpp"

namespace inlay::detail::opencl {

/// For a source with team.cl: has its teams combine their floats within subgroups, if the device can, and
/// gave the portable answer that way when this was first asked.
Source with_subgroups(Context& context, Source source);

}  // namespace inlay::detail::opencl
