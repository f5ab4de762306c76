#pragma once

#include <span>

#include "kernels/cpu/matrix/matrix_unit.hpp"
#include "kernels/cpu/quantized/finish.hpp"
#include "kernels/cpu/quantized/multiplier.hpp"

// The inner loops of integer products. Inputs are first staged: copied, padded and made unsigned. A tile then
// finds the input for (row, step) at staged + row_offsets[row] + step_offsets[step], whatever the window.

namespace inlay::detail::cpu {

inline constexpr size_t step_depth = 4;
// Raw sums come in rows of this many columns.
inline constexpr size_t raw_columns = 64;
// Staged inputs and per-channel arrays are followed by this many bytes that kernels may touch.
inline constexpr size_t slack_bytes = raw_columns * sizeof(float);

// Eight bits of an input tensor.
struct BytePlane {
  const std::uint8_t* data = nullptr;
  std::uint8_t flip = 0;
  std::uint8_t zero = 0;  // after the flip
};

// Where a tile's sums go: to `sums` if that is set, and otherwise, scaled and rounded, to `output`.
struct TileOutput {
  std::int32_t* sums = nullptr;
  std::uint8_t* output = nullptr;
  const size_t* output_offsets = nullptr;  // per row
  const float* scales = nullptr;           // per column, like the biases
  const float* biases = nullptr;
  ByteRange range;
  const SumsOutput* results = nullptr;  // AMX alone takes this, in place of `sums` and `output`.
};

// Those of vector v of the columns are [starts[v], starts[v + 1]).
struct Extras {
  const std::uint32_t* starts = nullptr;
  const std::int32_t* steps = nullptr;
  const std::int8_t* weights = nullptr;
};

struct Tiles {
  const std::uint8_t* staged = nullptr;
  std::span<const size_t> row_offsets;
  std::span<const size_t> step_offsets;
  size_t columns = 0;
  // Panel after panel, each step after step, with four bytes per column.
  const std::int8_t* weights = nullptr;
  bool is_tiled = false;  // with panels that are shaped for AMX
  Extras extras;
  // Sums start as -(input_zero * weight_sums + column_terms + row_terms). The last two are optional.
  std::int32_t input_zero = 0;
  const std::int32_t* weight_sums = nullptr;
  const std::int32_t* column_terms = nullptr;
  const std::int32_t* row_terms = nullptr;
  std::int8_t* widened = nullptr;  // aligned room for a panel of words, if those are staged
  TileOutput out;

  size_t panel_steps() const { return round_up(step_offsets.size(), is_tiled ? amx_panels.step_words : 1); }
};

// How the rows of a job are gathered for a matrix unit.
struct DenseRows {
  const MatrixUnit* unit = nullptr;
  size_t run_steps = 0;          // Steps come in runs of this many adjacent ones.
  std::uint8_t* rows = nullptr;  // aligned room for all of them, in whole tiles
  bool is_shared = false;        // with the jobs for the columns that follow
  bool is_gathered = false;      // by such a job
  // If rows are evenly spaced, and read where they lie: the offset of each run, and that of the second row.
  const size_t* runs = nullptr;
  size_t row_words = 0;
  const void* next_weights = nullptr;  // what to fetch after the job's own
  bool ends_at_last_row = false;       // Nothing past it may be read. There is a whole tile of rows.

  // In words, of which a step is one.
  static constexpr size_t stride(size_t steps) { return spread_stride(steps + cache_line_floats); }
};

// weight_zero times the sum of each row's inputs, plus the a1 a2 of paired words.
struct RowTerms {
  const std::uint8_t* staged = nullptr;
  std::span<const size_t> row_offsets;
  std::span<const size_t> step_offsets;
  size_t run_steps = 0;  // Steps come in runs of this many adjacent ones.
  std::int32_t weight_zero = 0;
  bool paired = false;
};

// One line of a window's input, in elements: padding, data, padding.
struct StagedLine {
  size_t before = 0;
  size_t inside = 0;
  size_t after = 0;
};

// Two input lines of a depthwise convolution, for one panel of channels, to be interleaved as 16 bits.
struct LinePair {
  const std::uint8_t* lines[2] = {};  // null for padding
  const std::uint8_t* end = nullptr;  // of the tensor
  size_t channels = 0;                // from one pixel to the next
  size_t columns = 0;
  StagedLine pixels;
};

inline constexpr size_t winograd_positions = 16;

// The outputs of a 3x3 convolution, cut into tiles of two by two.
struct WinogradBlock {
  size_t lines = 0;
  size_t columns = 0;
  size_t channels = 0;  // of the input; whole steps

  size_t tiles() const { return ceil_div(lines, 2) * ceil_div(columns, 2); }
  size_t position_bytes() const { return round_up(channels * sizeof(std::int16_t), 32); }
  size_t transformed_bytes() const { return tiles() * winograd_positions * position_bytes(); }
};

struct WinogradKernels {
  void (*transform_inputs)(const std::uint8_t* staged, size_t line_bytes, const WinogradBlock& block,
                           std::uint8_t* to);
  // `job.staged` holds the transformed inputs. The zero points are the weights', per column.
  void (*multiply)(const Tiles& job, const WinogradBlock& block, const std::int32_t* zero_points);
};

struct TileKernels {
  size_t lanes;
  size_t panel_columns;  // of the widest panel
  size_t tile_rows;
  void (*stage_line)(const BytePlane& from, const StagedLine& line, bool words, std::uint8_t* to);
  void (*row_terms)(const RowTerms& job, bool words, std::int32_t* terms);
  void (*multiply)(const Tiles& job, Multiplier multiplier);
  // Where int8_unit has one. The job has no column terms.
  void (*multiply_dense)(const Tiles& job, const DenseRows& dense);
  void (*stage_pair)(const BytePlane& from, const LinePair& pair, std::uint8_t* to);
  // One panel, in which each column has inputs of its own: two words per step, as are its weights.
  void (*multiply_depthwise)(const Tiles& job, bool has_dot_products);
  WinogradKernels winograd;

  // The width of the next panel when `columns` are left: one, two or four vectors.
  constexpr size_t panel_width(size_t columns) const {
    size_t width = panel_columns;
    while (width > lanes && columns + lanes <= width) width /= 2;
    return width;
  }
};

const TileKernels& tile_kernels(Isa isa);

}  // namespace inlay::detail::cpu
