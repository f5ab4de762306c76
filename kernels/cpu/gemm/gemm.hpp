#pragma once

#include <array>

#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/gemm/gemm_block.hpp"

namespace inlay::detail::cpu {

// The rows of a product as nested loops, outermost first: pixels of images, or batches of matrices.
class RowMap {
 public:
  static constexpr size_t max_loops = 12;

  RowMap() = default;
  RowMap(size_t rows, size_t in_stride, size_t out_stride) {
    nest(rows, to_signed(in_stride), to_signed(out_stride));
  }

  // Adds a loop inside those so far.
  void nest(size_t count, ptrdiff_t in_step, ptrdiff_t out_step);

  struct Place {
    ptrdiff_t in = 0;
    ptrdiff_t out = 0;
  };

  size_t rows() const { return rows_; }
  Place at(size_t row) const;
  void fill(RowBlock& block, size_t first, size_t count) const;

 private:
  struct Loop {
    size_t count = 1;
    ptrdiff_t in_step = 0;
    ptrdiff_t out_step = 0;
  };
  std::array<Loop, max_loops> loops_{};
  size_t innermost_ = 0;
  size_t rows_ = 1;
};

// A product of one size, cut into blocks for the caches and the threads.
class GemmPlan {
 public:
  GemmPlan() = default;
  GemmPlan(const GemmKernel& kernel, const RowMap& rows, size_t depth, size_t columns, size_t threads);

  const RowMap& rows() const { return rows_; }
  size_t threads() const { return threads_; }
  size_t blocks() const { return row_blocks_ * column_blocks_; }

  void run_block(const GemmOperands& product, size_t index) const;
  void run(const GemmOperands& product, ThreadPool& pool) const {
    pool.for_each(blocks(), threads_, [&](size_t index, size_t /*worker*/) { run_block(product, index); });
  }

 private:
  const GemmKernel* kernel_ = nullptr;
  RowMap rows_;
  size_t panels_ = 0;
  size_t row_blocks_ = 0;
  size_t column_blocks_ = 0;
  size_t threads_ = 1;
  bool rows_outermost_ = true;
};

// Packs `source` on as many threads as pay off.
void pack_in_parallel(const GemmKernel& kernel, const MatrixView& source, float* packed, ThreadPool& pool);

// Writes rows [first_row, end_row) of a narrow panel that is `width` wide and has `depth` rows in all.
using RoundPanel = void (*)(const float* floats, size_t width, size_t first_row, size_t end_row, size_t depth,
                            float* panel);

// GemmKernel::pack for narrow weights: `floats` lays out a few rows at a time, and `round` narrows them.
void pack_through_floats(const GemmKernel& floats, const MatrixView& source, float* packed, size_t depth,
                         size_t first_row, size_t column_floats, RoundPanel round);

// A right-hand side in memory that `kernel` packed and someone else owns.
struct PackedMatrix {
  const GemmKernel* kernel = nullptr;
  const float* data = nullptr;
  size_t depth = 0;
  size_t columns = 0;

  GemmOperands product(const float* a, Output out, const Epilogue& epilogue) const {
    return {a, Runs{depth}, data, columns, out, epilogue};
  }

  // On the calling thread, with no plan: for products as small as one step of a recurrent layer.
  void multiply(const float* a, size_t rows, size_t a_stride, Output out, size_t out_stride,
                const Epilogue& epilogue = {}) const;
};

}  // namespace inlay::detail::cpu
