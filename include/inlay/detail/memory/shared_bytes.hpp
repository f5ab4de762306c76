#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace inlay {

/// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

}  // namespace inlay
