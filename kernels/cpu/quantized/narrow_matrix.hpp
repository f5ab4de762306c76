#pragma once

#include <span>

#include "kernels/cpu/epilogue.hpp"
#include "kernels/cpu/quantized/encoding.hpp"
#include "kernels/cpu/thread_pool.hpp"

// Float rows times a matrix whose weights stay at 8 or 4 bits in memory. Each block of a row is scaled to 16
// bits of its own and multiplied exactly, which leaves a relative error of about 2e-5.

namespace inlay::detail::cpu {

// Quantised weights as the model has them.
struct NarrowSource {
  const std::uint8_t* weights = nullptr;
  DataType type = DataType::i8;
  size_t depth = 0;
  size_t columns = 0;
  size_t depth_step = 0;
  size_t column_step = 0;
  // The entry for weight (k, n) is k / scale_block * block_step + n * scale_step.
  std::span<const float> scales;
  std::span<const std::int32_t> zero_points;
  size_t scale_block = 0;  // a multiple of `least_block`, or 0 for the whole depth
  size_t block_step = 0;
  size_t scale_step = 0;

  static constexpr size_t least_block = 16;
};

// The packed form: panels of columns, each with its scales, its zero points if any, and then its weights.
struct NarrowLayout {
  size_t depth = 0;
  size_t columns = 0;
  size_t panel_columns = 0;
  size_t block = 0;             // of a row, under one scale
  size_t blocks_per_scale = 0;  // of the weights
  size_t bits = 8;
  bool has_zero_points = false;

  size_t blocks() const { return ceil_div(depth, block); }
  size_t panels() const { return ceil_div(columns, panel_columns); }
  size_t scale_floats() const {
    return ceil_div(blocks(), blocks_per_scale) * panel_columns * (has_zero_points ? 2 : 1);
  }
  size_t panel_bytes() const {
    return scale_floats() * sizeof(float) + blocks() * block * panel_columns * bits / 8;
  }
  // A row holds its 16-bit numbers, then the scale and the sum of each block.
  size_t row_bytes() const {
    return round_up(blocks() * (block * sizeof(std::int16_t) + 2 * sizeof(float)), cache_line_bytes);
  }
};

struct NarrowKernels {
  size_t panel_columns;
  void (*narrow_row)(const NarrowLayout& layout, const float* row, std::byte* to);
  // Everything but the epilogue's function, for the panel at `column`.
  void (*multiply)(const NarrowLayout& layout, const std::byte* rows, size_t count, const std::byte* panel,
                   size_t column, const Epilogue& epilogue, const Output& out);
};

const NarrowKernels& narrow_kernels(Isa isa);

class NarrowMatrix {
 public:
  NarrowMatrix(Isa isa, const NarrowSource& source);

  size_t bits() const { return layout_.bits; }
  size_t columns() const { return layout_.columns; }
  size_t packed_bytes() const { return layout_.panels() * layout_.panel_bytes(); }
  void pack(const NarrowSource& source, std::byte* packed, ThreadPool& pool) const;

  size_t scratch_bytes(size_t rows) const;
  void multiply(const float* a, size_t rows, const std::byte* packed, const Epilogue& epilogue,
                const Output& out, std::byte* scratch, ThreadPool& pool) const;

 private:
  void pack_panel(const NarrowSource& source, size_t column, std::byte* panel) const;

  const NarrowKernels& kernels_;
  NarrowLayout layout_;
  std::int32_t centre_ = 0;  // taken off the weights, to make them signed
};

}  // namespace inlay::detail::cpu
