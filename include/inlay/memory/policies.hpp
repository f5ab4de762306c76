#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <span>

#include <inlay/memory/allocator.hpp>

// Copies of each policy share its state, and may be used from any thread.

namespace inlay {

/// Hands out parts of the caller's buffer, which must outlive them. Freed parts are used again.
class ArenaAllocator {
 public:
  explicit ArenaAllocator(std::span<std::byte> buffer) : state_(std::make_shared<State>()) {
    state_->buffer = buffer;
  }

  /// The first gap that fits.
  void* allocate(std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    if (bytes > state_->buffer.size()) return nullptr;
    std::byte* start = state_->buffer.data();
    for (Part** link = &state_->first;; link = &(*link)->next) {
      std::byte* end = *link != nullptr ? reinterpret_cast<std::byte*>(*link)
                                        : state_->buffer.data() + state_->buffer.size();
      if (std::byte* block = fit(start, end, bytes, alignment)) {
        *link = new (block - sizeof(Part)) Part{*link, block + bytes};
        return block;
      }
      if (*link == nullptr) return nullptr;
      start = (*link)->end;
    }
  }

  void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) const {
    const std::scoped_lock lock(state_->mutex);
    Part** link = &state_->first;
    while (*link != nullptr && *link + 1 != pointer) link = &(*link)->next;
    if (*link != nullptr) *link = (*link)->next;
  }

  static MemorySource source() { return MemorySource::caller_buffer; }

 private:
  /// Lies just before each block, so that the arena needs no other memory. The list is in order of address.
  struct Part {
    Part* next;
    std::byte* end;
  };
  struct State {
    std::mutex mutex;
    std::span<std::byte> buffer;
    Part* first = nullptr;
  };

  static std::byte* fit(std::byte* start, std::byte* end, std::size_t bytes, std::size_t alignment) {
    auto room = static_cast<std::size_t>(end - start);
    if (room < sizeof(Part)) return nullptr;
    room -= sizeof(Part);
    void* block = start + sizeof(Part);
    return static_cast<std::byte*>(std::align(std::max(alignment, alignof(Part)), bytes, block, room));
  }

  std::shared_ptr<State> state_;
};

/// Keeps freed blocks, up to `most_kept_bytes`, for later requests of the same size and alignment.
class PoolAllocator {
 public:
  explicit PoolAllocator(std::size_t most_kept_bytes = std::numeric_limits<std::size_t>::max(),
                         Allocator upstream = {})
      : state_(std::make_shared<State>(std::move(upstream), most_kept_bytes)) {}

  void* allocate(std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    widen(bytes, alignment);
    for (Kept** link = &state_->first; *link != nullptr; link = &(*link)->next) {
      if ((*link)->bytes != bytes || (*link)->alignment != alignment) continue;
      state_->kept_bytes -= bytes;
      return state_->open(std::exchange(*link, (*link)->next));
    }
    if (void* block = state_->upstream.allocate(bytes, alignment)) return block;
    state_->release();
    return state_->upstream.allocate(bytes, alignment);
  }

  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    widen(bytes, alignment);
    void* record = nullptr;
    if (bytes <= state_->most_kept_bytes - state_->kept_bytes)
      record = state_->holds_handles ? HeapAllocator::allocate(sizeof(Kept), alignof(Kept)) : pointer;
    if (record == nullptr) {
      state_->upstream.deallocate(pointer, bytes, alignment);
      return;
    }
    state_->first = new (record) Kept{state_->first, pointer, bytes, alignment};
    state_->kept_bytes += bytes;
  }

  MemorySource source() const { return state_->upstream.source(); }

  /// Gives every kept block back.
  void release() const {
    const std::scoped_lock lock(state_->mutex);
    state_->release();
  }

 private:
  /// Written into a block while it is kept, or on the heap where blocks are a device's handles.
  struct Kept {
    Kept* next;
    void* block;
    std::size_t bytes;
    std::size_t alignment;
  };
  struct State {
    State(Allocator from, std::size_t most) : upstream(std::move(from)), most_kept_bytes(most) {}
    ~State() { release(); }

    /// The block of a record that has left the list.
    void* open(Kept* record) const {
      void* block = record->block;
      if (holds_handles) HeapAllocator::deallocate(record, sizeof(Kept), alignof(Kept));
      return block;
    }

    void release() {
      while (first != nullptr) {
        const Kept kept = *first;
        upstream.deallocate(open(std::exchange(first, kept.next)), kept.bytes, kept.alignment);
      }
      kept_bytes = 0;
    }

    std::mutex mutex;
    Allocator upstream;
    bool holds_handles = upstream.source() == MemorySource::device;
    std::size_t most_kept_bytes;
    std::size_t kept_bytes = 0;
    Kept* first = nullptr;
  };

  static void widen(std::size_t& bytes, std::size_t& alignment) {
    bytes = std::max(bytes, sizeof(Kept));
    alignment = std::max(alignment, alignof(Kept));
  }

  std::shared_ptr<State> state_;
};

/// Counts what passes through to another policy, and refuses what would take it past `limit_bytes`.
class TrackingAllocator {
 public:
  struct Usage {
    std::size_t bytes = 0;
    std::size_t peak_bytes = 0;
    std::uint64_t allocations = 0;  ///< Ever made.
  };

  explicit TrackingAllocator(std::size_t limit_bytes = std::numeric_limits<std::size_t>::max(),
                             Allocator upstream = {})
      : state_(std::make_shared<State>()) {
    state_->limit_bytes = limit_bytes;
    state_->upstream = std::move(upstream);
  }

  void* allocate(std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    Usage& usage = state_->usage;
    void* block =
        bytes <= state_->limit_bytes - usage.bytes ? state_->upstream.allocate(bytes, alignment) : nullptr;
    if (block != nullptr)
      usage = {usage.bytes + bytes, std::max(usage.peak_bytes, usage.bytes + bytes), usage.allocations + 1};
    return block;
  }

  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    state_->upstream.deallocate(pointer, bytes, alignment);
    state_->usage.bytes -= bytes;
  }

  MemorySource source() const { return state_->upstream.source(); }

  Usage usage() const {
    const std::scoped_lock lock(state_->mutex);
    return state_->usage;
  }

 private:
  struct State {
    std::mutex mutex;
    Allocator upstream;
    std::size_t limit_bytes = 0;
    Usage usage;
  };

  std::shared_ptr<State> state_;
};

}  // namespace inlay
