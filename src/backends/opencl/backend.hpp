#pragma once

#include <memory>
#include <optional>

#include <inlay/backend/backend.hpp>

#include "src/backends/opencl/attachment.hpp"

namespace inlay::detail::opencl {

/// The back end over whatever driver `load` gives on first use. make_opencl_backend() passes load_api.
std::shared_ptr<Backend> make_backend(Result<Api> (*load)(), std::optional<Attachment> attachment = {});

}  // namespace inlay::detail::opencl
