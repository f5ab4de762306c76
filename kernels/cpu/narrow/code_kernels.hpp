#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/narrow/codes.hpp"

// The inner loops of products with packed codes. Each group of a row is scaled to integers of its own, and
// multiplied exactly.

namespace inlay::detail::cpu {

// Rows that are multiplied together.
inline constexpr size_t code_tile_rows = 6;
// Between the rows of their sums. It is whole panels on every processor.
inline constexpr size_t code_tile_stride = 64;

// One way to multiply codes of one width.
struct CodeKernels {
  size_t input_bytes;  // of a rounded input: 1 or 2

  // Rounds a row into a record for each group, `stride` bytes apart. False if the row is not finite, or 16
  // bits would lose too much of it.
  bool (*round_row)(const CodeLayout& layout, const float* row, std::byte* records, size_t stride);
  // Writes the sums of one row and a panel.
  void (*multiply_row)(const CodeLayout& layout, const std::byte* records, size_t stride,
                       const std::byte* panel, float* sums);
  // Widens some groups of a panel to the width of the inputs, each after its header as floats.
  void (*unpack)(const CodeLayout& layout, const std::byte* panel, size_t first, size_t count, std::byte* to);
  // Adds the products of a tile of rows, whose records alternate, and unpacked groups to rows of `sums`.
  void (*multiply_tile)(const CodeLayout& layout, const std::byte* records, const std::byte* unpacked,
                        size_t groups, float* sums);
};

// What follows the integers in a record.
struct GroupFactors {
  float scale;
  float total;         // of the rounded inputs
  std::int32_t start;  // Codes have no sign, and each sum starts by making up for that.
};

constexpr size_t record_bytes(size_t input_bytes) {
  return CodeLayout::largest_group * input_bytes + sizeof(GroupFactors);
}

constexpr size_t unpacked_group_bytes(const CodeLayout& layout, size_t input_bytes) {
  return (2 * sizeof(float) + layout.group * input_bytes) * layout.panel_columns;
}

// With `allows_bytes`, inputs are rounded to 8 bits where that is faster than 16.
const CodeKernels& code_kernels(Isa isa, size_t bits, bool allows_bytes, bool dot_products);

// Writes the weights of some groups of a panel as floats, in rows of `vectors` vectors.
using ExpandKernel = void (*)(const CodeLayout& layout, const std::byte* panel, const float* levels,
                              size_t first, size_t count, size_t vectors, float* to);

ExpandKernel expand_kernel(Isa isa);

}  // namespace inlay::detail::cpu
