#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include <inlay/detail/exec/slot.hpp>

namespace inlay::detail {

/// A run of bytes, named so that all ways to the same memory agree.
struct Extent {
  /// A buffer, or 0 for the host's memory, and a place in it.
  using Place = std::pair<std::uintptr_t, std::size_t>;
  Place start;
  Place end;

  static Extent at(Buffer start, std::size_t bytes) {
    const auto buffer = reinterpret_cast<std::uintptr_t>(start.handle);
    return {{buffer, start.offset}, {buffer, start.offset + bytes}};
  }
  static Extent of(const TensorRef& tensor) {
    if (tensor.space != host_space) return at(tensor.buffer, tensor.bytes());
    return at({nullptr, reinterpret_cast<std::uintptr_t>(tensor.buffer.host())}, tensor.bytes());
  }
};

/// What a runner has for one input, output or variable.
struct Binding {
  /// Whose memory the run writes over an input, which is therefore copied first.
  enum class Overwritten : std::uint8_t { no, as_own_output, as_bound_output };

  bool bound = false;
  TensorRef tensor;
  MemorySource source = MemorySource::caller_buffer;
  /// Null for a plain pointer, and for the runner's own memory.
  std::unique_ptr<ImportedMemory> imported;
  bool acquired = false;
  CopyLog log;

  /// An input that the runner carries from run to run, or the output that feeds one.
  bool is_state = false;
  bool on_device = false;
  /// Set for an output whose memory has gone, or been written, since the last run.
  bool lost = false;
  Overwritten overwritten = Overwritten::no;
  TensorRef saved;
  ReusedMemory copy;
  ReusedMemory host_copy;

  bool is_shared() const { return imported && imported->shared; }
  Extent extent() const {
    if (!imported) return Extent::of(tensor);
    return Extent::at(imported->origin + (tensor.buffer.offset - imported->buffer.offset), tensor.bytes());
  }
  /// The tensor, for a copy that the application has asked for.
  TensorRef unlogged() const { return {tensor.type, tensor.shape, tensor.space, tensor.buffer}; }
};

template <class... Pieces>
Status refuse(const Binding& binding, ErrorCode code, const Pieces&... why) {
  return fail(code, binding.log.role, " '", binding.log.name, "' ", why...);
}

inline Status check_pointer(const Binding& binding, const AnyView& tensor) {
  if (tensor.data == nullptr && tensor.bytes() != 0)
    return refuse(binding, ErrorCode::invalid_argument, "was given no memory");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type) == 0) return {};
  return refuse(binding, ErrorCode::invalid_argument, "was given memory that is misaligned for ",
                tensor.type);
}

}  // namespace inlay::detail
