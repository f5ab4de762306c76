#pragma once

#include <inlay/detail/backend/dma_buf.hpp>
#include <inlay/detail/binding/binding.hpp>
#include <inlay/detail/exec/execution.hpp>

// Bindings to a device's buffer or a dma-buf, which others may use between runs.

namespace inlay::detail {

inline Status check_extent(const Binding& binding, const ExternalTensor& tensor, const ImportedMemory& memory,
                           std::size_t alignment, bool writes) {
  const auto wrong = [&](const auto&... why) {
    return refuse(binding, ErrorCode::invalid_argument, "was given a ", why...);
  };
  const std::size_t bytes = TensorRef{tensor.type, tensor.shape}.bytes();
  if (tensor.offset > memory.bytes || bytes > memory.bytes - tensor.offset) {
    return wrong("buffer that is too short: ", memory.bytes, " bytes, for ", bytes, " from the offset ",
                 tensor.offset);
  }
  if (tensor.offset % alignment != 0)
    return wrong("misaligned offset: ", tensor.offset, " is no multiple of ", alignment);
  if (writes ? !memory.writable : !memory.readable) return wrong(writes ? "read" : "write", "-only buffer");
  return {};
}

/// Sets `space` to where the result lies.
inline Result<std::unique_ptr<ImportedMemory>> open_import(const Execution& execution,
                                                           const ExternalTensor& tensor, bool writes,
                                                           Space& space) {
  const Engines& engines = execution.context.engines;
  if (tensor.source == MemorySource::device) {
    INLAY_ASSIGN(space, execution.device_of(tensor.backend));
    return engines.device(space).import(tensor, writes);
  }
  if (tensor.source == MemorySource::dma_buf_protected)
    return fail(ErrorCode::unsupported, "protected memory can be neither read nor written");
  if (tensor.source != MemorySource::dma_buf)
    return fail(ErrorCode::unsupported, "its source is neither a device's buffer nor a dma-buf");
  space = execution.compilation.main_space;
  if (space != host_space) {
    auto imported = engines.device(space).import(tensor, writes);
    if (imported || imported.error().code != ErrorCode::unsupported) return imported;
  }
  space = host_space;
  return map_dma_buf(tensor.descriptor, writes);
}

inline Status acquire(const Execution& execution, Binding& binding) {
  if (!binding.is_shared()) return {};
  INLAY_TRY(binding.imported->acquire(execution.stream_of(binding.tensor.space)));
  binding.acquired = true;
  return {};
}

inline Status release(const Execution& execution, Binding& binding) {
  if (!std::exchange(binding.acquired, false)) return {};
  INLAY_TRY(binding.imported->release(execution.stream_of(binding.tensor.space)));
  return execution.wait_for(binding.tensor.space);
}

/// A complete copy of `tensor`, which lies in the binding's memory, made between runs.
inline Result<TensorRef> copy_out(Execution& execution, Binding& binding, const TensorRef& tensor,
                                  ReusedMemory& memory, Space space) {
  INLAY_TRY(execution.wait_for_queued());
  INLAY_TRY(acquire(execution, binding));
  Result<TensorRef> copied = execution.context.copy(memory, space, tensor);
  INLAY_TRY(release(execution, binding));
  INLAY_TRY(execution.wait_for(space));
  return copied;
}

}  // namespace inlay::detail
