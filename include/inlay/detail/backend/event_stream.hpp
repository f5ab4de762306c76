#pragma once

#include <cstddef>

#include <inlay/detail/backend/device.hpp>

namespace inlay::detail {

/// The stream of a built-in back end whose runs the application can order with its own events.
class EventStream : public Stream {
 public:
  /// Called after begin(): later work starts after the `count` events at `events`. With `may_return_early`,
  /// wait() need not wait until end(), unless the host has a part in the work.
  virtual Status start_after(const void* events, std::size_t count, bool may_return_early) = 0;
  /// An event that completes with the work so far. The application releases it.
  virtual Result<void*> completion_event() = 0;
};

}  // namespace inlay::detail
