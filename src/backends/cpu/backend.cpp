#include <algorithm>
#include <mutex>
#include <optional>

#include <inlay/ops/blocks.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "kernels/cpu/quantized/multiplier.hpp"
#include "src/backends/builtin_backends.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "src/backends/cpu/general/selection.hpp"
#include "src/backends/cpu/rules.hpp"
#include "src/backends/cpu/xnnpack/tuner.hpp"
#include "src/options/backend_options.hpp"
#include "src/platform/process.hpp"

namespace inlay::detail::cpu {
namespace {

struct CpuOptions {
  size_t threads;
  GemmChoice gemm;
  Isa highest_isa;
  TuningSetup tuning;
};

CpuOptions read_options(Settings& settings) {
  constexpr Isa limits[] = {Isa::amx, Isa::baseline, Isa::avx2, Isa::avx512, Isa::amx};
  const auto gemm = static_cast<GemmChoice>(options::cpu_gemm.choice(settings));
  if (gemm == GemmChoice::xnnpack && xnnpack_rules().empty()) {
    settings.refuse(options::cpu_gemm.key, "'auto' or 'own', since Inlay was built without XNNPACK");
  }
  return {static_cast<size_t>(options::cpu_threads.integer(settings)),
          gemm,
          limits[options::cpu_isa.choice(settings)],
          {static_cast<Tuning>(options::cpu_tuning.choice(settings)),
           settings.text(options::cpu_tuning_file.key, ""), settings.options().cache_dir, settings.store(),
           settings.options().progress}};
}

class CpuStream final : public Stream {
 public:
  Status begin(bool /*timed*/) override {
    mode_.emplace(Subnormals::kept);
    return {};
  }
  void end() override { mode_.reset(); }

 private:
  std::optional<FloatMode> mode_;
};

class CpuTarget final : public Target {
 public:
  CpuTarget(Isa isa, std::shared_ptr<ThreadPool> pool, GemmChoice gemm, Precision precision,
            std::unique_ptr<Tuner> tuner)
      : pool_(std::move(pool)),
        tuner_(std::move(tuner)),
        machine_{isa, *pool_, gemm, precision, tuner_.get()} {}

  Status supports(const Graph& graph, const Node& node) const override {
    return find_rule(graph, node, machine_).status();
  }
  DynamicKernel dynamic_kernel(const Graph& graph, const Node& node) const override {
    return selection_kernel(graph, node);
  }
  Result<std::vector<Unit>> prepare(Region& region) override {
    CpuStream stream;
    if (tuner_) INLAY_TRY(tuner_->tune(region, machine_, stream));
    return Lowering(region, machine_).run();
  }
  Result<std::unique_ptr<Stream>> stream() override { return std::make_unique<CpuStream>(); }

  // Each pack also names its layout, which may depend on more than this.
  std::string fingerprint() const override {
    return text(machine_.isa, has_dot_products(machine_.isa) ? " with dot products" : "",
                pairs_products(machine_.isa) ? " with spare adders" : "",
                xnnpack_rules().empty() ? "" : ", XNNPACK");
  }

  bool only_packs_weights(const Graph& graph, const Node& node) const override {
    const Result<const Rule*> rule = find_rule(graph, node, machine_);
    const auto is_chosen = [&](const Rule& other) { return &other == *rule; };
    return rule && (node.op.is<op::BlockMatMul>() || std::ranges::any_of(float_conv_rules(), is_chosen) ||
                    std::ranges::any_of(float_matmul_rules(), is_chosen));
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
  std::unique_ptr<Tuner> tuner_;
  Machine machine_;
};

class CpuBackend final : public Backend {
 public:
  std::string id() const override { return "cpu"; }
  // A back end that fails to open is passed over, and a wrong file must not leave a model to `reference`.
  void check_options(Settings& settings) const override {
    TuningSetup setup = read_options(settings).tuning;
    if (setup.file.empty()) return;
    if (const auto tuner = Tuner::create(std::move(setup)); !tuner)
      settings.refuse(options::cpu_tuning_file.key, "a file of tunings: " + tuner.error().message);
  }

  std::vector<DeviceInfo> devices() override {
    return {
        {.backend = id(),
         .name = "host processor",
         .properties = {{"instruction set", text(best_isa())}, {"threads", text(platform::usable_cores())}}}};
  }

  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    CpuOptions options = read_options(settings);
    std::unique_ptr<Tuner> tuner;
    if (options.gemm == GemmChoice::automatic) {
      INLAY_ASSIGN(tuner, Tuner::create(std::move(options.tuning)));
    }
    const size_t threads = options.threads == 0 ? platform::usable_cores() : options.threads;
    return std::make_unique<CpuTarget>(std::min(best_isa(), options.highest_isa), pool_of(threads),
                                       options.gemm, settings.precision(), std::move(tuner));
  }

 private:
  // Models that ask for as many threads share them, and the threads end with the last such model.
  std::shared_ptr<ThreadPool> pool_of(size_t threads) {
    const std::lock_guard lock(mutex_);
    if (pools_.size() < threads) pools_.resize(threads);
    std::shared_ptr<ThreadPool> pool = pools_[threads - 1].lock();
    if (!pool) pools_[threads - 1] = pool = std::make_shared<ThreadPool>(threads);
    return pool;
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<ThreadPool>> pools_;
};

}  // namespace
}  // namespace inlay::detail::cpu

std::shared_ptr<inlay::Backend> inlay::detail::make_cpu_backend() {
  return std::make_shared<cpu::CpuBackend>();
}
