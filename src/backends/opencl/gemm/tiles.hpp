#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/backends/opencl/gemm/gemm.hpp"

namespace inlay::detail::opencl {

std::int64_t column_tile_count(const Tile& tile, const Gemm& gemm);
std::int64_t tile_count(const Tile& tile, const Gemm& gemm);
std::int64_t round_count(const Tile& tile, const Problem& problem);

/// A way to run a GEMM.
struct Choice {
  Tile tile;
  int splits = 1;  ///< Of the depth, among work-groups.
  bool clblast = false;
  double nanoseconds = 0;  ///< Predicted, or measured.
  double batch_delay = 0;  ///< The part of that which only a batch would show.
  bool is_long = false;    ///< Whether it is predicted to run better outside a batch.
  /// Runs until the tile has been built in the background.
  std::optional<Tile> stand_in;

  const Tile& built_tile() const { return stand_in ? *stand_in : tile; }
  std::string name() const;
};

/// A general tile of the vendor's plainest core that adds the same numbers in the same order as the choice,
/// and so gives the same bits. One program then serves many layers.
std::optional<Tile> stand_in_for(const DeviceProfile& device, const Gemm& gemm, const Choice& choice);

/// The local memory that a kernel may declare. Portable kernels keep to what the device reports.
std::int64_t usable_local_bytes(const DeviceProfile& device, bool is_vendors);

/// The scratch that a faster method may take. It shares one buffer with the model's values.
std::int64_t spare_scratch_bytes(const DeviceProfile& device);

/// The tiles for `form` that fit the device, where `best` is the most capable core that works on it.
std::vector<Tile> tiles_for(const DeviceProfile& device, Form form, const Core& best);

/// What to try in turn where the compiler refuses all of those. For a form that is portable.
std::vector<Tile> small_tiles_for(const DeviceProfile& device);

/// Whether the tile's core can compute this GEMM.
bool serves(const DeviceProfile& device, const Tile& tile, const Gemm& gemm);

/// Every sensible split of each tile, by family and then fastest first by the tiles' costs.
std::vector<Choice> rank_choices(const DeviceProfile& device, std::span<const Tile> tiles, const Gemm& gemm);

}  // namespace inlay::detail::opencl
