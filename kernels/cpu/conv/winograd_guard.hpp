#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/conv/energy.hpp"
#include "kernels/cpu/conv/winograd_tiling.hpp"

// Winograd's rounding error in every output of a tile follows the largest input of the whole tile, and so do
// its NaNs. A tile in which some output's own window is far smaller than that is therefore summed directly.

namespace inlay::detail::cpu {

// A tile of outputs, by its place in Tiling::outputs.
struct TilePlace {
  const float* image;
  size_t row;
  size_t column;
};

class WinogradGuard {
 public:
  WinogradGuard(const Tiling& tiling, size_t channels, EnergyKernels energy);

  // `energy` is the sum of squares of all that the tile's transforms read.
  bool admits(const TilePlace& tile, float energy) const;

 private:
  // Offsets of a few inputs along one axis, of which each output of a tile reads at least one.
  struct Probes {
    size_t count = 0;  // none if some output reads only padding
    ptrdiff_t offsets[WinogradForm::max_outputs] = {};
  };

  static std::vector<Probes> probes_of(const TileAxis& axis);
  bool probes_reach(const TilePlace& tile, float least) const;
  bool window_reaches(const TilePlace& tile, size_t y, size_t x, float least) const;

  const Tiling& tiling_;
  size_t channels_;
  EnergyKernels energy_;
  std::vector<Probes> row_probes_;
  std::vector<Probes> column_probes_;
};

// Sums tiles tap by tap, with the taps recovered from the transformed filter, so that no second copy of the
// weights is kept for so rare a need.
struct DirectTiles {
  static constexpr size_t slice_depth = 64;

  const GemmKernel& kernel;
  const WinogradForm& form;
  const Tiling& tiling;
  size_t channels;  // of the input
  size_t widest;    // of the panels
  bool has_taps;    // as TapProducts takes them, so that none need be recovered

  size_t tap_floats() const { return form.tile_taps() * std::min(slice_depth, channels) * widest; }
  size_t scratch_floats() const {
    return round_up(tap_floats() + RowBlock::capacity * widest, cache_line_floats);
  }

  // Computes `to`, but for the epilogue's function. `weights` are its channels' transformed ones, point after
  // point, and `places` has an entry for each of its tiles.
  void run(std::span<const TilePlace> places, const float* weights, const OutputTiles& to,
           float* scratch) const;

 private:
  // `stride` is that of the points, or else of the slices.
  void sum_panel(std::span<const TilePlace> places, const float* panel, size_t stride, size_t width,
                 float* taps, float* sums) const;
  void list_rows(std::span<const TilePlace> places, size_t row_tap, size_t column_tap, size_t width,
                 RowBlock& rows) const;
};

}  // namespace inlay::detail::cpu
