#include "src/backends/opencl/gemm/tiles.hpp"

#include <algorithm>
#include <array>

#include "src/backends/opencl/exec/stream.hpp"

namespace inlay::detail::opencl {
namespace {

using enum Core;

// Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
constexpr Tile scalar_tiles[] = {
    {copying, 64, 64, 32, 8, 4, 2, {3886, 902, 762, 361}},
    {copying, 64, 64, 16, 8, 4, 3, {3733, 505, 405, 303}, true},
    {copying, 128, 16, 16, 4, 4, 2, {3798, 392, 272, 161}},
    {copying, 64, 32, 16, 4, 4, 3, {3827, 324, 226, 182}},
    {copying, 32, 64, 32, 4, 4, 3, {3411, 553, 429, 168}, true},
    {copying, 32, 32, 32, 2, 4, 4, {3146, 333, 283, 109}},
    {copying, 4, 64, 32, 1, 4, 4, {3794, 204, 135, 14}, true},
};
// For devices or compilers that allow none of the others. Each asks less than the one before.
constexpr Tile small_tiles[] = {
    {portable, 16, 32, 16, 4, 4, 2, {3800, 330, 230, 100}, true},
    {portable, 8, 8, 8, 4, 4, 2, {1, 1, 1, 1}, true},
    {portable, 8, 8, 4, 4, 4, 2, {1, 1, 1, 1}, true},
};

constexpr Tile tf32_tiles[] = {
    {mma, 128, 128, 32, 8, 16, 3, {3817, 912, 754, 2069}},
    {mma, 64, 64, 32, 4, 8, 4, {2838, 383, 274, 665}, true},
    {mma, 64, 32, 32, 2, 8, 2, {3549, 417, 188, 233}},
    {mma, 16, 64, 32, 2, 8, 8, {2825, 237, 139, 610}, true},
};

constexpr Tile half_tiles[] = {
    {wgmma, 256, 192, 64, 2, 48, 4, {1587, 1049, 980, 5783}},
    {wgmma, 128, 256, 64, 2, 64, 4, {1297, 665, 665, 4037}},
    {wgmma, 128, 128, 64, 2, 32, 3, {3017, 429, 401, 1369}, true},
    {wgmma, 64, 192, 64, 2, 48, 3, {2993, 365, 365, 1170}},
    {wgmma, 128, 64, 64, 2, 16, 3, {2668, 396, 322, 803}},
    {wgmma, 64, 128, 64, 2, 32, 4, {3107, 266, 242, 827}},
    {wgmma, 64, 128, 64, 2, 32, 3, {3263, 279, 233, 652}},
    {wgmma, 64, 128, 64, 2, 32, 1, {3453, 701, 350, 366}},
    {wgmma, 64, 64, 64, 2, 16, 6, {2840, 225, 225, 542}},
    {wgmma, 64, 64, 64, 2, 16, 2, {3520, 370, 201, 247}},
    {wgmma, 64, 64, 64, 2, 16, 1, {3234, 207, 111, 293}},
    {mma, 128, 128, 64, 8, 16, 3, {3418, 741, 642, 1299}},
    {mma, 64, 64, 64, 4, 8, 4, {2922, 313, 239, 419}, true},
    {mma, 64, 32, 64, 2, 8, 2, {3561, 290, 160, 143}},
    {mma, 64, 32, 64, 2, 8, 1, {3104, 129, 65, 236}},
    {mma, 32, 64, 64, 2, 8, 6, {2908, 234, 177, 333}},
    {mma, 32, 32, 64, 2, 8, 8, {2724, 213, 120, 361}},
    {mma, 16, 64, 64, 2, 8, 8, {3133, 101, 156, 365}, true},
};

double predict(const Hardware& device, const Tile& tile, const Problem& problem, std::int64_t splits) {
  TileCost cost = tile.cost;
  if (problem.depthwise_taps > 0) {
    const int gathering = tile.rows * tile.depth * problem.depthwise_taps / 70;
    cost.lone_round += 500 + gathering * 160 / std::min(tile.group_size(), 160);
    cost.shared_round += gathering;
  }
  const std::int64_t groups = tile.count(problem) * splits;
  const auto load = static_cast<double>(divide_up(groups, device.compute_units));
  const auto rounds = static_cast<double>(divide_up(tile.rounds(problem), splits));
  double time =
      cost.start + rounds * std::max<double>(cost.lone_round, load * cost.shared_round) + load * cost.finish;
  if (splits > 1) {
    // Every group writes its partial sums, and one for each tile reads them all.
    const double kilobytes = tile.rows * tile.columns / 256.0;
    const double meeting = tile.core == portable ? 3150 : 1150;
    time += meeting + kilobytes * (9.5 * static_cast<double>(splits) +
                                   31.2 * static_cast<double>(groups) / device.compute_units);
  }
  return time;
}

// A chain gives a kernel fewer registers and fewer neighbours to hide its waits, which the scalar cores need
// most.
bool is_long(const Tile& tile, double nanoseconds) { return nanoseconds > (tile.core >= mma ? 12000 : 8000); }

/// In a chain, a launch's first wave gets ready while the last launch works. Later ones start cold.
double chain_delay(const Hardware& device, const Tile& tile, std::int64_t groups, double nanoseconds) {
  if (!device.runs_chains || tile.core == portable) return 0;
  const auto bytes = static_cast<std::size_t>(tile.stages * tile.stage_bytes());
  const auto items = static_cast<std::size_t>(tile.group_size());
  constexpr double alone = 4000;
  if (is_long(tile, nanoseconds) || bytes > bay_local_bytes || items > bay_size) return alone;
  const std::size_t per_bay = std::clamp<std::size_t>(2 * most_sharing_bytes / bytes, 1, bay_size / items);
  constexpr double first_waves[] = {0, 0, 1200, 3500};
  const std::int64_t waves = divide_up(groups, static_cast<std::int64_t>(per_bay) * device.compute_units);
  return waves < std::ssize(first_waves) ? first_waves[waves] : alone;
}

bool allows_group(const Hardware& device, const Tile& tile) {
  return static_cast<std::size_t>(tile.group_size()) <=
         std::min(device.max_group_size, device.max_group_extent[0]);
}

}  // namespace

std::int64_t usable_local_bytes(const Hardware& device, bool has_ptx) {
  // Compute capability 9.0 runs programs with up to 227 KB, though the driver reports 48.
  if (device.compute_capability == 90 && has_ptx) return 226 << 10;
  constexpr std::int64_t compilers_share = 256;
  return static_cast<std::int64_t>(device.local_memory_bytes) - compilers_share;
}

std::int64_t spare_scratch_bytes(const Hardware& device) {
  return static_cast<std::int64_t>(device.max_buffer_bytes / 4);
}

std::int64_t Tile::stage_bytes() const {
  return core >= mma ? (rows + columns) * 128 : (rows * (depth + 4) + depth * columns) * 4;
}

std::int64_t Tile::count(const Problem& problem) const {
  return divide_up(problem.rows, rows) * divide_up(problem.columns, columns) * problem.batches();
}

std::int64_t Tile::rounds(const Problem& problem) const {
  return divide_up(std::max(problem.depth, 1), depth);
}

std::string Tile::name() const {
  constexpr std::array cores = {"portable", "copying", "mma", "wgmma"};
  return text(cores[static_cast<std::size_t>(core)], " ", rows, "x", columns, "x", depth, "x", stages);
}

std::string Choice::name() const {
  if (clblast) return "clblast";
  return splits > 1 ? text(tile.name(), " split ", splits) : tile.name();
}

std::vector<Tile> tiles_for(const Hardware& device, Form form, Core best) {
  std::span<const Tile> table = scalar_tiles;
  if (form == Form::tensor_tf32) table = tf32_tiles;
  if (form == Form::tensor_f16) table = half_tiles;
  std::vector<Tile> tiles;
  for (Tile tile : table) {
    // On a CPU each program takes seconds to build, and large tiles gain nothing.
    if (!device.is_gpu && !(tile.general && tile.rows <= 32)) continue;
    if (tile.core == copying && best == portable) {
      tile.core = portable;
      tile.stages = 2;
    }
    const std::int64_t room = usable_local_bytes(device, best != portable) / tile.stage_bytes();
    if (tile.core > best || room < std::min(tile.stages, 2) || !allows_group(device, tile)) continue;
    tile.stages = static_cast<int>(std::min<std::int64_t>(tile.stages, room));
    tiles.push_back(tile);
  }
  if (!is_tensor(form) &&
      std::none_of(tiles.begin(), tiles.end(), [](const Tile& tile) { return tile.general; })) {
    return {small_tiles_for(device).front()};
  }
  return tiles;
}

std::vector<Tile> small_tiles_for(const Hardware& device) {
  std::vector<Tile> tiles;
  for (const Tile& tile : small_tiles) {
    if (allows_group(device, tile) && tile.stages * tile.stage_bytes() <= usable_local_bytes(device, false))
      tiles.push_back(tile);
  }
  // Its launch will say what the device lacks.
  if (tiles.empty()) tiles.push_back(std::end(small_tiles)[-1]);
  return tiles;
}

std::vector<Choice> rank_choices(const Hardware& device, std::span<const Tile> tiles,
                                 const Problem& problem) {
  const std::int64_t most_groups = std::min(8 * device.compute_units, DeviceStream::counter_count);
  std::vector<Choice> choices;
  for (const Tile& tile : tiles) {
    const std::int64_t rounds = tile.rounds(problem);
    if (tile.stages == 1 && rounds > 1) continue;
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}) {
      const std::int64_t groups = tile.count(problem) * splits;
      if (splits > 1 && (rounds < splits || groups > most_groups ||
                         groups * tile.rows * tile.columns * 4 > spare_scratch_bytes(device)))
        break;
      // No split may be left without a round.
      const auto used = static_cast<int>(divide_up(rounds, divide_up(rounds, splits)));
      if (splits > 1 && used == choices.back().splits) continue;
      const double alone = predict(device, tile, problem, used);
      const double delay = chain_delay(device, tile, tile.count(problem) * used, alone);
      choices.push_back({.tile = tile,
                         .splits = used,
                         .nanoseconds = alone + delay,
                         .chain_delay = delay,
                         .is_long = is_long(tile, alone)});
    }
  }
  std::stable_sort(choices.begin(), choices.end(),
                   [](const Choice& a, const Choice& b) { return a.nanoseconds < b.nanoseconds; });
  return choices;
}

}  // namespace inlay::detail::opencl
