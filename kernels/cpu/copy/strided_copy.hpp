#pragma once

#include "kernels/cpu/common/loop_nest.hpp"
#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/copy/copy_matrix.hpp"

namespace inlay::detail::cpu {

// The copy of a tensor that is not empty between two strided places that do not overlap.
class StridedCopy {
 public:
  StridedCopy(size_t width, const Shape& shape, const Shape& from, const Shape& to, ThreadPool& pool);

  void operator()(const std::byte* from, std::byte* to) const {
    if (threads_ == 1 && outer_.depth() == 0) return matrix_(from, to, rows_, columns_);
    run_nested(from, to);
  }

 private:
  void run_nested(const std::byte* from, std::byte* to) const;

  MatrixCopy matrix_;
  size_t rows_ = 1;
  size_t columns_ = 1;
  size_t threads_ = 1;
  ptrdiff_t width_;
  ThreadPool* pool_;
  LoopNest outer_;
};

// Fills a dense [outer, slices] tensor with the slices at `offsets` in each of `outer` blocks.
struct SliceGather {
  size_t outer = 1;
  size_t block_bytes = 0;
  size_t slice_bytes = 0;

  void operator()(const std::byte* from, std::span<const ptrdiff_t> offsets, std::byte* to,
                  ThreadPool& pool) const;
};

}  // namespace inlay::detail::cpu
