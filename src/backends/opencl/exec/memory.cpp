#include "src/backends/opencl/exec/memory.hpp"

#include <utility>

#include "src/backends/opencl/exec/imports.hpp"

namespace inlay::detail::opencl {
namespace {

Status exhausted(std::size_t bytes) {
  return fail(ErrorCode::out_of_memory, "the allocator for 'opencl' could not allocate ", bytes, " bytes");
}

/// Gives a block back to the application's allocator.
struct Return {
  Allocator allocator;
  std::size_t bytes;
  std::size_t alignment;

  void operator()(void* block) const { allocator.deallocate(block, bytes, alignment); }
};

}  // namespace

cl_mem_flags default_buffer_flags(const DeviceProfile& device) {
  const bool shared = device.unified_memory && !device.quirks.pins_host_allocations;
  return shared ? CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR : CL_MEM_READ_WRITE;
}

DeviceMemory::DeviceMemory(Context& context, Queue queue, const Options& options)
    : context_(context), queue_(std::move(queue)), slabs_(context, DeviceMemory::alignment()) {
  for (std::size_t role = 0; role < allocators_.size(); ++role) {
    if (const Allocator* given = options.allocator_for("opencl", static_cast<MemoryRole>(role)))
      allocators_[role] = *given;
  }
}

void DeviceMemory::start_slabs() {
  uses_slabs_ = !allocators_[static_cast<std::size_t>(MemoryRole::weights)];
}

Result<Memory> DeviceMemory::allocate_lasting(std::size_t bytes) {
  return uses_slabs_ ? slabs_.allocate(bytes) : allocate(bytes, MemoryRole::weights);
}

Result<Memory> DeviceMemory::allocate(std::size_t bytes, MemoryRole role) {
  // Larger weights may be here only until they are packed, and would leave a hole.
  constexpr std::size_t largest_in_a_slab = 32 << 10;
  if (uses_slabs_ && role == MemoryRole::weights && (weights_last_ || bytes <= largest_in_a_slab))
    return slabs_.allocate(bytes);
  const std::optional<Allocator>& allocator = allocators_[static_cast<std::size_t>(role)];
  if (!allocator) return context_.allocate(bytes, default_buffer_flags(context_.device()));
  bytes = std::max(bytes, alignment());
  return allocator->source() == MemorySource::device ? take_buffer(*allocator, bytes)
                                                     : wrap_host_memory(*allocator, bytes);
}

Result<Memory> DeviceMemory::take_buffer(const Allocator& allocator, std::size_t bytes) {
  void* handle = allocator.allocate(bytes, alignment());
  if (handle == nullptr) return exhausted(bytes);
  const std::shared_ptr<void> owner(handle, Return{allocator, bytes, alignment()});
  const auto buffer = import_buffer(context_, static_cast<cl_mem>(handle));
  if (buffer && (*buffer)->bytes >= bytes && (*buffer)->readable && (*buffer)->writable)
    return Memory{{handle}, bytes, context_.adopt(static_cast<cl_mem>(handle), owner)};
  return fail(ErrorCode::invalid_argument, "the allocator for 'opencl' gave a buffer that cannot be used: ",
              buffer ? "it is too short, or not both readable and writable" : buffer.error().message);
}

Result<Memory> DeviceMemory::wrap_host_memory(const Allocator& allocator, std::size_t bytes) {
  // Some drivers work in place only on whole pages, which would be wasted on small blocks.
  constexpr std::size_t page = 4096;
  const std::size_t boundary = bytes >= 16 * page ? page : alignment();
  bytes = (bytes + boundary - 1) / boundary * boundary;
  void* start = allocator.allocate(bytes, boundary);
  if (start == nullptr) return exhausted(bytes);
  struct Wrapped {
    std::unique_ptr<void, Return> block;
    /// After the block, so that it is released first.
    Memory memory;
  };
  Wrapped wrapped{{start, Return{allocator, bytes, boundary}}};
  INLAY_ASSIGN(wrapped.memory, context_.create_buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, start));
  const Buffer buffer = wrapped.memory.buffer;
  return Memory{buffer, bytes, std::make_shared<Wrapped>(std::move(wrapped))};
}

Status DeviceMemory::write(Buffer to, const void* from, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  INLAY_TRY(queue_.write(to, {static_cast<const std::byte*>(from), bytes}));
  return queue_.finish();
}

Result<std::unique_ptr<ImportedMemory>> DeviceMemory::import(const ExternalTensor& tensor, bool writes) {
  if (tensor.source == MemorySource::dma_buf) return import_dma_buf(context_, tensor.descriptor, writes);
  return import_buffer(context_, static_cast<cl_mem>(tensor.handle));
}

}  // namespace inlay::detail::opencl
