#pragma once

#include <array>
#include <span>
#include <vector>

#include <inlay/detail/tensor/shape.hpp>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Nested loops through several tensors at once, outermost first.
class LoopNest {
 public:
  LoopNest() = default;
  // `strides` has an entry per tensor. Axes of size 1 are dropped, and neighbours that run on into each other
  // in every tensor become one loop.
  LoopNest(const Shape& shape, std::span<const Shape> strides);

  size_t depth() const { return depth_; }
  size_t size(size_t loop) const { return sizes_[loop]; }
  ptrdiff_t stride(size_t loop, size_t tensor) const { return strides_[tensor][loop]; }
  // The passes through all loops.
  size_t count() const { return count_; }

  // Takes a loop out, for the caller to run itself. Returns its size, and sets each tensor's stride. Without
  // loops left, that is one pass.
  size_t take(size_t loop, std::span<ptrdiff_t> strides);
  size_t take_innermost(std::span<ptrdiff_t> strides) { return take(depth_ - 1, strides); }

  // Follows the passes in order, from any of them, and keeps each tensor's offset up to date.
  class Cursor {
   public:
    Cursor(const LoopNest& nest, size_t pass, ptrdiff_t* offsets) : nest_(nest), offsets_(offsets) {
      for (size_t tensor = 0; tensor < nest.strides_.size(); ++tensor) offsets[tensor] = 0;
      for (size_t loop = nest.depth_; loop-- > 0;) {
        indices_[loop] = 0;
        if (pass == 0) continue;
        move(loop, static_cast<ptrdiff_t>(pass % nest.sizes_[loop]));
        pass /= nest.sizes_[loop];
      }
    }

    void advance() {
      for (size_t loop = nest_.depth_; loop-- > 0;) {
        if (static_cast<size_t>(indices_[loop]) + 1 < nest_.sizes_[loop]) return move(loop, 1);
        move(loop, -indices_[loop]);
      }
    }

   private:
    void move(size_t loop, ptrdiff_t steps) {
      indices_[loop] += steps;
      ptrdiff_t* offset = offsets_;
      for (const auto& strides : nest_.strides_) *offset++ += steps * strides[loop];
    }

    const LoopNest& nest_;
    ptrdiff_t* offsets_;
    ptrdiff_t indices_[max_rank];
  };

 private:
  size_t depth_ = 0;
  size_t count_ = 1;
  std::array<size_t, max_rank> sizes_{};
  std::vector<std::array<ptrdiff_t, max_rank>> strides_;
};

}  // namespace inlay::detail::cpu
