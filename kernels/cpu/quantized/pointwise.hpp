#pragma once

#include <array>

#include "kernels/cpu/quantized/encoding.hpp"

// Arithmetic and pooling on bytes. Numbers are widened in registers only.

namespace inlay::detail::cpu {

// In steps of the output, on unsigned bytes: a * a_factor + b * b_factor, or for a product a * a_factor * b,
// with a and b less their zero points. Each operation rounds.
struct ByteArithmetic {
  bool product = false;
  float a_factor = 1;
  float b_factor = 1;
  ByteRange a;
  ByteRange b;
  ByteRange output;
};

// A run of bytes, or one byte for all of it.
struct ByteOperand {
  const std::uint8_t* data = nullptr;
  bool repeated = false;
};

// The pixels of one pooling window that lie inside the input.
struct ByteWindow {
  const std::uint8_t* first = nullptr;
  const std::uint8_t* end = nullptr;  // of the tensor
  std::array<size_t, 3> counts{1, 1, 1};
  std::array<size_t, 3> steps{};
  size_t channels = 0;
};

struct PointwiseKernels {
  void (*combine)(const ByteArithmetic& how, ByteOperand a, ByteOperand b, std::uint8_t* to, size_t count);
  void (*maximum)(const ByteWindow& window, std::uint8_t flip, std::uint8_t* to);
  // The sum of the window, less its zero points, times `factor`.
  void (*scaled_sum)(const ByteWindow& window, const ByteRange& input, float factor, const ByteRange& output,
                     std::uint8_t* to);
  // The same from 16 bits to 16, for at most 2^15 pixels. Here and below, the window's steps still count
  // bytes.
  void (*scaled_short_sum)(const ByteWindow& window, const Encoding& input, float factor,
                           const Encoding& output, std::uint16_t* to);
  // The same for any window, over floats that are whole numbers of up to 16 bits.
  void (*scaled_float_sum)(const ByteWindow& window, float factor, float* to);
};

const PointwiseKernels& pointwise_kernels(Isa isa);

}  // namespace inlay::detail::cpu
