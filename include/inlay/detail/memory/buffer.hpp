#pragma once

#include <cstddef>
#include <memory>

namespace inlay {

/// A place in host or device memory. On a device `handle` is opaque (a `cl_mem`, say), so the offset stays
/// apart.
struct Buffer {
  void* handle = nullptr;
  std::size_t offset = 0;  ///< In bytes.

  /// The address, for host memory only.
  template <class T = void>
  T* host() const {
    return static_cast<T*>(static_cast<void*>(static_cast<std::byte*>(handle) + offset));
  }
  Buffer operator+(std::size_t bytes) const { return {handle, offset + bytes}; }
  friend bool operator==(const Buffer&, const Buffer&) = default;
};

/// A block of host or device memory, freed with its last copy.
struct Memory {
  Buffer buffer;
  std::size_t bytes = 0;
  std::shared_ptr<const void> owner;
};

}  // namespace inlay
