#pragma once

// Sharing an OpenCL context, queue, buffers and events with Inlay. It needs the OpenCL headers and a library
// built with OpenCL; Inlay itself still does not link the loader.

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

#include <span>

#include <inlay/inlay.hpp>

namespace inlay::opencl {

/// Has later loads use the application's context, on the queue's device. All their runners enqueue on
/// `queue`, which must be in order. With a null queue each runner makes its own, and `opencl.device` chooses
/// among the context's devices. Inlay takes references of its own.
Status attach(Runtime& runtime, cl_context context, cl_command_queue queue = nullptr);

/// For Runner::bind: elements in a buffer of the attached context, from `offset`, a multiple of 128 bytes.
inline ExternalTensor tensor(cl_mem buffer, DataType type, const Shape& shape, std::size_t offset = 0) {
  return {type, shape, offset, MemorySource::device, "opencl", buffer};
}

/// Starts a run after the events in `wait_for`, and gives an event for its end, which the caller releases.
/// It returns without waiting unless the host has a part in the run. Outputs that are not bound stay on the
/// device. What a kernel finds wrong, such as an index out of range, is reported by Runner::wait.
Result<cl_event> enqueue(Runner& runner, std::span<const cl_event> wait_for = {});

/// Allocates as Inlay does by default: buffers that the host can map, without a copy where it shares memory
/// with the device. Its "pointers" are `cl_mem` handles. Wrap it in a pool, or to count and limit.
Result<Allocator> buffer_allocator(cl_context context);

}  // namespace inlay::opencl
