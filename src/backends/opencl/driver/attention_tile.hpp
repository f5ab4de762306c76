#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "src/backends/opencl/driver/source.hpp"

namespace inlay::detail::opencl {

struct AttentionTile;

/// One kernel for attention_problem.cl.
struct AttentionCore {
  std::string_view name;
  Source (*source)();
  int key_unit, value_unit;  ///< Heads are padded to multiples of these.
  std::int64_t (*group_size)(const AttentionTile& tile);
  /// For padded widths.
  std::int64_t (*local_bytes)(const AttentionTile& tile, std::int64_t key_width, std::int64_t value_width);
  /// With more scores and results for each query, it needs more registers than a batch allows.
  int most_batched_sums = std::numeric_limits<int>::max();
};

/// The shape of a work-group's part of an attention.
struct AttentionTile {
  const AttentionCore* core = nullptr;
  int queries = 0, keys = 0;
  int item_queries = 0;  ///< For the portable kernel.
  int key_teams = 1;     ///< For one on tensor cores.
  int stages = 2;

  std::int64_t group_size() const { return core->group_size(*this); }
};

/// Attention on tensor cores, for aligned operands in half.
struct TensorAttention {
  std::span<const AttentionTile> tiles;  ///< From the fastest to the one that asks least of the device.
  AttentionTile spread_tile;             ///< For few queries.
  /// Tiles of 64 queries and of 128, for a core that pays only with many keys. Each in the same order.
  std::span<const AttentionTile> long_tiles, tall_tiles;
  std::span<const AttentionTile> token_tiles;    ///< For the heads of a single token; in the same order.
  std::span<const AttentionTile> longest_tiles;  ///< For a thousand keys or more, and narrow heads.
};

}  // namespace inlay::detail::opencl
