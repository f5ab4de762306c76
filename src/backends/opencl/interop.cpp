// What <inlay/opencl.hpp> declares.

#include <algorithm>

#include <inlay/detail/runtime/runner_state.hpp>
#include <inlay/opencl.hpp>

#include "src/backends/opencl/backend.hpp"
#include "src/backends/opencl/exec/memory.hpp"

namespace inlay::opencl {
namespace {

using namespace detail::opencl;

struct BufferAllocator {
  void* allocate(std::size_t bytes, std::size_t /*alignment*/) const {
    return api.clCreateBuffer(context.get(), flags, std::max<std::size_t>(bytes, 1), nullptr, nullptr);
  }
  void deallocate(void* buffer, std::size_t /*bytes*/, std::size_t /*alignment*/) const {
    api.clReleaseMemObject(static_cast<cl_mem>(buffer));
  }
  static MemorySource source() { return MemorySource::device; }

  Api api;
  Shared<cl_context> context;
  cl_mem_flags flags;
};

}  // namespace

Status attach(Runtime& runtime, cl_context context, cl_command_queue queue) {
  return detail::guarded([&]() -> Status {
    INLAY_ASSIGN(const Api api, load_api());
    INLAY_ASSIGN(Attachment attachment, Attachment::create(api, context, queue));
    std::shared_ptr<Backend> backend = make_backend(load_api, std::move(attachment));
    // The application may have removed the built-in one already.
    (void)runtime.remove_backend("opencl");
    return runtime.add_backend(std::move(backend));
  });
}

Result<cl_event> enqueue(Runner& runner, std::span<const cl_event> wait_for) {
  detail::EnqueuedRun request{"opencl", wait_for.data(), wait_for.size(),
                              [](Stream* stream) { return dynamic_cast<detail::EventStream*>(stream); }};
  INLAY_TRY(detail::RunnerState::enqueue(runner, request));
  return static_cast<cl_event>(request.completion);
}

Result<Allocator> buffer_allocator(cl_context context) {
  return detail::guarded([&]() -> Result<Allocator> {
    INLAY_ASSIGN(const Api api, load_api());
    INLAY_ASSIGN(const Attachment attachment, Attachment::create(api, context, nullptr));
    cl_mem_flags flags = ~cl_mem_flags{0};
    for (const DeviceProfile& device : attachment.devices) flags &= default_buffer_flags(device);
    return Allocator(BufferAllocator{api, attachment.context, flags});
  });
}

}  // namespace inlay::opencl
