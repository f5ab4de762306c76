#pragma once

#include <span>

#include "kernels/cpu/common/layout_name.hpp"
#include "kernels/cpu/common/thread_pool.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"
#include "kernels/cpu/quantized/encoding.hpp"

// Float rows times a matrix whose weights stay at 8 or 4 bits in memory. Each block of a row is scaled to 16
// bits of its own and multiplied exactly, which leaves a relative error of about 2e-5. A row that is not
// finite, or has a block that dwarfs the others, is multiplied in floats.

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

  // The stored weight that stands for zero, unless there are zero points. Those are kept as multiples of it,
  // less one.
  std::int32_t centre() const { return 1 << (bits - 1); }

  // Worked out once, since a small product would notice the divisions.
  size_t blocks = 0;
  size_t panels = 0;
  size_t scale_floats = 0;  // per panel
  size_t panel_bytes = 0;
  size_t row_bytes = 0;  // Its 16-bit numbers, then the scale of each block and the start of its sums.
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
  std::string layout() const;
  size_t packed_bytes() const { return layout_.panels * layout_.panel_bytes; }
  void pack(const NarrowSource& source, std::byte* packed, ThreadPool& pool) const;

  size_t scratch_bytes(size_t rows) const;
  void multiply(const float* a, size_t rows, const std::byte* packed, const Epilogue& epilogue,
                const Output& out, std::byte* scratch, ThreadPool& pool) const;

 private:
  void pack_panel(const NarrowSource& source, size_t column, std::byte* panel) const;
  bool survives_narrowing(const std::byte* narrowed) const;
  void multiply_floats(const float* row, const std::byte* panel, size_t column, const Epilogue& epilogue,
                       const Output& out) const;

  const NarrowKernels& kernels_;
  NarrowLayout layout_;
  std::int32_t offset_ = 0;  // added to the weights, so that none is negative
};

}  // namespace inlay::detail::cpu
