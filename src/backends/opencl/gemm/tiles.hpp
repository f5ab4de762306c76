#pragma once

#include <span>
#include <string>
#include <vector>

#include "src/backends/opencl/gemm/gemm.hpp"

namespace inlay::detail::opencl {

/// What does the multiplying: one of kernels/opencl/gemm_core_*.cl.
enum class Core : std::uint8_t {
  portable,
  copying,  ///< The portable core behind a pipeline of cp.async.
  mma,
  wgmma,
};

/// A work-group's times in nanoseconds, fitted to measurements on an H200. Elsewhere only their ratios count.
struct TileCost {
  int start = 0;
  int lone_round = 0;    ///< With its compute unit to itself.
  int shared_round = 0;  ///< Its share of a busy unit.
  int finish = 0;
};

/// The shape of a work-group's part of a product.
struct Tile {
  Core core = Core::portable;
  int rows = 0, columns = 0, depth = 0;
  int item_rows = 0, item_columns = 0;
  int stages = 2;
  TileCost cost;
  bool general = false;  ///< One of the few that between them serve any size.

  int group_size() const { return rows / item_rows * (columns / item_columns); }
  std::int64_t stage_bytes() const;
  std::int64_t count(const Problem& problem) const;
  std::int64_t rounds(const Problem& problem) const;
  std::string name() const;
};

/// A way to run a product.
struct Choice {
  Tile tile;
  int splits = 1;  ///< Of the depth, among work-groups.
  bool clblast = false;
  double nanoseconds = 0;  ///< Predicted, or measured.
  double chain_delay = 0;  ///< The part of that which only a chain would show.
  bool is_long = false;    ///< Whether it is predicted to run better outside a chain.

  std::string name() const;
};

/// The local memory that a kernel may declare. Portable kernels keep to what the device reports.
std::int64_t usable_local_bytes(const Hardware& device, bool has_ptx);

/// The scratch that a faster method may take. It shares one buffer with the model's values.
std::int64_t spare_scratch_bytes(const Hardware& device);

/// The tiles for `form` that fit the device, where `best` is the most capable core that works on it.
std::vector<Tile> tiles_for(const Hardware& device, Form form, Core best);

/// What to try in turn where the compiler refuses all of those. Not for a tensor form.
std::vector<Tile> small_tiles_for(const Hardware& device);

/// Every sensible split of each tile, fastest first by the tiles' costs.
std::vector<Choice> rank_choices(const Hardware& device, std::span<const Tile> tiles, const Problem& problem);

}  // namespace inlay::detail::opencl
