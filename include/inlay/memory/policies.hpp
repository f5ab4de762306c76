#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <span>

#include <inlay/detail/memory/allocator.hpp>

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
    return static_cast<std::byte*>(std::align((std::max)(alignment, alignof(Part)), bytes, block, room));
  }

  std::shared_ptr<State> state_;
};

/// Keeps freed blocks for later requests of the same size and alignment. The oldest go back once it holds
/// more than `most_kept_bytes`, which by default is twice the most that has been in use at once.
class PoolAllocator {
 public:
  static constexpr std::size_t automatic = (std::numeric_limits<std::size_t>::max)();

  explicit PoolAllocator(std::size_t most_kept_bytes = automatic, Allocator upstream = {})
      : state_(std::make_shared<State>(std::move(upstream), most_kept_bytes)) {}

  void* allocate(std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    widen(bytes, alignment);
    void* block = state_->take(bytes, alignment);
    if (block == nullptr) block = state_->upstream.allocate(bytes, alignment);
    if (block == nullptr) {
      state_->trim(0);
      block = state_->upstream.allocate(bytes, alignment);
    }
    if (block != nullptr) state_->peak_bytes = (std::max)(state_->peak_bytes, state_->used_bytes += bytes);
    return block;
  }

  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) const {
    const std::scoped_lock lock(state_->mutex);
    widen(bytes, alignment);
    state_->used_bytes -= bytes;
    const std::size_t most =
        state_->most_kept_bytes != automatic ? state_->most_kept_bytes : 2 * state_->peak_bytes;
    void* record = nullptr;
    if (bytes <= most)
      record = state_->holds_handles ? HeapAllocator::allocate(sizeof(Kept), alignof(Kept)) : pointer;
    if (record == nullptr) {
      state_->upstream.deallocate(pointer, bytes, alignment);
      return;
    }
    state_->trim(most - bytes);
    state_->first = new (record) Kept{state_->first, pointer, bytes, alignment};
    state_->kept_bytes += bytes;
  }

  MemorySource source() const { return state_->upstream.source(); }

  /// Gives every kept block back.
  void release() const {
    const std::scoped_lock lock(state_->mutex);
    state_->trim(0);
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
    ~State() { trim(0); }

    /// Takes a record off the list, and gives its block.
    void* unlink(Kept** link) {
      Kept* const record = std::exchange(*link, (*link)->next);
      void* const block = record->block;
      kept_bytes -= record->bytes;
      if (holds_handles) HeapAllocator::deallocate(record, sizeof(Kept), alignof(Kept));
      return block;
    }

    void* take(std::size_t bytes, std::size_t alignment) {
      for (Kept** link = &first; *link != nullptr; link = &(*link)->next) {
        if ((*link)->bytes == bytes && (*link)->alignment == alignment) return unlink(link);
      }
      return nullptr;
    }

    /// Keeps the newest blocks that fit in `room`.
    void trim(std::size_t room) {
      if (kept_bytes <= room) return;
      Kept** link = &first;
      for (; (*link)->bytes <= room; link = &(*link)->next) room -= (*link)->bytes;
      while (*link != nullptr) {
        const Kept kept = **link;
        upstream.deallocate(unlink(link), kept.bytes, kept.alignment);
      }
    }

    std::mutex mutex;
    Allocator upstream;
    bool holds_handles = upstream.source() == MemorySource::device;
    std::size_t most_kept_bytes;
    std::size_t kept_bytes = 0;
    std::size_t used_bytes = 0;
    std::size_t peak_bytes = 0;
    /// The newest.
    Kept* first = nullptr;
  };

  static void widen(std::size_t& bytes, std::size_t& alignment) {
    bytes = (std::max)(bytes, sizeof(Kept));
    alignment = (std::max)(alignment, alignof(Kept));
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

  explicit TrackingAllocator(std::size_t limit_bytes = (std::numeric_limits<std::size_t>::max)(),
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
      usage = {usage.bytes + bytes, (std::max)(usage.peak_bytes, usage.bytes + bytes), usage.allocations + 1};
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
