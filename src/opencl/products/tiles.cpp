#include "src/opencl/products/tiles.hpp"

#include <algorithm>
#include <array>

#include "src/opencl/stream.hpp"

namespace inlay::detail::opencl {
namespace {

using enum Core;

// Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
constexpr Tile scalar_tiles[] = {
    {copying, 64, 128, 32, 8, 8, 2, {3900, 1800, 1650, 700}},
    {copying, 64, 64, 16, 8, 4, 3, {4091, 490, 395, 294}, true},
    {copying, 32, 64, 32, 4, 4, 4, {3249, 510, 405, 361}, true},
    {copying, 64, 32, 16, 4, 4, 3, {4070, 320, 225, 196}},
    {copying, 128, 16, 16, 4, 4, 2, {4500, 400, 260, 200}},
    {copying, 32, 32, 32, 2, 4, 4, {3198, 323, 281, 108}},
    {copying, 4, 64, 32, 1, 4, 4, {3411, 196, 131, 12}, true},
};
// For devices whose limits allow none of the others.
constexpr Tile smallest_tile = {portable, 8, 8, 8, 4, 4, 2, {1, 1, 1, 1}, true};

constexpr Tile tf32_tiles[] = {
    {mma, 128, 128, 32, 8, 16, 3, {3853, 903, 749, 2134}},
    {mma, 64, 64, 32, 4, 8, 4, {2669, 383, 272, 720}, true},
    {mma, 64, 32, 32, 2, 8, 2, {3532, 320, 190, 220}},
    {mma, 16, 64, 32, 2, 8, 8, {2239, 220, 135, 690}, true},
};

constexpr Tile half_tiles[] = {
    {wgmma, 256, 192, 64, 2, 48, 4, {1210, 1019, 954, 6356}},
    {wgmma, 128, 256, 64, 2, 64, 4, {404, 599, 636, 5181}},
    {wgmma, 128, 128, 64, 2, 32, 3, {2667, 423, 379, 1724}, true},
    {wgmma, 128, 64, 64, 2, 16, 3, {2345, 404, 304, 1055}},
    {wgmma, 64, 128, 64, 2, 32, 4, {3069, 256, 226, 941}},
    {wgmma, 64, 128, 64, 2, 32, 3, {3234, 274, 216, 780}},
    {wgmma, 64, 128, 64, 2, 32, 1, {3265, 599, 205, 518}},
    {wgmma, 64, 64, 64, 2, 16, 6, {2404, 224, 186, 701}},
    {wgmma, 64, 64, 64, 2, 16, 2, {3604, 358, 198, 309}},
    {wgmma, 64, 64, 64, 2, 16, 1, {3250, 207, 113, 308}},
    {mma, 128, 128, 64, 8, 16, 3, {3049, 740, 613, 1706}},
    {mma, 64, 64, 64, 4, 8, 4, {2588, 320, 228, 584}, true},
    {mma, 64, 32, 64, 2, 8, 2, {3532, 274, 160, 176}},
    {mma, 32, 64, 64, 2, 8, 6, {3142, 134, 186, 258}},
    {mma, 32, 32, 64, 2, 8, 8, {2479, 215, 114, 386}},
    {mma, 16, 64, 64, 2, 8, 8, {2239, 192, 115, 690}, true},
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
    const double meeting = tile.core == portable ? 3300 : 1300;
    time += meeting + kilobytes * (8.3 * static_cast<double>(splits) +
                                   32.5 * static_cast<double>(groups) / device.compute_units);
  }
  return time;
}

}  // namespace

std::int64_t usable_local_bytes(const Hardware& device, bool has_ptx) {
  // Compute capability 9.0 runs programs with up to 227 KB, though the driver reports 48.
  if (device.compute_capability == 90 && has_ptx) return 226 << 10;
  constexpr std::int64_t compilers_share = 256;
  return static_cast<std::int64_t>(device.local_memory_bytes) - compilers_share;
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
    const auto items = static_cast<std::size_t>(tile.group_size());
    if (tile.core > best || room < std::min(tile.stages, 2) || items > device.max_group_size ||
        items > device.max_group_extent[0]) {
      continue;
    }
    tile.stages = static_cast<int>(std::min<std::int64_t>(tile.stages, room));
    tiles.push_back(tile);
  }
  if (!is_tensor(form) &&
      std::none_of(tiles.begin(), tiles.end(), [](const Tile& tile) { return tile.general; })) {
    return {smallest_tile};
  }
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
      if (splits > 1 && (rounds < splits || tile.count(problem) * splits > most_groups)) break;
      // No split may be left without a round.
      const auto used = static_cast<int>(divide_up(rounds, divide_up(rounds, splits)));
      if (splits > 1 && used == choices.back().splits) continue;
      choices.push_back({.tile = tile, .splits = used, .nanoseconds = predict(device, tile, problem, used)});
    }
  }
  std::stable_sort(choices.begin(), choices.end(),
                   [](const Choice& a, const Choice& b) { return a.nanoseconds < b.nanoseconds; });
  return choices;
}

}  // namespace inlay::detail::opencl
