#include "src/backends/opencl/exec/imports.hpp"

#include <cstdint>
#include <optional>
#include <utility>

#include "src/backends/opencl/exec/stream.hpp"
#include "src/platform/dma_buf.hpp"

namespace inlay::detail::opencl {
namespace {

// From the extensions' specifications; older headers lack them.
constexpr std::string_view khronos_extension = "cl_khr_external_memory_dma_buf";
constexpr cl_ulong external_memory_handle_dma_buf = 0x2067;
using ExternalMemoryCall = cl_int(CL_API_CALL*)(cl_command_queue, cl_uint, const cl_mem*, cl_uint,
                                                const cl_event*, cl_event*);
constexpr std::string_view arm_extension = "cl_arm_import_memory_dma_buf";
constexpr std::intptr_t import_type_arm = 0x40B2;
constexpr std::intptr_t import_type_dma_buf_arm = 0x40B4;
constexpr std::intptr_t import_consistency_with_host_arm = 0x41E3;
constexpr cl_mem_flags protected_alloc_arm = cl_mem_flags{1} << 36;
using ImportMemoryArm = cl_mem(CL_API_CALL*)(cl_context, cl_mem_flags, const std::intptr_t*, void*,
                                             std::size_t, cl_int*);

struct ImportedBuffer final : ImportedMemory {
  void hold(Context& context, cl_mem handle) {
    reference = context.adopt(handle, Handle<cl_mem>(handle, {context.api().clReleaseMemObject}));
    buffer = {handle};
  }

  Status acquire(Stream* stream) override { return call(acquire_call, stream, "acquire a dma-buf"); }
  Status release(Stream* stream) override { return call(release_call, stream, "release a dma-buf"); }
  Status call(ExternalMemoryCall entry, Stream* stream, std::string_view what) const {
    cl_mem handle = cl_memory(buffer);
    Queue& queue = static_cast<DeviceStream*>(stream)->queue();
    return queue.lend([&](cl_command_queue to, cl_event* event) {
      return check(entry(to, 1, &handle, 0, nullptr, event), what);
    });
  }

  /// Before the reference, which it outlives.
  std::optional<DmaBuf> file;
  std::shared_ptr<const void> reference;
  ExternalMemoryCall acquire_call = nullptr;
  ExternalMemoryCall release_call = nullptr;
};

/// These give null if the driver lacks a function or refuses the buffer.
cl_mem import_as_khronos(const Context& context, ImportedBuffer& imported, DmaBuf& file, cl_mem_flags flags) {
  const auto acquire =
      context.extension_function<ExternalMemoryCall>("clEnqueueAcquireExternalMemObjectsKHR");
  const auto release =
      context.extension_function<ExternalMemoryCall>("clEnqueueReleaseExternalMemObjectsKHR");
  const auto create = context.api().clCreateBufferWithProperties;
  if (acquire == nullptr || release == nullptr || create == nullptr) return nullptr;
  const cl_ulong properties[] = {external_memory_handle_dma_buf, static_cast<cl_ulong>(file.descriptor()), 0};
  cl_mem handle = create(context.handle(), properties, flags, file.bytes(), nullptr, nullptr);
  if (handle == nullptr) return nullptr;
  file.disown();
  imported.acquire_call = acquire;
  imported.release_call = release;
  imported.shared = true;
  return handle;
}

cl_mem import_as_arm(const Context& context, const DmaBuf& file, cl_mem_flags flags) {
  const auto import = context.extension_function<ImportMemoryArm>("clImportMemoryARM");
  if (import == nullptr) return nullptr;
  // Otherwise the driver leaves the processor's caches alone. One that is too old for this refuses the
  // buffer, which is then copied.
  const std::intptr_t properties[] = {import_type_arm, import_type_dma_buf_arm,
                                      import_consistency_with_host_arm, CL_TRUE, 0};
  int descriptor = file.descriptor();
  return import(context.handle(), flags, properties, &descriptor, file.bytes(), nullptr);
}

}  // namespace

Result<std::unique_ptr<ImportedMemory>> import_buffer(Context& context, cl_mem buffer) {
  const Api& api = context.api();
  bool known = buffer != nullptr;
  const auto fact = [&]<class T>(cl_mem_info key, T value) {
    known = known && api.clGetMemObjectInfo(buffer, key, sizeof(T), &value, nullptr) == CL_SUCCESS;
    return value;
  };
  const auto kind = fact(CL_MEM_TYPE, cl_mem_object_type{});
  const auto flags = fact(CL_MEM_FLAGS, cl_mem_flags{});
  const auto host_address = fact(CL_MEM_HOST_PTR, std::uintptr_t{});
  cl_context owner = fact(CL_MEM_CONTEXT, cl_context{});
  cl_mem parent = fact(CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem{});
  auto imported = std::make_unique<ImportedBuffer>();
  imported->bytes = fact(CL_MEM_SIZE, std::size_t{});
  imported->origin = {parent != nullptr ? parent : buffer, fact(CL_MEM_OFFSET, std::size_t{})};
  imported->readable = (flags & CL_MEM_WRITE_ONLY) == 0;
  imported->writable = (flags & CL_MEM_READ_ONLY) == 0;

  if (!known) return fail(ErrorCode::invalid_argument, "it is no valid cl_mem");
  if (kind != CL_MEM_OBJECT_BUFFER) return fail(ErrorCode::unsupported, "it is an image, and not a buffer");
  if ((flags & protected_alloc_arm) != 0 &&
      context.device().has_extension("cl_arm_protected_memory_allocation"))
    return fail(ErrorCode::unsupported, "protected memory can be neither read nor written");
  if (owner != context.handle()) {
    return fail(ErrorCode::invalid_argument,
                "it belongs to another OpenCL context; give yours to opencl::attach before loading");
  }
  // A device that shares the host's memory loads whole vectors straight from it.
  if (context.device().unified_memory && host_address % host_alignment != 0) {
    return fail(ErrorCode::invalid_argument, "the host memory behind it is misaligned: it must start on ",
                host_alignment, " bytes");
  }
  INLAY_TRY(check(api.clRetainMemObject(buffer), "retain a buffer"));
  imported->hold(context, buffer);
  return imported;
}

bool imports_dma_bufs(const DeviceProfile& device) {
  return device.has_extension(khronos_extension) || device.has_extension(arm_extension);
}

Result<std::unique_ptr<ImportedMemory>> import_dma_buf(Context& context, int descriptor, bool writes) {
  const DeviceProfile& device = context.device();
  if (!imports_dma_bufs(device)) return fail(ErrorCode::unsupported, "the driver imports no dma-bufs");
  INLAY_ASSIGN(DmaBuf opened, DmaBuf::open(descriptor));
  auto imported = std::make_unique<ImportedBuffer>();
  DmaBuf& file = imported->file.emplace(std::move(opened));
  const cl_mem_flags flags = writes ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
  cl_mem handle =
      device.has_extension(khronos_extension) ? import_as_khronos(context, *imported, file, flags) : nullptr;
  if (handle == nullptr && device.has_extension(arm_extension)) handle = import_as_arm(context, file, flags);
  if (handle == nullptr) return fail(ErrorCode::unsupported, "the driver refused the dma-buf");
  imported->hold(context, handle);
  imported->bytes = file.bytes();
  imported->origin = file.origin();
  imported->writable = writes;
  return imported;
}

}  // namespace inlay::detail::opencl
