#include "src/backends/opencl/driver/api.hpp"

#include <string>

#include "src/platform/library_names.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail::opencl {
namespace {

std::string code_name(cl_int code) {
  switch (code) {
#define INLAY_CASE(name) \
  case name: return #name;
    INLAY_CASE(CL_BUILD_PROGRAM_FAILURE)
    INLAY_CASE(CL_COMPILER_NOT_AVAILABLE)
    INLAY_CASE(CL_DEVICE_NOT_AVAILABLE)
    INLAY_CASE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    INLAY_CASE(CL_INVALID_ARG_INDEX)
    INLAY_CASE(CL_INVALID_ARG_SIZE)
    INLAY_CASE(CL_INVALID_BINARY)
    INLAY_CASE(CL_INVALID_BUFFER_SIZE)
    INLAY_CASE(CL_INVALID_COMMAND_QUEUE)
    INLAY_CASE(CL_INVALID_CONTEXT)
    INLAY_CASE(CL_INVALID_EVENT_WAIT_LIST)
    INLAY_CASE(CL_INVALID_KERNEL_ARGS)
    INLAY_CASE(CL_INVALID_KERNEL_NAME)
    INLAY_CASE(CL_INVALID_MEM_OBJECT)
    INLAY_CASE(CL_INVALID_OPERATION)
    INLAY_CASE(CL_INVALID_VALUE)
    INLAY_CASE(CL_INVALID_WORK_GROUP_SIZE)
    INLAY_CASE(CL_INVALID_WORK_ITEM_SIZE)
    INLAY_CASE(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    INLAY_CASE(CL_OUT_OF_HOST_MEMORY)
    INLAY_CASE(CL_OUT_OF_RESOURCES)
#undef INLAY_CASE
    default: return "error " + std::to_string(code);
  }
}

Result<Api> api_in(const platform::SharedLibrary& library, std::string_view library_name) {
  Api api;
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function*& entry, const char* name) {
    entry = library.find<Function>(name);
    if (entry == nullptr) missing = name;
  };
#define INLAY_FIND(name) find(api.name, #name);
  INLAY_OPENCL_FUNCTIONS(INLAY_FIND)
#undef INLAY_FIND
  if (missing != nullptr) return fail(ErrorCode::unavailable, library_name, " lacks ", missing);
  find(api.clCreateBufferWithProperties, "clCreateBufferWithProperties");
  return api;
}

}  // namespace

Result<Api> load_api() {
  // An OpenCL that the process already has comes first: the host's own, or a tool such as Oclgrind.
  if (Result<Api> own = api_in(platform::SharedLibrary::process(), "the process")) return own;
  const std::span<const char* const> names = platform::library_names().opencl;
  Result<Api> api = fail(ErrorCode::unavailable, "no OpenCL loader (", names[0], ") is installed");
  for (const char* const name : names) {
    if (const auto library = platform::SharedLibrary::open_installed(name)) api = api_in(*library, name);
    if (api) break;
  }
  return api;
}

Status check(cl_int code, std::string_view what) {
  if (code == CL_SUCCESS) return {};
  const bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                      code == CL_INVALID_BUFFER_SIZE;
  return fail(memory ? ErrorCode::out_of_memory : ErrorCode::device, "OpenCL could not ", what, ": ",
              code_name(code));
}

}  // namespace inlay::detail::opencl
