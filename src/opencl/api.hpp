#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include <inlay/result.hpp>

#define INLAY_OPENCL_FUNCTIONS(X) \
  X(clBuildProgram)               \
  X(clCreateBuffer)               \
  X(clCreateCommandQueue)         \
  X(clCreateContext)              \
  X(clCreateKernel)               \
  X(clCreateProgramWithBinary)    \
  X(clCreateProgramWithSource)    \
  X(clEnqueueCopyBuffer)          \
  X(clEnqueueMapBuffer)           \
  X(clEnqueueMarkerWithWaitList)  \
  X(clEnqueueNDRangeKernel)       \
  X(clEnqueueReadBuffer)          \
  X(clEnqueueUnmapMemObject)      \
  X(clEnqueueWriteBuffer)         \
  X(clFinish)                     \
  X(clGetDeviceIDs)               \
  X(clGetDeviceInfo)              \
  X(clGetEventProfilingInfo)      \
  X(clGetKernelWorkGroupInfo)     \
  X(clGetPlatformIDs)             \
  X(clGetProgramBuildInfo)        \
  X(clGetProgramInfo)             \
  X(clReleaseCommandQueue)        \
  X(clReleaseContext)             \
  X(clReleaseEvent)               \
  X(clReleaseKernel)              \
  X(clReleaseMemObject)           \
  X(clReleaseProgram)             \
  X(clSetKernelArg)

namespace inlay::detail::opencl {

/// Every OpenCL call that Inlay makes. A test copies the table and replaces entries.
struct Api {
#define INLAY_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  INLAY_OPENCL_FUNCTIONS(INLAY_DECLARE)
#undef INLAY_DECLARE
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

}  // namespace inlay::detail::opencl
