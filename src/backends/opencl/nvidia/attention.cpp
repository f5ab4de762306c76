#include "src/backends/opencl/nvidia/attention.hpp"

namespace inlay::detail::opencl {
namespace {

Source source() { return Source("ptx.cl").file("attention_problem.cl").file("attention_mma.cl"); }

std::int64_t group_size(const AttentionTile& tile) { return std::int64_t{tile.queries} * 2 * tile.key_teams; }

std::int64_t local_bytes(const AttentionTile& tile, std::int64_t key_width, std::int64_t value_width) {
  const std::int64_t keys = tile.keys;
  return 2 * ((tile.queries + 2 * keys) * (key_width + 8) + 2 * keys * (value_width + 8));
}

constexpr AttentionCore mma{"mma", source, 16, 16, group_size, local_bytes};
constexpr AttentionTile tiles[] = {{&mma, 64, 64}, {&mma, 64, 32}, {&mma, 32, 16}};
// Teams meet in the local memory of the values, which has room for that.
constexpr AttentionTile token_tiles[] = {{&mma, 16, 64, 0, 4}, {&mma, 16, 32, 0, 2}, {&mma, 16, 16}};
constexpr TensorAttention attention{
    .tiles = tiles, .spread_tile = {&mma, 32, 128, 0, 4}, .token_tiles = token_tiles};

}  // namespace

const TensorAttention& mma_attention() { return attention; }

}  // namespace inlay::detail::opencl
