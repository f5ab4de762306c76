#pragma once

#include <span>

#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/gemm/vector_matrix.hpp"

namespace inlay::detail::cpu {

// In elements; zero along an axis that is broadcast.
struct HeadStrides {
  ptrdiff_t batch = 0;
  ptrdiff_t head = 0;
  ptrdiff_t row = 0;
  ptrdiff_t column = 0;
};

// softmax(scale * q k^T + mask) v for each head, written as [batch, query, head, value depth].
struct AttentionShape {
  size_t batch = 0;
  size_t heads = 0;
  size_t queries = 0;
  size_t keys = 0;
  size_t key_depth = 0;
  size_t value_depth = 0;
  HeadStrides q;  // its columns are adjacent
  HeadStrides k;
  HeadStrides v;
  HeadStrides mask;  // a row per query; its columns are adjacent, or broadcast
  float scale = 1;
  bool zero_masked_rows = false;
  bool zero_nan_rows = false;
};

struct AttentionBuffers {
  const float* q;
  const float* k;
  const float* v;
  const float* mask;  // or null
  float* out;
  float* scratch;
};

// Rows of scores, each padded to whole vectors.
struct ScoreRows {
  float* scores;
  size_t stride;
  size_t count;
  size_t keys;
  float scale;
  const float* mask;  // or null
  ptrdiff_t mask_stride;
  bool one_mask_value;  // for each row
};

// The scores of a few queries at a time are made, exponentiated and used up while they are in cache.
class AttentionPlan {
 public:
  AttentionPlan(Isa isa, const GemmKernel& gemm, const AttentionShape& shape, ThreadPool& pool);

  size_t scratch_floats() const { return threads_ * worker_floats_; }
  void run(const AttentionBuffers& buffers) const;

 private:
  // Turns scores into exponentials, and gives the sum of each row.
  using Exponentiate = void (*)(const ScoreRows& rows, float* sums);
  using Scale = void (*)(float* values, size_t stride, size_t count, std::span<const float> factors);

  void run_queries(const AttentionBuffers& head, size_t begin, size_t end) const;

  AttentionShape shape_;
  ThreadPool& pool_;
  const GemmKernel& gemm_;
  VectorMatrixKernel multiply_vector_;
  Exponentiate exponentiate_;
  Scale scale_;
  size_t threads_;
  size_t chunks_;  // of one head's queries
  size_t block_rows_;
  size_t score_stride_;
  size_t packed_key_floats_;
  size_t packed_value_floats_;
  size_t worker_floats_;
};

}  // namespace inlay::detail::cpu
