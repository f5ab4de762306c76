#pragma once

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay {

INLAY_INLINE Result<std::shared_ptr<void>> Allocator::allocate_shared(std::size_t bytes) const {
  if (source() == MemorySource::device || source() == MemorySource::dma_buf_protected)
    return fail(ErrorCode::invalid_option,
                "host memory cannot come from an allocator of device or protected memory");
  const std::size_t padded = bytes + host_alignment;
  void* block = padded < bytes ? nullptr : allocate(padded, host_alignment);
  if (block == nullptr) return fail(ErrorCode::out_of_memory, "could not allocate ", bytes, " bytes");
  return std::shared_ptr<void>(
      block, [self = *this, padded](void* p) { self.deallocate(p, padded, host_alignment); });
}

}  // namespace inlay
