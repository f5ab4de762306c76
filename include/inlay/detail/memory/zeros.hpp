#pragma once

#include <cstdlib>
#include <memory>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/memory/shared_bytes.hpp>

namespace inlay::detail {

/// Stands in for data that is not expected to be read. It comes from no policy, and the system gives it no
/// memory until it is written, which it never is.
class Zeros {
 public:
  /// Aligned and padded like other host memory. Results overlap, but each has an address of its own.
  Result<SharedBytes> take(std::size_t bytes) {
    if (bytes > left_ || left_ - bytes < host_alignment) {
      // Below some such size, calloc clears the block itself.
      constexpr std::size_t spare = std::size_t{64} << 20;
      left_ = bytes + spare;
      void* start = left_ > bytes ? std::calloc(left_, 1) : nullptr;
      if (start == nullptr) {
        left_ = 0;
        return fail(ErrorCode::out_of_memory, "could not reserve ", bytes, " bytes");
      }
      block_ = std::shared_ptr<void>(start, [](void* block) { std::free(block); });
      next_ = static_cast<const std::byte*>(std::align(host_alignment, bytes, start, left_));
    }
    const SharedBytes taken{{next_, bytes}, block_};
    next_ += host_alignment;
    left_ -= host_alignment;
    return taken;
  }

 private:
  std::shared_ptr<void> block_;
  const std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace inlay::detail
