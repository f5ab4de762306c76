#include "src/backends/opencl/driver/gemm_tile.hpp"

#include <inlay/result.hpp>

namespace inlay::detail::opencl {

constinit const Core portable_core{
    .name = "portable",
    .add_files = [](Source& source, const Tile&) { source.file("gemm_core_portable.cl"); },
    .split_nanoseconds = 3150,
    .is_portable = true};

std::int64_t Tile::stage_bytes() const {
  if (core->is_direct) return 0;
  if (core->multiplies_bytes) return rows * (depth + 16) + depth * columns;
  return core->uses_tensor_cores ? (rows + columns) * 128 : (rows * (depth + 4) + depth * columns) * 4;
}

std::string Tile::name() const {
  return text(core->name, " ", rows, "x", columns, "x", depth, core->is_direct ? "" : text("x", stages));
}

std::vector<Tile> default_portable_tiles() {
  // Core; rows, columns and depth; a work-item's rows and columns; stages; cost; general.
  return {
      {&portable_core, 64, 64, 32, 8, 4, 2, {3886, 902, 762, 361}},
      {&portable_core, 64, 64, 16, 8, 4, 2, {3733, 505, 405, 303}, true},
      {&portable_core, 128, 16, 16, 4, 4, 2, {3798, 392, 272, 161}},
      {&portable_core, 64, 32, 16, 4, 4, 2, {3827, 324, 226, 182}},
      {&portable_core, 32, 64, 32, 4, 4, 2, {3411, 553, 429, 168}, true},
      {&portable_core, 32, 32, 32, 2, 4, 2, {3146, 333, 283, 109}},
      {&portable_core, 4, 64, 32, 1, 4, 2, {3794, 204, 135, 14}, true},
  };
}

}  // namespace inlay::detail::opencl
