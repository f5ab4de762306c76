#pragma once

#include <cstddef>
#include <span>

#include <inlay/detail/memory/shared_bytes.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/result.hpp>

// Memory for the contents of a large file, which goes back to the system piece by piece as weights are
// packed.

namespace inlay::detail {

/// `bytes` of memory, which `fill` writes. It is aligned and padded like other host memory.
Result<SharedBytes> make_private_pages(std::size_t bytes, FunctionRef<Status(std::span<std::byte>)> fill);

/// Says that all of `memory` is about to be written, which saves a fault on each new page.
void will_write(std::span<std::byte> memory);

/// `part` of `whole`. If that came from make_private_pages, the result keeps only its own pages alive.
SharedBytes part_of(const SharedBytes& whole, std::span<const std::byte> part);

/// Says that nobody will read `part` of `whole` again, so that it need not wait for the rest.
void discard_part(const SharedBytes& whole, std::span<const std::byte> part);

}  // namespace inlay::detail
