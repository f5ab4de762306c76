#pragma once

#include <memory>

#include <inlay/detail/backend/device.hpp>

#include "src/backends/opencl/driver/context.hpp"

namespace inlay::detail::opencl {

/// Checks a buffer of the application's, and takes a reference to it.
Result<std::unique_ptr<ImportedMemory>> import_buffer(Context& context, cl_mem buffer);

/// Whether the driver has Khronos's or Arm's extension for dma-bufs.
bool imports_dma_bufs(const DeviceProfile& device);
/// Fails as `unsupported` where the driver has neither, or will not take this buffer.
Result<std::unique_ptr<ImportedMemory>> import_dma_buf(Context& context, int descriptor, bool writes);

}  // namespace inlay::detail::opencl
