// The GEMM cores that use no local memory: gemm_core_direct.cl.

#include "src/backends/opencl/variants/direct_cores.hpp"

namespace inlay::detail::opencl {
namespace {

template <bool broadcasts>
void add_files(Source& source, const Tile& tile) {
  source.file("gemm_core_direct.cl")
      .define("DIRECT", 1)
      .define("HALF_PRODUCTS", tile.core->multiplies_halves)
      .define("B_AS_IMAGE", tile.core->reads_image)
      .define("BROADCASTS", broadcasts);
}

constexpr Core direct_core(std::string_view name, Core core = {.add_files = add_files<false>}) {
  core.name = name;
  core.split_nanoseconds = 3150;
  core.is_portable = core.is_direct = true;
  return core;
}

constexpr Core direct = direct_core("direct");
constexpr Core halves = direct_core("half", {.add_files = add_files<false>, .multiplies_halves = true});
constexpr Core image = direct_core("image", {.add_files = add_files<false>, .reads_image = true});
constexpr Core subgroup = direct_core("subgroup", {.add_files = add_files<true>});

// No cost here is measured. Each is that of a portable tile with as many products and reads.
// Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
std::vector<Tile> direct_tiles(const Core& core) {
  return {{&core, 32, 32, 16, 4, 4, 2, {3400, 300, 125, 100}, true},
          {&core, 64, 16, 16, 4, 4, 2, {3400, 300, 135, 100}},
          {&core, 4, 64, 16, 1, 4, 2, {3400, 110, 68, 14}, true}};
}

std::vector<Tile> subgroup_tiles() {
  std::vector<Tile> tiles = direct_tiles(direct);
  tiles.front().general = false;
  tiles.push_back({&subgroup, 32, 64, 16, 8, 4, 2, {3400, 300, 180, 170}, true});
  return tiles;
}

std::vector<Tile> staged_tiles(const DeviceProfile& device) {
  std::vector<Tile> tiles = default_portable_tiles();
  if (device.group_size(128) < 128 || device.local_memory_bytes < 32 << 10) {
    tiles.push_back({&portable_core, 32, 32, 16, 4, 4, 2, {3400, 320, 150, 109}, true});
    tiles.push_back({&portable_core, 4, 64, 16, 1, 4, 2, {3794, 125, 80, 14}, true});
  }
  return tiles;
}

}  // namespace

std::vector<Tile> candidate_tiles(const DeviceProfile& device, bool has_fixed_lanes) {
  struct Family {
    bool is_possible, is_likely;
    std::vector<Tile> tiles;
  };
  const bool lacks_local_memory = !device.has_own_local_memory;
  // Among the likely ones, the first that can compute a GEMM is taken.
  const Family families[] = {
      {has_fixed_lanes, true, subgroup_tiles()},
      {device.max_image_pixels > 0, device.quirks.caches_only_images, direct_tiles(image)},
      {device.multiplies_halves, lacks_local_memory, direct_tiles(halves)},
      {true, lacks_local_memory, direct_tiles(direct)},
  };
  std::vector<Tile> tiles;
  const auto add = [&](std::vector<Tile> family) {
    for (Tile& tile : family) tile.family = tiles.empty() ? 0 : tiles.back().family + 1;
    tiles.insert(tiles.end(), family.begin(), family.end());
  };
  for (const bool is_likely : {true, false}) {
    for (const Family& family : families) {
      if (family.is_possible && (family.is_likely && device.is_gpu) == is_likely) add(family.tiles);
    }
    if (is_likely) add(staged_tiles(device));
  }
  return tiles;
}

}  // namespace inlay::detail::opencl
