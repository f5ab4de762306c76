#pragma once

#include <algorithm>
#include <utility>

#include <inlay/detail/exec/copy_log.hpp>
#include <inlay/detail/partition/engine.hpp>
#include <inlay/detail/tensor/view.hpp>

namespace inlay::detail {

/// A dense tensor in some space, owned elsewhere.
struct TensorRef {
  DataType type = DataType::f32;
  Shape shape;
  Space space = host_space;
  Buffer buffer;
  /// Set while it is memory that the application has bound.
  CopyLog* log = nullptr;

  std::size_t bytes() const { return static_cast<std::size_t>(shape.count()) * size_of(type); }
  /// For host memory only.
  AnyView view() const { return {type, shape, buffer.host()}; }
};

/// Whether `shape` has the rank and the numbers that a graph declares.
inline bool fits(const Shape& declared, const Shape& shape) {
  if (!declared.has_rank()) return true;
  return declared.rank() == shape.rank() &&
         std::equal(declared.begin(), declared.end(), shape.begin(),
                    [](std::int64_t a, std::int64_t b) { return !is_number(a) || a == b; });
}

/// Memory that is kept from run to run, and replaced only when more is needed.
class ReusedMemory {
 public:
  /// Whatever it held is lost if it has to grow.
  Result<Buffer> reserve(const Engines& engines, Space space, std::size_t bytes,
                         MemoryRole role = MemoryRole::activations) {
    if (has_room(space, bytes)) return memory_.buffer;
    // A tensor that grows a little at each run, as a decoder's cache does, should not be allocated at each.
    const std::size_t roomy = space == space_ ? memory_.bytes + memory_.bytes / 4 : 0;
    memory_ = {};
    INLAY_TRY(engines.check_limit(bytes, 0));
    Result<Memory> memory = engines.allocate(space, std::max(bytes, roomy), role);
    if (!memory && roomy > bytes) memory = engines.allocate(space, bytes, role);
    INLAY_ASSIGN(memory_, std::move(memory));
    space_ = space;
    return memory_.buffer;
  }

  /// Gives the memory away.
  Memory release() { return std::exchange(memory_, {}); }

  std::size_t capacity() const { return memory_.bytes; }
  bool has_room(Space space, std::size_t bytes) const {
    return memory_.owner && space == space_ && bytes <= memory_.bytes;
  }
  bool holds(Space space, Buffer buffer) const {
    return memory_.owner && space == space_ && buffer == memory_.buffer;
  }

 private:
  Memory memory_;
  Space space_ = host_space;
};

/// A value that lasts beyond a stage: a program's input or output, or what one stage leaves for another.
struct Slot {
  TensorRef tensor;
  /// Where its stage should write it.
  Space wanted = host_space;
  /// The caller's memory for it, used if the shape turns out to match.
  const TensorRef* destination = nullptr;
  ReusedMemory memory;
  /// For when a tensor on a device must be read on the host.
  ReusedMemory host_copy;
};

}  // namespace inlay::detail
