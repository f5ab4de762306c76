#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include <inlay/result.hpp>

#define INLAY_OPENCL_FUNCTIONS(X)             \
  X(clBuildProgram)                           \
  X(clCreateBuffer)                           \
  X(clCreateCommandQueue)                     \
  X(clCreateContext)                          \
  X(clCreateImage)                            \
  X(clCreateKernel)                           \
  X(clCreateProgramWithBinary)                \
  X(clCreateProgramWithSource)                \
  X(clEnqueueBarrierWithWaitList)             \
  X(clEnqueueCopyBuffer)                      \
  X(clEnqueueMapBuffer)                       \
  X(clEnqueueMarkerWithWaitList)              \
  X(clEnqueueNDRangeKernel)                   \
  X(clEnqueueReadBuffer)                      \
  X(clEnqueueUnmapMemObject)                  \
  X(clEnqueueWriteBuffer)                     \
  X(clFinish)                                 \
  X(clFlush)                                  \
  X(clGetCommandQueueInfo)                    \
  X(clGetContextInfo)                         \
  X(clGetDeviceIDs)                           \
  X(clGetDeviceInfo)                          \
  X(clGetEventInfo)                           \
  X(clGetEventProfilingInfo)                  \
  X(clGetExtensionFunctionAddressForPlatform) \
  X(clGetKernelWorkGroupInfo)                 \
  X(clGetMemObjectInfo)                       \
  X(clGetPlatformIDs)                         \
  X(clGetProgramBuildInfo)                    \
  X(clGetProgramInfo)                         \
  X(clReleaseCommandQueue)                    \
  X(clReleaseContext)                         \
  X(clReleaseEvent)                           \
  X(clReleaseKernel)                          \
  X(clReleaseMemObject)                       \
  X(clReleaseProgram)                         \
  X(clRetainCommandQueue)                     \
  X(clRetainContext)                          \
  X(clRetainEvent)                            \
  X(clRetainMemObject)                        \
  X(clSetKernelArg)

namespace inlay::detail::opencl {

/// Every OpenCL call that Inlay makes. A test copies the table and replaces entries.
struct Api {
#define INLAY_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  INLAY_OPENCL_FUNCTIONS(INLAY_DECLARE)
#undef INLAY_DECLARE
  /// From OpenCL 3.0; null with an older loader.
  cl_mem(CL_API_CALL* clCreateBufferWithProperties)(cl_context, const cl_ulong*, cl_mem_flags, std::size_t,
                                                    void*, cl_int*) = nullptr;
};

/// Opens the system's OpenCL loader. Nothing links it, so a program starts where there is none.
Result<Api> load_api();

/// Turns a driver's return code into a status that names `what` was being done.
Status check(cl_int code, std::string_view what);

template <class T>
struct Releaser {
  cl_int(CL_API_CALL* release)(T) = nullptr;
  void operator()(T object) const { release(object); }
};

/// Owns one reference to an OpenCL object: `Handle<cl_mem> buffer(raw, {api.clReleaseMemObject})`.
template <class T>
using Handle = std::unique_ptr<std::remove_pointer_t<T>, Releaser<T>>;
/// The same with several owners.
template <class T>
using Shared = std::shared_ptr<std::remove_pointer_t<T>>;

}  // namespace inlay::detail::opencl
