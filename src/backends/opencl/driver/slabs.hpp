#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "src/backends/opencl/driver/context.hpp"

namespace inlay::detail::opencl {

/// Cuts blocks from a few large buffers, for drivers that charge a launch for each buffer that it names. A
/// slab is freed with its last block, and no place is used twice. Any thread may call it.
class Slabs {
 public:
  Slabs(Context& context, std::size_t alignment) : context_(context), alignment_(alignment) {}

  Result<Memory> allocate(std::size_t bytes);

 private:
  struct Slab {
    std::weak_ptr<const void> owner;
    Buffer next;
    std::size_t room = 0;
  };

  Context& context_;
  std::size_t alignment_;
  std::mutex mutex_;
  std::vector<Slab> slabs_;
  std::size_t bytes_cut_ = 0;
};

}  // namespace inlay::detail::opencl
