#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include <inlay/detail/backend/store.hpp>

#include "src/backends/common/tunings.hpp"
#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// The values of `cpu.tuning`, in order.
enum class Tuning : std::uint8_t { off, fast, full };

struct TuningSetup {
  Tuning tuning = Tuning::off;
  std::string file;
  std::string cache_dir;
  Store* store = nullptr;
  std::function<void(std::string_view)> progress;
};

// Times one model's float products in Inlay's kernels and in XNNPACK's, within a budget for the whole model,
// and remembers which is faster. Any thread may call it.
class Tuner {
 public:
  // Loads the tuning file, or else the cache's. Null if there is nothing to tune or to read.
  static Result<std::unique_ptr<Tuner>> create(TuningSetup setup);
  explicit Tuner(TuningSetup setup) : setup_(std::move(setup)) {}

  // Measures the layers of a region that have no result yet.
  Status tune(const Region& region, const Machine& machine, Stream& stream);
  bool prefers_xnnpack(const Graph& graph, const Node& node, const Machine& machine);

 private:
  std::optional<std::string> recall(const std::string& key);
  void keep(const std::string& key, const std::string& choice, bool was_measured);

  TuningSetup setup_;
  std::mutex mutex_;
  Tunings tunings_;
  double seconds_spent_ = 0;
};

}  // namespace inlay::detail::cpu
