#include "src/backends/opencl/nvidia/batching.hpp"

#include <algorithm>

#include "src/backends/opencl/exec/launch.hpp"
#include "src/backends/opencl/nvidia/chain.hpp"
#include "src/backends/opencl/nvidia/trial.hpp"

namespace inlay::detail::opencl {
namespace {

// A chain gives a kernel fewer registers and fewer neighbours to hide its waits, which the scalar cores need
// most.
bool is_long(const Tile& tile, double nanoseconds, bool surrounded) {
  constexpr int most_sums = 80;
  return tile.item_rows * tile.item_columns > most_sums || nanoseconds > (!tile.core->uses_tensor_cores ? 8000
                                                                          : surrounded ? 30000
                                                                                       : 12000);
}

/// In a chain, a launch's first wave gets ready while the last launch works. Later ones start cold.
double chain_delay(const DeviceProfile& device, const Tile& tile, std::int64_t groups, double nanoseconds,
                   bool surrounded) {
  if (tile.is_portable()) return 0;
  const auto bytes = static_cast<std::size_t>(tile.stages * tile.stage_bytes());
  const auto items = static_cast<std::size_t>(tile.group_size());
  const double alone = surrounded ? 8000 : 4000;
  // Outside a decoder, a tile that only just misses a task serves layers whose neighbours are unchained too.
  const std::size_t most_bytes = surrounded ? task_local_bytes : 112 << 10;
  if (is_long(tile, nanoseconds, surrounded) || bytes > most_bytes || items > task_size) return alone;
  const std::size_t per_task = std::clamp<std::size_t>(2 * most_sharing_bytes / bytes, 1, task_size / items);
  constexpr double first_waves[] = {0, 0, 1200, 3500};
  const std::int64_t waves = divide_up(groups, static_cast<std::int64_t>(per_task) * device.compute_units);
  return waves < std::ssize(first_waves) ? first_waves[waves] : alone;
}

class ModelChains final : public ModelBatching {
 public:
  explicit ModelChains(BackgroundBuilds* background) : program_(background) {}

  Result<std::unique_ptr<LaunchBatcher>> make_batcher(const std::shared_ptr<Context>& context) override {
    if (!chains_work(context)) return std::unique_ptr<LaunchBatcher>();
    return Chain::create(*context, program_);
  }

 private:
  ChainProgram program_;
};

class ChainBatching final : public Batching {
 public:
  std::unique_ptr<ModelBatching> start_model(BackgroundBuilds* background) const override {
    return std::make_unique<ModelChains>(background);
  }
  Cost cost_of(const DeviceProfile& device, const Tile& tile, std::int64_t groups, double nanoseconds,
               bool surrounded) const override {
    return {chain_delay(device, tile, groups, nanoseconds, surrounded),
            is_long(tile, nanoseconds, surrounded)};
  }
};

}  // namespace

const Batching& chain_batching() {
  static constexpr ChainBatching batching;
  return batching;
}

}  // namespace inlay::detail::opencl
