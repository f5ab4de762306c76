#pragma once

#include <cstddef>
#include <utility>

#include <inlay/detail/memory/buffer.hpp>

#include "src/platform/file.hpp"

namespace inlay::detail {

/// A descriptor of Inlay's own for the application's dma-buf.
class DmaBuf {
 public:
  static Result<DmaBuf> open(int descriptor);

  int descriptor() const { return file_.descriptor(); }
  std::size_t bytes() const { return bytes_; }
  /// As ImportedMemory::origin.
  Buffer origin() const { return origin_; }
  /// For when a driver has taken the descriptor over.
  void disown() { file_.release(); }

 private:
  platform::File file_;
  std::size_t bytes_ = 0;
  Buffer origin_;
};

}  // namespace inlay::detail
