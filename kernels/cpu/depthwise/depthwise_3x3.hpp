#pragma once

#include "kernels/cpu/conv/conv.hpp"

// Depthwise convolution with the commonest filter. It reads rows where they lie and skips their padding, so
// they need no copy.

namespace inlay::detail::cpu {

// Some rows of outputs. The last vector of their inputs' channels is read whole.
struct Rows3x3 {
  const float* const* in;  // each row that a filter meets, or null for padding
  size_t offset;           // from there to the first channel
  size_t pitch;
  ImageAxis width;
  const float* weights;  // [vector of channels][tap][lane]
  size_t channels;
  size_t rows;
  Output out;  // the rows follow each other
  size_t out_stride;
  Epilogue epilogue;  // all but its function is applied
  // Keeps only the largest of each whole square of four outputs. For a stride of 1, and without a residual.
  bool pools;
};

struct Kernel3x3 {
  size_t tile_rows;
  void (*convolve)(const Rows3x3& rows);
};

// Null for other filters, and without AVX2 or AVX-512. Arm's small cores would wait on its addresses.
const Kernel3x3* kernel_3x3(Isa isa, const FilterShape& shape);

}  // namespace inlay::detail::cpu
