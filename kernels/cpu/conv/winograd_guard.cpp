#include "kernels/cpu/conv/winograd_guard.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/conv/winograd_taps.hpp"

namespace inlay::detail::cpu {
namespace {

// An even image has a ratio of about 4. At this one, an output is still within about 3e-5 of its own size.
constexpr float most_energy_ratio = 2048;

}  // namespace

WinogradGuard::WinogradGuard(const Tiling& tiling, size_t channels, EnergyKernels energy)
    : tiling_(tiling),
      channels_(channels),
      energy_(energy),
      row_probes_(probes_of(tiling.rows)),
      column_probes_(probes_of(tiling.columns)) {}

std::vector<WinogradGuard::Probes> WinogradGuard::probes_of(const TileAxis& axis) {
  std::vector<Probes> all(axis.output_tiles());
  for (size_t tile = 0; tile < all.size(); ++tile) {
    Probes& probes = all[tile];
    const size_t outputs = axis.outputs_from(axis.start_of(tile));
    for (size_t output = 0; output < outputs;) {
      // The last tap inside the image serves the most outputs after this one.
      size_t taps = axis.filter.taps;
      while (taps > 0 && axis.input_offset(tile, output, taps - 1) < 0) --taps;
      if (taps == 0) {
        probes.count = 0;
        break;
      }
      probes.offsets[probes.count++] = axis.input_offset(tile, output, taps - 1);
      output += taps;
    }
  }
  return all;
}

bool WinogradGuard::probes_reach(const TilePlace& tile, float least) const {
  const Probes& rows = row_probes_[tile.row];
  const Probes& columns = column_probes_[tile.column];
  bool reached = rows.count > 0 && columns.count > 0;
  for (size_t y = 0; y < rows.count; ++y) {
    for (size_t x = 0; x < columns.count; ++x)
      reached &= energy_.surely_reaches(tile.image + rows.offsets[y] + columns.offsets[x], channels_, least);
  }
  return reached;
}

bool WinogradGuard::window_reaches(const TilePlace& tile, size_t y, size_t x, float least) const {
  float sum = 0;
  for (size_t row_tap = 0; row_tap < tiling_.rows.filter.taps; ++row_tap) {
    const ptrdiff_t row = tiling_.rows.input_offset(tile.row, y, row_tap);
    for (size_t tap = 0; row >= 0 && tap < tiling_.columns.filter.taps; ++tap) {
      const ptrdiff_t column = tiling_.columns.input_offset(tile.column, x, tap);
      if (column >= 0) sum += energy_.sum(tile.image + row + column, channels_);
      if (sum >= least) return true;
    }
  }
  return false;
}

bool WinogradGuard::admits(const TilePlace& tile, float energy) const {
  if (!std::isfinite(energy)) return false;
  const float least = energy * (1 / most_energy_ratio);
  if (least == 0 || probes_reach(tile, least)) return true;
  const size_t rows = tiling_.rows.outputs_from(tiling_.rows.start_of(tile.row));
  const size_t columns = tiling_.columns.outputs_from(tiling_.columns.start_of(tile.column));
  for (size_t y = 0; y < rows; ++y) {
    for (size_t x = 0; x < columns; ++x) {
      if (!window_reaches(tile, y, x, least)) return false;
    }
  }
  return true;
}

// The outputs whose tap lies inside the image. Inputs are counted from the first tile's image.
void DirectTiles::list_rows(std::span<const TilePlace> places, size_t row_tap, size_t column_tap,
                            size_t width, RowBlock& rows) const {
  rows.count = 0;
  size_t pixel = 0;
  for (const TilePlace& place : places) {
    for (size_t y = 0; y < tiling.rows.outputs; ++y) {
      const ptrdiff_t row = tiling.rows.input_offset(place.row, y, row_tap);
      for (size_t x = 0; x < tiling.columns.outputs; ++x, ++pixel) {
        const ptrdiff_t column = tiling.columns.input_offset(place.column, x, column_tap);
        if (row < 0 || column < 0) continue;
        rows.in[rows.count] = place.image - places.front().image + row + column;
        rows.out[rows.count++] = to_signed(pixel * width);
      }
    }
  }
}

void DirectTiles::sum_panel(std::span<const TilePlace> places, const float* panel, size_t stride,
                            size_t width, float* recovered, float* sums) const {
  std::fill_n(sums, places.size() * tiling.rows.outputs * tiling.columns.outputs * width, 0.0F);
  RowBlock rows;
  for (size_t piece = 0; piece < tiling.pieces(); ++piece) {
    const size_t row = piece / tiling.columns.pieces();
    const size_t column = piece % tiling.columns.pieces();
    for (size_t first = 0, depth = 0; first < channels; first += depth) {
      depth = has_taps ? TapProducts::slice_depth : std::min(slice_depth, channels - first);
      const float* const taps = has_taps ? panel + first / depth * stride : recovered;
      if (!has_taps)
        form.recover_filter(panel + (piece * channels + first) * width, stride, depth * width, recovered);
      for (size_t tap = 0; tap < form.tile_taps(); ++tap) {
        const size_t y = tap / form.taps();
        const size_t x = tap % form.taps();
        if (!tiling.rows.has_tap(row, y) || !tiling.columns.has_tap(column, x)) continue;
        list_rows(places, row * tiling.rows.outputs + y, column * tiling.columns.outputs + x, width, rows);
        if (rows.count == 0) continue;
        kernel.multiply(
            {places.front().image + first, Runs{depth}, taps + tap * depth * width, width, {sums, sums}},
            rows);
      }
    }
  }
}

void DirectTiles::run(std::span<const TilePlace> places, const float* weights, const OutputTiles& to,
                      float* scratch) const {
  const size_t depth = has_taps ? form.tile_taps() * TapProducts::slice_depth : tiling.pieces() * channels;
  const size_t panel_columns = has_taps ? kernel.lanes : kernel.panel_columns;
  const size_t tile_pixels = tiling.rows.outputs * tiling.columns.outputs;
  const size_t together = RowBlock::capacity / tile_pixels;
  float* const sums = scratch + tap_floats();
  for (size_t first = 0; first < places.size(); first += together) {
    const size_t count = std::min(together, places.size() - first);
    for (size_t channel = 0; channel < to.channels; channel += panel_columns) {
      const size_t columns = std::min(panel_columns, to.channels - channel);
      const size_t width = round_up(columns, kernel.lanes);
      sum_panel(places.subspan(first, count), weights + channel * depth,
                kernel.packed_floats(depth, to.channels), width, scratch, sums);
      const Epilogue epilogue = to.epilogue.from_channel(channel);
      for (size_t index = 0; index < count; ++index) {
        const OutputTile& tile = to.tiles[first + index];
        for (size_t y = 0; y < tile.rows; ++y) {
          for (size_t x = 0; x < tile.columns; ++x) {
            const ptrdiff_t offset =
                tile.offset + to_signed(y) * to.row_stride + to_signed(x) * to.column_stride;
            epilogue.finish(sums + (index * tile_pixels + y * tiling.columns.outputs + x) * width, columns,
                            to.out + offset + channel);
          }
        }
      }
    }
  }
}

}  // namespace inlay::detail::cpu
