#include "kernels/cpu/narrow/narrow_matrix.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace inlay::detail::cpu {
namespace {

// Rows go through the whole matrix this many at a time, so that they stay in cache.
constexpr size_t rows_at_once = 64;

}  // namespace

NarrowMatrix::NarrowMatrix(Isa isa, const NarrowSource& source)
    : kernels_(narrow_kernels(isa)),
      layout_{.depth = source.depth, .columns = source.columns, .panel_columns = kernels_.panel_columns} {
  layout_.block = source.scale_block % (2 * NarrowSource::least_block) == 0 ? 2 * NarrowSource::least_block
                                                                            : NarrowSource::least_block;
  layout_.blocks = ceil_div(source.depth, layout_.block);
  layout_.blocks_per_scale = source.scale_block == 0 ? layout_.blocks : source.scale_block / layout_.block;

  // Four bits come in bytes, as 0 to 15 or -8 to 7.
  const bool is_signed = source.type == DataType::i8;
  const auto is_nibble = [&](std::uint8_t stored) {
    return static_cast<std::uint8_t>(stored + (is_signed ? 8 : 0)) < 16;
  };
  layout_.bits =
      std::all_of(source.weights, source.weights + source.depth * source.columns, is_nibble) ? 4 : 8;
  offset_ = is_signed ? layout_.centre() : 0;
  layout_.has_zero_points = std::count(source.zero_points.begin(), source.zero_points.end(),
                                       layout_.centre() - offset_) != std::ssize(source.zero_points);

  const size_t width = layout_.panel_columns;
  layout_.panels = ceil_div(source.columns, width);
  layout_.scale_floats =
      ceil_div(layout_.blocks, layout_.blocks_per_scale) * width * (layout_.has_zero_points ? 2 : 1);
  layout_.panel_bytes =
      layout_.scale_floats * sizeof(float) + layout_.blocks * layout_.block * width * layout_.bits / 8;
  layout_.row_bytes =
      round_up(layout_.blocks * (layout_.block * sizeof(std::int16_t) + 2 * sizeof(float)), cache_line_bytes);
}

std::string NarrowMatrix::layout() const {
  return layout_name("narrow matrix", layout_.depth, layout_.columns, layout_.panel_columns, layout_.block,
                     layout_.blocks_per_scale, layout_.bits, layout_.has_zero_points, offset_);
}

void NarrowMatrix::pack_panel(const NarrowSource& source, size_t column, std::byte* panel) const {
  const size_t width = layout_.panel_columns;
  const size_t used = std::min(width, layout_.columns - column);
  std::memset(panel, 0, layout_.panel_bytes);
  auto* scales = reinterpret_cast<float*>(panel);
  for (size_t block = 0; block < ceil_div(layout_.blocks, layout_.blocks_per_scale); ++block) {
    for (size_t n = 0; n < used; ++n) {
      const size_t entry = block * source.block_step + (column + n) * source.scale_step;
      scales[n] = source.scales[entry];
      if (layout_.has_zero_points)
        scales[width + n] =
            static_cast<float>(source.zero_points[entry] + offset_) / static_cast<float>(layout_.centre()) -
            1;
    }
    scales += layout_.has_zero_points ? 2 * width : width;
  }

  // A shift takes weights 2j and 2j + 1 from the lower and the upper half of a lane.
  auto* lanes = reinterpret_cast<std::uint32_t*>(scales);
  const size_t bits = layout_.bits;
  const size_t lane_depth = 32 / bits;
  for (size_t k = 0; k < layout_.depth; ++k) {
    const std::uint8_t* from = source.weights + k * source.depth_step + column * source.column_step;
    std::uint32_t* to = lanes + k / lane_depth * width;
    const size_t shift = k % 2 * 16 + k % lane_depth / 2 * bits;
    for (size_t n = 0; n < used; ++n) {
      to[n] |= (static_cast<std::uint32_t>(from[n * source.column_step] + offset_) & ((1U << bits) - 1))
               << shift;
    }
  }
}

void NarrowMatrix::pack(const NarrowSource& source, std::byte* packed, ThreadPool& pool) const {
  pool.for_each(layout_.panels, pool.threads_for(packed_bytes()), [&](size_t panel, size_t /*worker*/) {
    pack_panel(source, panel * layout_.panel_columns, packed + panel * layout_.panel_bytes);
  });
}

size_t NarrowMatrix::scratch_bytes(size_t rows) const {
  return std::min(rows, rows_at_once) * layout_.row_bytes;
}

bool NarrowMatrix::survives_narrowing(const std::byte* narrowed) const {
  // The bits of a positive float are about its logarithm, in these units.
  constexpr std::uint64_t most_above_mean = std::uint64_t{14} << 23;
  constexpr float least_step = 1e-36F;  // Blocks of zeros have a smaller one.
  const auto* factors =
      reinterpret_cast<const float*>(narrowed + layout_.blocks * layout_.block * sizeof(std::int16_t));
  std::uint64_t sum = 0;
  std::uint64_t count = 0;
  std::uint64_t largest = 0;
  for (size_t block = 0; block < layout_.blocks; ++block) {
    const float step = factors[2 * block];
    if (std::isnan(step)) return false;
    if (step < least_step) continue;
    const std::uint64_t bits = std::bit_cast<std::uint32_t>(step);
    largest = std::max(largest, bits);
    sum += bits;
    ++count;
  }
  return largest * count <= sum + most_above_mean * count;
}

void NarrowMatrix::multiply_floats(const float* row, const std::byte* panel, size_t column,
                                   const Epilogue& epilogue, const Output& out) const {
  constexpr size_t most_columns = 32;
  const size_t width = layout_.panel_columns;
  const size_t bits = layout_.bits;
  const size_t lane_depth = 32 / bits;
  const auto centre = static_cast<float>(layout_.centre());
  const auto* all_scales = reinterpret_cast<const float*>(panel);
  const auto* lanes = reinterpret_cast<const std::uint32_t*>(all_scales + layout_.scale_floats);
  float sums[most_columns] = {};
  for (size_t k = 0; k < layout_.depth; ++k) {
    const float* scales = all_scales + k / (layout_.block * layout_.blocks_per_scale) * width *
                                           (layout_.has_zero_points ? 2 : 1);
    const std::uint32_t* words = lanes + k / lane_depth * width;
    const size_t shift = k % 2 * 16 + k % lane_depth / 2 * bits;
    for (size_t n = 0; n < width; ++n) {
      const float zero = layout_.has_zero_points ? (scales[width + n] + 1) * centre : centre;
      sums[n] += row[k] * ((static_cast<float>(words[n] >> shift & ((1U << bits) - 1)) - zero) * scales[n]);
    }
  }
  epilogue.from_channel(column).finish(sums, std::min(width, layout_.columns - column), out + column);
}

void NarrowMatrix::multiply(const float* a, size_t rows, const std::byte* packed, const Epilogue& epilogue,
                            const Output& out, std::byte* scratch, ThreadPool& pool) const {
  const size_t columns = layout_.columns;
  const size_t row_bytes = layout_.row_bytes;
  const size_t panel_bytes = layout_.panel_bytes;
  for (size_t first = 0; first < rows; first += rows_at_once) {
    const size_t count = std::min(rows_at_once, rows - first);
    bool survives[rows_at_once];
    pool.for_each(count, pool.threads_for(count * layout_.depth), [&](size_t row, size_t /*worker*/) {
      kernels_.narrow_row(layout_, a + (first + row) * layout_.depth, scratch + row * row_bytes);
      survives[row] = survives_narrowing(scratch + row * row_bytes);
    });
    const Output results = out + first * columns;
    const size_t threads =
        pool.threads_for((count + 1) * layout_.depth * columns / (2 * layout_.panel_columns));
    pool.for_ranges(layout_.panels, threads, [&](size_t begin, size_t end, size_t /*worker*/) {
      for (size_t panel = begin; panel < end; ++panel) {
        const std::byte* weights = packed + panel * panel_bytes;
        const size_t column = panel * layout_.panel_columns;
        for (size_t row = 0; row < count; ++row) {
          const size_t run = to_size(std::find(survives + row, survives + count, false) - survives) - row;
          kernels_.multiply(layout_, scratch + row * row_bytes, run, weights, column, epilogue,
                            results + row * columns);
          if ((row += run) == count) break;
          multiply_floats(a + (first + row) * layout_.depth, weights, column, epilogue,
                          results + row * columns);
        }
      }
      const size_t column = begin * layout_.panel_columns;
      for (size_t row = 0; epilogue.function && row < count; ++row) {
        epilogue.from_channel(column).apply_function(results.values + row * columns + column, 1,
                                                     std::min(end * layout_.panel_columns, columns) - column);
      }
    });
  }
}

}  // namespace inlay::detail::cpu
