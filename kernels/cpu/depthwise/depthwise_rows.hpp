#pragma once

#include <span>

#include "kernels/cpu/conv/conv.hpp"

// The arithmetic of depthwise convolution. Its input is a ring of recent rows, with their side padding
// written out, for one block of channels: as many as a panel of the matrix kernel, so that a product can fill
// it.

namespace inlay::detail::cpu {

// The rows of the filter that meet the image for one row of outputs.
struct RowWindow {
  size_t ring_offset;  // of the first such row
  size_t first_tap;
  size_t rows;
};

struct DepthwiseRows {
  const float* ring;
  size_t pitch;
  size_t ring_floats;
  size_t ring_step;  // from the input of one filter row to that of the next
  std::span<const RowWindow> windows;
  FilterAxis filter;     // along the row
  const float* weights;  // [vector of channels][tap][lane]
  size_t taps;
  size_t width;
  size_t channels;
  Output out;  // the rows follow each other
  size_t out_stride;
  Epilogue epilogue;  // all but its function is applied
};

struct DepthwiseKernel {
  // The last tile of a row reads the inputs of up to this many outputs that do not exist.
  static constexpr size_t overrun = 3;

  void (*convolve)(const DepthwiseRows& rows);
  // Deals `channels` channels of a row of pixels out to rings that are `block_stride` apart.
  void (*split_row)(const float* in, size_t pixels, size_t in_stride, size_t channels, float* ring,
                    size_t pitch, size_t block_stride);
  // The floats from one pixel of a ring to the next, for an image of so many channels.
  size_t (*pitch_for)(size_t channels);
};

DepthwiseKernel depthwise_kernel(Isa isa, const FilterAxis& along_row);

}  // namespace inlay::detail::cpu
