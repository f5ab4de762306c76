#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include <inlay/detail/tensor/data_type.hpp>

#include "kernels/cpu/common/thread_pool.hpp"

// Matrices of 2-, 4- or 8-bit codes, where weight = (code - zero point) * scale, and how they are packed.

namespace inlay::detail::cpu {

// A number for each block of each column, at column * column_step + block * block_step.
struct BlockNumbers {
  const void* data = nullptr;
  // A float, i32, or u8 for numbers that are packed like the codes. Then `column_step` counts bytes.
  DataType type = DataType::f32;
  size_t column_step = 0;
  size_t block_step = 1;
};

// Quantised weights as the model has them.
struct CodeSource {
  const std::uint8_t* codes = nullptr;
  size_t depth = 0;
  size_t columns = 0;
  size_t bits = 8;
  size_t block = 0;  // a multiple of `least_block`
  size_t column_step = 0;
  // 0 if a column's codes are packed, lowest bits first and in whole blocks. Otherwise each has a byte, this
  // far from the next, and `offset` is added to it and to the zero points.
  size_t depth_step = 0;
  int offset = 0;
  BlockNumbers scales;
  BlockNumbers zero_points;  // without data, the middle of the codes' range

  static constexpr size_t least_block = 16;
};

// The packed form is panels of columns. Each block of a panel has a header, which is its scales and then, if
// needed, the middle of the codes' range less its zero points. Its codes follow, as rows of 32-bit words with
// a word for each column.
struct CodeLayout {
  CodeLayout() = default;
  // Reads the scales and zero points, to keep them in 16 bits if that loses nothing.
  CodeLayout(const CodeSource& source, size_t width);

  std::string name() const;
  size_t bytes() const { return ceil_div(columns, panel_columns) * panel_bytes; }
  void pack(const CodeSource& source, std::byte* packed, ThreadPool& pool) const;
  // Writes the weights of one column. `levels`, if not null, has a number for each code in place of zero
  // points.
  void read_column(const std::byte* packed, const float* levels, size_t column, float* weights) const;

  std::int32_t centre() const { return 1 << (bits - 1); }
  size_t word_depth() const { return 32 / bits; }
  size_t group_bytes() const { return group * bits / 8 * panel_columns; }
  size_t panel_at(size_t column) const { return (column >> std::countr_zero(panel_columns)) * panel_bytes; }
  // Where a group has its header and its codes, in its panel.
  size_t header_at(size_t index) const {
    return index / groups_per_block * (header_bytes + groups_per_block * group_bytes());
  }
  size_t codes_at(size_t index) const {
    return (index / groups_per_block + 1) * header_bytes + index * group_bytes();
  }

  size_t depth = 0;
  size_t columns = 0;
  size_t panel_columns = 0;  // a power of two
  size_t bits = 8;
  // Inputs are rounded in groups of 16 or 32, each with a scale of its own.
  size_t group = 0;
  size_t groups = 0;
  size_t groups_per_block = 0;
  DataType scale_type = DataType::f32;
  DataType zero_type = DataType::f32;
  bool has_zero_points = false;
  size_t zeros_at = 0;  // in a header
  size_t header_bytes = 0;
  size_t panel_bytes = 0;

  static constexpr size_t largest_group = 32;
};

}  // namespace inlay::detail::cpu
