#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include <inlay/result.hpp>

namespace inlay {

/// Host memory that Inlay allocates starts on this boundary.
inline constexpr std::size_t host_alignment = 64;

enum class MemorySource : std::uint8_t { heap, caller_buffer, device, dma_buf, dma_buf_protected, other };

enum class MemoryRole : std::uint8_t {
  weights,      ///< Packed once, shared by a model's runners.
  activations,  ///< A runner's arena, outputs and state.
  scratch,      ///< What a step needs only while it runs.
};

/// A way to get host memory. `allocate` returns null on failure, and never throws.
template <class Policy>
concept AllocatorPolicy = requires(Policy policy, void* pointer, std::size_t bytes, std::size_t alignment) {
  { policy.allocate(bytes, alignment) } -> std::same_as<void*>;
  policy.deallocate(pointer, bytes, alignment);
  { policy.source() } -> std::same_as<MemorySource>;
};

struct HeapAllocator {
  static void* allocate(std::size_t bytes, std::size_t alignment) {
    return ::operator new(bytes, std::align_val_t{alignment}, std::nothrow);
  }
  static void deallocate(void* pointer, std::size_t /*bytes*/, std::size_t alignment) {
    ::operator delete(pointer, std::align_val_t{alignment});
  }
  static MemorySource source() { return MemorySource::heap; }
};

/// Any policy behind one type, which is how policies meet the runtime. Copies share the policy.
class Allocator {
 public:
  /// The aligned heap.
  Allocator() = default;
  template <class Policy>
    requires(!std::same_as<Policy, Allocator> && AllocatorPolicy<Policy>)
  Allocator(Policy policy) : policy_(std::make_shared<Holder<Policy>>(std::move(policy))) {}

  void* allocate(std::size_t bytes, std::size_t alignment) const {
    return policy_ ? policy_->allocate(bytes, alignment) : HeapAllocator::allocate(bytes, alignment);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) const {
    policy_ ? policy_->deallocate(pointer, bytes, alignment)
            : HeapAllocator::deallocate(pointer, bytes, alignment);
  }
  MemorySource source() const { return policy_ ? policy_->source() : MemorySource::heap; }

  /// A block that frees itself with its last owner. It is aligned to, and followed by, `host_alignment`
  /// bytes, so vector loads may run past its end.
  Result<std::shared_ptr<void>> allocate_shared(std::size_t bytes) const;

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
    virtual void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) = 0;
    virtual MemorySource source() = 0;
  };

  template <class Policy>
  struct Holder final : Interface {
    explicit Holder(Policy held) : policy(std::move(held)) {}
    void* allocate(std::size_t bytes, std::size_t alignment) override {
      return policy.allocate(bytes, alignment);
    }
    void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) override {
      policy.deallocate(pointer, bytes, alignment);
    }
    MemorySource source() override { return policy.source(); }
    Policy policy;
  };

  std::shared_ptr<Interface> policy_;
};

/// The policy for each role.
struct Allocators {
  Allocator weights;
  Allocator activations;
  Allocator scratch;
};

}  // namespace inlay
