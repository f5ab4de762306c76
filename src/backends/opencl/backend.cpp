#include "src/backends/opencl/backend.hpp"

#include <cmath>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "src/backends/builtin_backends.hpp"
#include "src/backends/opencl/driver/stored_programs.hpp"
#include "src/backends/opencl/exec/background.hpp"
#include "src/backends/opencl/exec/imports.hpp"
#include "src/backends/opencl/exec/memory.hpp"
#include "src/backends/opencl/gemm/tuner.hpp"
#include "src/backends/opencl/ops/rules.hpp"
#include "src/backends/opencl/variants/replay.hpp"
#include "src/options/backend_options.hpp"

namespace inlay::detail::opencl {
namespace {

std::string read_device_choice(Settings& settings) {
  const Setting* choice = settings.find(options::opencl_device.key);
  if (choice == nullptr) return "gpu";
  if (choice->kind == Setting::Kind::text && !choice->text.empty()) return choice->text;
  if (choice->kind == Setting::Kind::number && choice->number >= 0 &&
      choice->number <= static_cast<double>(options::opencl_device.most) &&
      choice->number == std::floor(choice->number)) {
    return std::to_string(static_cast<int>(choice->number));
  }
  settings.refuse(options::opencl_device.key, R"("gpu", "any", a device's index, or part of its name)");
  return {};
}

// Without a cache, every load would have to time the same kernels again.
Tuning read_tuning(Settings& settings) {
  const auto tuning = static_cast<Tuning>(options::opencl_tuning.choice(settings));
  const bool has_cache = !settings.options().cache_dir.empty() || settings.options().cache_fd >= 0;
  return tuning == Tuning::automatic && !has_cache ? Tuning::off : tuning;
}

Setup read_setup(Settings& settings) {
  return {
      .device_choice = read_device_choice(settings),
      .half = settings.precision() == Precision::fp16,
      .fast_math = settings.fast_math(),
      .gemm = static_cast<GemmChoice>(options::opencl_gemm.choice(settings)),
      .tuning = read_tuning(settings),
      .cache_dir = settings.options().cache_dir,
      .store = settings.store(),
      .may_build_later = options::opencl_builds.choice(settings) == 0,
      .tuning_file = settings.text(options::opencl_tuning_file.key, ""),
      .progress = settings.options().progress,
  };
}

DeviceInfo describe(const DeviceProfile& device, std::size_t index) {
  DeviceInfo info{.backend = "opencl",
                  .name = device.name,
                  .available = device.refusal.empty(),
                  .reason = device.refusal};
  info.properties = {
      {"index", text(index)},
      {"type", device.is_gpu ? "gpu" : "other"},
      {"driver", device.driver},
      {"compute_units", text(device.compute_units)},
      {"memory_bytes", text(device.global_memory_bytes)},
      {"local_memory_bytes", text(device.local_memory_bytes)},
      {"max_work_group_size", text(device.max_group_size)},
      {"max_buffer_bytes", text(device.max_buffer_bytes)},
      {"unified_memory", device.unified_memory ? "yes" : "no"},
  };
  for (const auto& [name, value] : device.vendor_properties) info.properties.emplace_back(name, value);
  return info;
}

/// The queues of one target's runners.
class QueueList {
 public:
  QueueList() = default;
  QueueList(const QueueList&) = delete;
  QueueList& operator=(const QueueList&) = delete;
  ~QueueList() {
    if (const auto context = orphaned_in_.lock(); context.use_count() == 2) context->forget_programs();
  }

  /// For a target that a runner keeps past its model's unload: it frees the programs if it is the last.
  void outlive_model(std::weak_ptr<Context> context) { orphaned_in_ = std::move(context); }

  void add(const Shared<cl_command_queue>& queue) {
    const std::lock_guard lock(mutex_);
    std::erase_if(queues_, [&](const auto& known) { return known.expired() || known.lock() == queue; });
    queues_.push_back(queue);
  }

  void drain(const Api& api) {
    const std::lock_guard lock(mutex_);
    for (const auto& known : queues_) {
      if (const auto queue = known.lock()) api.clFinish(queue.get());
    }
  }

 private:
  std::mutex mutex_;
  std::vector<Shared<cl_command_queue>::weak_type> queues_;
  std::weak_ptr<Context> orphaned_in_;
};

class OpenClTarget final : public Target {
 public:
  OpenClTarget(Setup setup, Queue queue, const Options& options, Shared<cl_command_queue> attached_queue)
      : setup_(std::move(setup)),
        memory_(*setup_.context, std::move(queue), options),
        attached_queue_(std::move(attached_queue)) {
    setup_.memory = &memory_;
    // What is stored or timed must be complete.
    if (setup_.may_build_later && setup_.context->device().quirks.compiles_in_turn &&
        setup_.store == nullptr && setup_.tuning == Tuning::off && !options.generation)
      setup_.background = &background_.emplace(setup_.context->programs());
    if (setup_.batches_launches())
      batching_ = setup_.context->device().batching->start_model(setup_.background);
    // CLBlast would repack a matrix that does not start its buffer.
    if (setup_.batches_launches() && setup_.gemm != GemmChoice::clblast) memory_.start_slabs();
    if (setup_.store != nullptr)
      stored_ = std::make_unique<StoredPrograms>(setup_.context->programs(), setup_.context->device(),
                                                 *setup_.store);
  }

  Status supports(const Graph& graph, const Node& node) const override {
    return find_rule(graph, node).status();
  }
  Result<std::vector<Unit>> prepare(Region& region) override {
    const StoredPrograms::Work work(stored_.get());
    decodes_ = decodes_ || is_decoder(region);
    // A decoder's batches are settled by its warm-up alone.
    if (decodes_ && background_) background_->close();
    return lower_region(setup_, region);
  }
  std::string fingerprint() const override {
    const DeviceProfile& device = setup_.context->device();
    return text(device.name, ", ", device.driver, ", ", device.compute_units, " compute units");
  }
  Result<std::unique_ptr<Stream>> stream() override {
    memory_.end_slabs();
    INLAY_ASSIGN(Queue queue,
                 attached_queue_ ? Queue(setup_.context, attached_queue_) : Queue::create(setup_.context));
    queues_->add(queue.shared());
    const StoredPrograms::Work work(stored_.get());
    if (!batching_ && setup_.gemm != GemmChoice::portable)
      queue.use_replayer(trusted_replayer(setup_.context));
    auto stream = std::make_unique<DeviceStream>(setup_.context, std::move(queue));
    stream->keep_programs_in(stored_.get());
    stream->build_later_in(setup_.background);
    if (batching_) {
      INLAY_ASSIGN(std::unique_ptr<LaunchBatcher> batcher, batching_->make_batcher(setup_.context));
      if (batcher && decodes_) batcher->expect_smaller_runs();
      stream->use_batcher(std::move(batcher));
    }
    return stream;
  }
  Device* device() override { return &memory_; }
  Capabilities capabilities() const override {
    Capabilities capabilities{.imports = {MemorySource::device}};
    if (imports_dma_bufs(setup_.context->device())) capabilities.imports.push_back(MemorySource::dma_buf);
    return capabilities;
  }

  const std::shared_ptr<QueueList>& queues() const { return queues_; }

 private:
  /// First, so that it goes after all that holds the context.
  std::shared_ptr<QueueList> queues_ = std::make_shared<QueueList>();
  Setup setup_;
  DeviceMemory memory_;
  Shared<cl_command_queue> attached_queue_;
  std::unique_ptr<StoredPrograms> stored_;
  std::unique_ptr<ModelBatching> batching_;
  bool decodes_ = false;
  /// Last, since its thread uses the rest.
  std::optional<BackgroundBuilds> background_;
};

class OpenClBackend final : public Backend {
 public:
  OpenClBackend(Result<Api> (*load)(), std::optional<Attachment> attachment)
      : load_(load), attachment_(std::move(attachment)) {}

  std::string id() const override { return "opencl"; }
  void check_options(Settings& settings) const override { read_setup(settings); }

  std::vector<DeviceInfo> devices() override {
    const Result<Api> api = load_();
    const std::vector<DeviceProfile> found = api ? usable_devices(*api) : std::vector<DeviceProfile>();
    if (found.empty()) {
      const Error reason = api ? choose_device(found, "any").error() : api.error();
      return {{.backend = id(), .available = false, .reason = reason.message}};
    }
    std::vector<DeviceInfo> infos;
    infos.reserve(found.size());
    for (const DeviceProfile& device : found) infos.push_back(describe(device, infos.size()));
    return infos;
  }

  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    Setup setup = read_setup(settings);
    INLAY_ASSIGN(setup.context, context_for(setup.device_choice));
    INLAY_ASSIGN(setup.tuner, Tuner::create(setup));
    INLAY_ASSIGN(Queue queue, Queue::create(setup.context));
    const std::weak_ptr<Context> context = setup.context;
    auto target = std::make_unique<OpenClTarget>(std::move(setup), std::move(queue), settings.options(),
                                                 attachment_ ? attachment_->queue : nullptr);
    const std::lock_guard lock(mutex_);
    const auto load = loading_.find(std::this_thread::get_id());
    if (load != loading_.end()) load->second->push_back({target->queues(), context});
    return target;
  }

  std::unique_ptr<BackendContext> make_context() override { return std::make_unique<Upkeep>(*this); }

 private:
  struct OpenedTarget {
    std::weak_ptr<QueueList> queues;
    std::weak_ptr<Context> context;
  };
  using OpenedTargets = std::vector<OpenedTarget>;

  /// Drains a model's queues before it is unloaded, and frees a device's programs with its last model.
  class Upkeep final : public BackendContext {
   public:
    explicit Upkeep(OpenClBackend& backend) : backend_(backend) {}

    void before_load(std::uint64_t model) override {
      const std::lock_guard lock(backend_.mutex_);
      backend_.loading_[std::this_thread::get_id()] = &models_[model];
    }
    void after_load(std::uint64_t model, const Status& outcome) override {
      const std::lock_guard lock(backend_.mutex_);
      backend_.loading_.erase(std::this_thread::get_id());
      if (!outcome) forget(model);
    }
    Status before_unload(std::uint64_t model) override {
      for (const OpenedTarget& target : targets_of(model)) {
        if (const auto queues = target.queues.lock()) queues->drain(target.context.lock()->api());
      }
      return {};
    }
    void after_unload(std::uint64_t model, const Status& outcome) override {
      const std::lock_guard lock(backend_.mutex_);
      if (outcome) forget(model);
    }

   private:
    OpenedTargets targets_of(std::uint64_t model) {
      const std::lock_guard lock(backend_.mutex_);
      return models_[model];
    }
    void forget(std::uint64_t model) {
      for (const OpenedTarget& target : models_[model]) {
        if (const auto queues = target.queues.lock()) queues->outlive_model(target.context);
      }
      models_.erase(model);
      // The context itself stays, since CLBlast would keep every one that was ever made.
      for (const auto& [device, context] : backend_.contexts_) {
        if (context.use_count() == 1) context->forget_programs();
      }
    }

    OpenClBackend& backend_;
    std::map<std::uint64_t, OpenedTargets> models_;
  };

  std::vector<DeviceProfile> usable_devices(const Api& api) const {
    return attachment_ ? attachment_->devices : list_devices(api);
  }

  Result<std::shared_ptr<Context>> context_for(std::string_view choice) {
    const std::lock_guard lock(mutex_);
    INLAY_ASSIGN(const Api api, load_());
    const std::vector<DeviceProfile> devices = usable_devices(api);
    INLAY_ASSIGN(DeviceProfile device,
                 choose_device(devices, attachment_ && devices.size() == 1 ? "any" : choice));
    std::shared_ptr<Context>& context = contexts_[device.id];
    if (!context && attachment_) {
      context = std::make_shared<Context>(api, std::move(device), attachment_->context);
    } else if (!context) {
      INLAY_ASSIGN(context, Context::create(api, std::move(device)));
    }
    return context;
  }

  Result<Api> (*load_)();
  std::optional<Attachment> attachment_;
  std::mutex mutex_;
  std::map<cl_device_id, std::shared_ptr<Context>> contexts_;
  /// A load opens its targets on its own thread, which is how they are matched with its model.
  std::map<std::thread::id, OpenedTargets*> loading_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Result<Api> (*load)(), std::optional<Attachment> attachment) {
  return std::make_shared<OpenClBackend>(load, std::move(attachment));
}

}  // namespace inlay::detail::opencl

std::shared_ptr<inlay::Backend> inlay::detail::make_opencl_backend() {
  return opencl::make_backend(opencl::load_api);
}
