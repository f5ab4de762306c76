#include "src/backends/opencl/gemm/tiles.hpp"

#include <algorithm>
#include <utility>

#include "src/backends/opencl/exec/stream.hpp"

namespace inlay::detail::opencl {
namespace {

// For devices or compilers that allow none of the others. Each asks less than the one before.
constexpr Tile small_tiles[] = {
    {&portable_core, 16, 32, 16, 4, 4, 2, {3800, 330, 230, 100}, true},
    {&portable_core, 8, 8, 8, 4, 4, 2, {1, 1, 1, 1}, true},
    {&portable_core, 8, 8, 4, 4, 4, 2, {1, 1, 1, 1}, true},
};

double predict(const DeviceProfile& device, const Tile& tile, const Gemm& gemm, std::int64_t splits) {
  const Problem& problem = gemm.problem;
  TileCost cost = tile.cost;
  if (problem.depthwise_taps > 0) {
    const int gathering = tile.rows * tile.depth * problem.depthwise_taps / 70;
    cost.lone_round += 500 + gathering * 160 / std::min(tile.group_size(), 160);
    cost.shared_round += gathering;
  }
  const std::int64_t groups = tile_count(tile, gemm) * splits;
  const auto load = static_cast<double>(divide_up(groups, device.compute_units));
  const auto rounds = static_cast<double>(divide_up(round_count(tile, problem), splits));
  double time =
      cost.start + rounds * std::max<double>(cost.lone_round, load * cost.shared_round) + load * cost.finish;
  if (splits > 1) {
    // Every group writes its partial sums, and one for each tile reads them all.
    const double kilobytes = tile.rows * tile.columns / 256.0;
    time += tile.core->split_nanoseconds +
            kilobytes * (9.5 * static_cast<double>(splits) +
                         31.2 * static_cast<double>(groups) / device.compute_units);
  }
  return time;
}

/// The tiles of `best`, and then those of the vendor's less capable cores.
std::vector<Tile> tiles_up_to(const DeviceProfile& device, Form form, const Core& best) {
  std::vector<Tile> tiles;
  if (&best == &portable_core) {
    if (is_portable(form)) tiles.assign(device.portable_tiles.begin(), device.portable_tiles.end());
    return tiles;
  }
  for (const CoreTiles& offered : device.vendor_cores) {
    if (offered.form != form) continue;
    tiles.insert(tiles.begin(), offered.tiles.begin(), offered.tiles.end());
    if (offered.core == &best) break;
  }
  return tiles;
}

bool allows_group(const DeviceProfile& device, const Tile& tile) {
  return static_cast<std::size_t>(tile.group_size()) <=
         std::min(device.max_group_size, device.max_group_extent[0]);
}

}  // namespace

std::int64_t usable_local_bytes(const DeviceProfile& device, bool is_vendors) {
  if (is_vendors && device.vendor_local_bytes) return *device.vendor_local_bytes;
  constexpr std::int64_t compilers_share = 256;
  return static_cast<std::int64_t>(device.local_memory_bytes) - compilers_share;
}

std::int64_t spare_scratch_bytes(const DeviceProfile& device) {
  return static_cast<std::int64_t>(device.max_buffer_bytes / 4);
}

std::int64_t column_tile_count(const Tile& tile, const Gemm& gemm) {
  if (gemm.gated) return divide_up(gemm.problem.columns, tile.columns / 2);
  std::int64_t count = divide_up(gemm.problem.columns, tile.columns);
  for (const Sibling& sibling : gemm.siblings) count += divide_up(sibling.columns, tile.columns);
  return count;
}

std::int64_t tile_count(const Tile& tile, const Gemm& gemm) {
  return divide_up(gemm.problem.rows, tile.rows) * column_tile_count(tile, gemm) * gemm.problem.batches();
}

std::int64_t round_count(const Tile& tile, const Problem& problem) {
  return divide_up(std::max(problem.depth, 1), tile.depth);
}

std::string Choice::name() const {
  if (clblast) return "clblast";
  return splits > 1 ? text(tile.name(), " split ", splits) : tile.name();
}

std::vector<Tile> tiles_for(const DeviceProfile& device, Form form, const Core& best) {
  const bool is_vendors = !best.is_portable;
  std::vector<Tile> tiles;
  for (Tile tile : tiles_up_to(device, form, best)) {
    // On a CPU each program takes seconds to build, and large tiles gain nothing.
    if (!device.is_gpu && !(tile.general && tile.rows <= 32)) continue;
    const std::int64_t room =
        usable_local_bytes(device, is_vendors) / std::max<std::int64_t>(tile.stage_bytes(), 1);
    if (room < std::min(tile.stages, 2) || !allows_group(device, tile)) continue;
    tile.stages = static_cast<int>(std::min<std::int64_t>(tile.stages, room));
    tiles.push_back(tile);
  }
  const auto serves_all = [](const Tile& tile) { return tile.general && !tile.core->is_direct; };
  if (is_portable(form) && std::none_of(tiles.begin(), tiles.end(), serves_all))
    return {small_tiles_for(device).front()};
  return tiles;
}

std::vector<Tile> small_tiles_for(const DeviceProfile& device) {
  std::vector<Tile> tiles;
  for (const Tile& tile : small_tiles) {
    if (allows_group(device, tile) && tile.stages * tile.stage_bytes() <= usable_local_bytes(device, false))
      tiles.push_back(tile);
  }
  // Its launch will say what the device lacks.
  if (tiles.empty()) tiles.push_back(std::end(small_tiles)[-1]);
  return tiles;
}

bool serves(const DeviceProfile& device, const Tile& tile, const Gemm& gemm) {
  const Core& core = *tile.core;
  // A bulk copy takes whole runs of 32 packed columns.
  if (core.gatherers > 0 && gemm.gated && tile.columns % 64 != 0) return false;
  if (core.gatherers > 0 && gemm.integers) return gemm.integers->argument.b_zero_point == 0;
  if (core.gatherers > 0)
    return gemm.a_in_chunks && gemm.a.type == packed_type(gemm.form) && !gemm.gaps &&
           gemm.problem.depthwise_taps == 0;
  // Without local memory, every work-item of a row would work the depthwise filter out again.
  if (core.is_direct && gemm.problem.depthwise_taps > 0) return false;
  // A result that is stored as half is expected to fit one, and so are the parts of its sum.
  if (core.multiplies_halves)
    return gemm.form == Form::f16 && gemm.a.type == DataType::f16 && gemm.y.type == DataType::f16;
  if (!core.reads_image) return true;
  if (gemm.b.slot.role != Slot::Role::fixed) return false;
  return gemm.b.slot.locate({}).offset / size_of(gemm.b.type) + gemm.b.count <= 4 * device.max_image_pixels;
}

std::optional<Tile> stand_in_for(const DeviceProfile& device, const Gemm& gemm, const Choice& choice) {
  if (choice.clblast || choice.tile.is_portable()) return std::nullopt;
  const Core& plainest = *std::ranges::find(device.vendor_cores, gemm.form, &CoreTiles::form)->core;
  for (const Tile& tile : tiles_for(device, gemm.form, plainest)) {
    if (!tile.general || tile.depth != choice.tile.depth || !serves(device, tile, gemm)) continue;
    const bool has_counters = choice.splits == 1 || tile_count(tile, gemm) <= DeviceStream::counter_count;
    return has_counters && tile.name() != choice.tile.name() ? std::optional(tile) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<Choice> rank_choices(const DeviceProfile& device, std::span<const Tile> tiles, const Gemm& gemm) {
  const Problem& problem = gemm.problem;
  const std::int64_t most_groups = std::min(8 * device.compute_units, DeviceStream::counter_count);
  std::vector<Choice> choices;
  for (const Tile& tile : tiles) {
    const std::int64_t rounds = round_count(tile, problem);
    if (tile.stages == 1 && rounds > 1) continue;
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}) {
      const std::int64_t groups = tile_count(tile, gemm) * splits;
      if (splits > 1 && (!tile.core->splits_depth || rounds < splits || groups > most_groups ||
                         groups * tile.rows * tile.columns * 4 > spare_scratch_bytes(device)))
        break;
      // No split may be left without a round.
      const auto used = static_cast<int>(divide_up(rounds, divide_up(rounds, splits)));
      if (splits > 1 && used == choices.back().splits) continue;
      const double alone = predict(device, tile, gemm, used);
      const Batching::Cost batched =
          device.batching != nullptr ? device.batching->cost_of(device, tile, tile_count(tile, gemm) * used,
                                                                alone, gemm.is_surrounded)
                                     : Batching::Cost();
      choices.push_back({.tile = tile,
                         .splits = used,
                         .nanoseconds = alone + batched.delay,
                         .batch_delay = batched.delay,
                         .is_long = batched.is_long});
    }
  }
  std::stable_sort(choices.begin(), choices.end(), [](const Choice& a, const Choice& b) {
    return std::pair(a.tile.family, a.nanoseconds) < std::pair(b.tile.family, b.nanoseconds);
  });
  return choices;
}

}  // namespace inlay::detail::opencl
