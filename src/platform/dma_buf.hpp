#pragma once

#include <cstddef>
#include <utility>

#include <inlay/detail/memory/buffer.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// A descriptor of Inlay's own for the application's dma-buf.
class DmaBuf {
 public:
  static Result<DmaBuf> open(int descriptor);
  DmaBuf(DmaBuf&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), bytes_(other.bytes_), origin_(other.origin_) {}
  ~DmaBuf();

  int descriptor() const { return descriptor_; }
  std::size_t bytes() const { return bytes_; }
  /// As ImportedMemory::origin.
  Buffer origin() const { return origin_; }
  /// For when a driver has taken the descriptor over.
  void disown() { descriptor_ = -1; }

 private:
  explicit DmaBuf(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
  std::size_t bytes_ = 0;
  Buffer origin_;
};

}  // namespace inlay::detail
