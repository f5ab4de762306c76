#pragma once

#include <span>
#include <vector>

#include "src/backends/opencl/exec/launch.hpp"

namespace inlay::detail::opencl {

/// Uploads a few words as the argument of a kernel. A batch can hold that, whereas a transfer would end it.
class WordWriter {
 public:
  static bool takes(Buffer to, std::size_t bytes);
  /// `queue` has a batcher.
  Status write(Context& context, Queue& queue, Buffer to, std::span<const std::byte> from);

 private:
  /// Two, since a batch borrows its first kernel.
  std::vector<Launch> launches_;
};

}  // namespace inlay::detail::opencl
