#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// A softmax that sees its scores a block at a time, and what else lies between attention's two products.

namespace inlay::detail::cpu {

// For each of some queries: the highest score so far, the sum of the weights exp(score - highest), and the
// sum of the values times those weights.
struct RunningSums {
  float* highest;
  float* weights;
  float* values;
  size_t value_depth;
};

// Rows of floats that lie anywhere, and the matrix that has them as its columns.
template <class Row, class Panel>
struct Transposition {
  Row* const* rows;
  size_t count;
  size_t length;
  Panel* panel;
  size_t width;
};

// In a panel, scores and values have a row for each key or element, and `width` queries side by side.
// Otherwise each query has a row, of whole vectors.
struct SoftmaxKernels {
  // Turn scores into weights, add those to the sums, and bring the values' sums to the new highest score.
  void (*weigh_panel)(float* scores, size_t keys, size_t width, const RunningSums& sums);
  void (*weigh_rows)(float* scores, size_t keys, size_t stride, size_t queries, const RunningSums& sums);
  // Divides the values by the weights, and leaves NaN in the weight of each query whose result is not finite.
  void (*finish_panel)(size_t width, const RunningSums& sums, bool zero_masked_rows);

  // On whole vectors.
  void (*cap)(float* scores, size_t count, float limit);
  // to = factor * from, or to += factor * from.
  void (*scale)(const float* from, float factor, float* to, size_t count, bool adds);
  // panel += factor * rows^T
  void (*add_to_panel)(const Transposition<const float, float>& move, float factor);
  void (*copy_from_panel)(const Transposition<float, const float>& move);
};

const SoftmaxKernels& softmax_kernels(Isa isa);

}  // namespace inlay::detail::cpu
