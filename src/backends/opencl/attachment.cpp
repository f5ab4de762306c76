#include "src/backends/opencl/attachment.hpp"

#include <algorithm>

namespace inlay::detail::opencl {
namespace {

Result<std::vector<cl_device_id>> devices_of(const Api& api, cl_context context) {
  std::size_t bytes = 0;
  if (context == nullptr ||
      api.clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, nullptr, &bytes) != CL_SUCCESS)
    return fail(ErrorCode::invalid_argument, "the OpenCL context is not valid");
  std::vector<cl_device_id> ids(bytes / sizeof(cl_device_id));
  INLAY_TRY(check(api.clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, ids.data(), nullptr),
                  "list a context's devices"));
  return ids;
}

Result<cl_device_id> device_of(const Api& api, cl_command_queue queue, cl_context context) {
  bool known = true;
  const auto fact = [&]<class T>(cl_command_queue_info key, T value) {
    known = known && api.clGetCommandQueueInfo(queue, key, sizeof(T), &value, nullptr) == CL_SUCCESS;
    return value;
  };
  cl_context owner = fact(CL_QUEUE_CONTEXT, cl_context{});
  cl_device_id device = fact(CL_QUEUE_DEVICE, cl_device_id{});
  const auto properties = fact(CL_QUEUE_PROPERTIES, cl_command_queue_properties{});
  if (!known || owner != context)
    return fail(ErrorCode::invalid_argument, "the OpenCL queue is not one of this context");
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    return fail(ErrorCode::unsupported,
                "the OpenCL queue is out of order; attach the context alone, and order runs with events");
  }
  return device;
}

}  // namespace

Result<Attachment> Attachment::create(const Api& api, cl_context context, cl_command_queue queue) {
  INLAY_ASSIGN(std::vector<cl_device_id> ids, devices_of(api, context));
  Attachment attachment{.devices = list_devices(api)};
  if (queue != nullptr) {
    INLAY_ASSIGN(cl_device_id device, device_of(api, queue, context));
    ids = {device};
    INLAY_TRY(check(api.clRetainCommandQueue(queue), "retain a queue"));
    attachment.queue = Handle<cl_command_queue>(queue, {api.clReleaseCommandQueue});
  }
  std::erase_if(attachment.devices, [&](const DeviceProfile& device) {
    return std::count(ids.begin(), ids.end(), device.id) == 0;
  });
  if (attachment.devices.empty())
    return fail(ErrorCode::unsupported, "the OpenCL context has no whole device with a compiler");
  INLAY_TRY(check(api.clRetainContext(context), "retain a context"));
  attachment.context = Handle<cl_context>(context, {api.clReleaseContext});
  return attachment;
}

}  // namespace inlay::detail::opencl
