#include "src/backends/opencl/nvidia/attention.hpp"

#include "src/backends/opencl/exec/launch.hpp"
#include "src/backends/opencl/nvidia/gemm_cores.hpp"

namespace inlay::detail::opencl {
namespace {

Source mma_source() {
  return Source("ptx.cl").file("attention_problem.cl").file("attention_core_mma.cl").file("attention_mma.cl");
}

Source wgmma_source() {
  Source source("ptx.cl");
  return use_wgmma(source)
      .file("attention_problem.cl")
      .file("attention_core_wgmma.cl")
      .file("attention_mma.cl");
}

std::int64_t group_size(const AttentionTile& tile) { return std::int64_t{tile.queries} * 2 * tile.key_teams; }

std::int64_t bytes_of_rows(const AttentionTile& tile, std::int64_t key_bytes, std::int64_t value_bytes) {
  return tile.queries * key_bytes + std::int64_t{tile.stages} * tile.keys * (key_bytes + value_bytes);
}

std::int64_t mma_bytes(const AttentionTile& tile, std::int64_t key_width, std::int64_t value_width) {
  return bytes_of_rows(tile, 2 * (key_width + 8), 2 * (value_width + 8));
}

std::int64_t wgmma_bytes(const AttentionTile& tile, std::int64_t key_width, std::int64_t value_width) {
  return bytes_of_rows(tile, divide_up(key_width, 64) * 128, divide_up(value_width, 64) * 128);
}

constexpr AttentionCore mma{"mma", mma_source, 16, 16, group_size, mma_bytes};
constexpr AttentionCore wgmma{"wgmma", wgmma_source, 16, 16, group_size, wgmma_bytes, 128};
constexpr AttentionTile tiles[] = {{&mma, 64, 64}, {&mma, 64, 32}, {&mma, 32, 16}};
// Teams meet in the local memory of the values, which has room for that.
constexpr AttentionTile token_tiles[] = {{&mma, 16, 64, 0, 4}, {&mma, 16, 32, 0, 2}, {&mma, 16, 16}};
constexpr AttentionTile long_tiles[] = {
    {&wgmma, 64, 128, 0, 2, 3}, {&wgmma, 64, 128, 0, 2, 2}, {&wgmma, 64, 64}};
constexpr AttentionTile longest_tiles[] = {{&wgmma, 64, 128, 0, 1, 3}};
constexpr AttentionTile tall_tiles[] = {{&wgmma, 128, 64, 0, 1, 3}, {&wgmma, 128, 64}};

constexpr TensorAttention with_mma{
    .tiles = tiles, .spread_tile = {&mma, 32, 128, 0, 4}, .token_tiles = token_tiles};
constexpr TensorAttention with_wgmma{tiles,      with_mma.spread_tile, long_tiles,
                                     tall_tiles, token_tiles,          longest_tiles};

}  // namespace

const TensorAttention& tensor_attention(int compute_capability) {
  return compute_capability == 90 ? with_wgmma : with_mma;
}

}  // namespace inlay::detail::opencl
