#include "src/backends/opencl/driver/context.hpp"

#include <utility>

namespace inlay::detail::opencl {

Context::Context(const Api& api, DeviceProfile device, Shared<cl_context> context)
    : api_(api),
      device_(std::move(device)),
      context_(std::move(context)),
      programs_(api_, device_, handle()) {}

Result<std::shared_ptr<Context>> Context::create(const Api& api, DeviceProfile device) {
  cl_int code = CL_SUCCESS;
  Handle<cl_context> context(api.clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &code),
                             {api.clReleaseContext});
  INLAY_TRY(check(code, "open " + device.name));
  return std::make_shared<Context>(api, std::move(device), std::move(context));
}

Result<Memory> Context::allocate(std::size_t bytes, cl_mem_flags flags) {
  return create_buffer(std::max<std::size_t>(bytes, 1), flags, nullptr);
}

Result<Memory> Context::upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return allocate(0);
  return create_buffer(bytes.size(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes.data());
}

// Not through the queue, which may be held up by the application's events while a run is planned.
Result<Memory> Context::zeroed_ints(std::size_t count) {
  const std::vector<cl_int> zeros(count);
  return create_buffer(count * sizeof(cl_int), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, zeros.data());
}

Result<Memory> Context::create_buffer(std::size_t bytes, cl_mem_flags flags, const void* contents) {
  if (bytes > device_.max_buffer_bytes && !device_.quirks.understates_buffer_size) {
    return fail(ErrorCode::out_of_memory, "a buffer of ", bytes, " bytes is over the largest allocation of ",
                device_.name, ", which is ", device_.max_buffer_bytes, " bytes");
  }
  cl_int code = CL_SUCCESS;
  Handle<cl_mem> buffer(api_.clCreateBuffer(handle(), flags, bytes, const_cast<void*>(contents), &code),
                        {api_.clReleaseMemObject});
  INLAY_TRY(check(code, "allocate " + std::to_string(bytes) + " bytes"));
  cl_mem created = buffer.get();
  return Memory{{created}, bytes, adopt(created, std::move(buffer))};
}

}  // namespace inlay::detail::opencl
