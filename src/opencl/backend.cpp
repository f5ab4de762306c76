#include "src/opencl/backend.hpp"

#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "src/core/builtin_backends.hpp"
#include "src/opencl/lowering.hpp"
#include "src/opencl/products/tuner.hpp"
#include "src/opencl/stored_programs.hpp"

namespace inlay::detail::opencl {
namespace {

std::string read_device_choice(Settings& settings) {
  const Setting* choice = settings.find("device");
  if (choice == nullptr) return "gpu";
  if (choice->kind == Setting::Kind::text && !choice->text.empty()) return choice->text;
  constexpr double most_devices = 100;
  if (choice->kind == Setting::Kind::number && choice->number >= 0 && choice->number < most_devices &&
      choice->number == std::floor(choice->number)) {
    return std::to_string(static_cast<int>(choice->number));
  }
  settings.refuse("device", R"("gpu", "any", a device's index, or part of its name)");
  return {};
}

Setup read_setup(Settings& settings) {
  return {
      .device_choice = read_device_choice(settings),
      .half = settings.precision() == Precision::fp16,
      .fast_math = settings.fast_math(),
      .gemm = static_cast<GemmChoice>(settings.choice("gemm", {"auto", "own", "clblast"})),
      .tuning = static_cast<Tuning>(settings.choice("tuning", {"off", "fast", "full"})),
      .cache_dir = settings.options().cache_dir,
      .store = settings.store(),
      .tuning_file = settings.text("tuning_file", ""),
      .progress = settings.options().progress,
  };
}

DeviceInfo describe(const Hardware& device, std::size_t index) {
  DeviceInfo info{.backend = "opencl", .name = device.name};
  info.properties = {
      {"index", text(index)},
      {"type", device.is_gpu ? "gpu" : "other"},
      {"driver", device.driver},
      {"compute_units", text(device.compute_units)},
      {"memory_bytes", text(device.global_memory_bytes)},
      {"local_memory_bytes", text(device.local_memory_bytes)},
      {"max_work_group_size", text(device.max_group_size)},
      {"unified_memory", device.unified_memory ? "yes" : "no"},
  };
  if (device.compute_capability > 0) {
    info.properties.emplace_back("compute_capability", text(device.compute_capability));
  }
  return info;
}

class DeviceMemory final : public Device {
 public:
  DeviceMemory(Context& context, Queue queue) : context_(context), queue_(std::move(queue)) {}

  Result<Memory> allocate(std::size_t bytes, MemoryRole /*role*/) override {
    return context_.allocate(bytes);
  }

  Status write(Buffer to, const void* from, std::size_t bytes) override {
    const std::lock_guard lock(mutex_);
    INLAY_TRY(queue_.write(to, {static_cast<const std::byte*>(from), bytes}));
    return queue_.finish();
  }

  // One cache line of a GPU, which also covers every vector type that the kernels load.
  std::size_t alignment() const override { return 128; }

 private:
  Context& context_;
  std::mutex mutex_;
  Queue queue_;
};

class OpenClTarget final : public Target {
 public:
  OpenClTarget(Setup setup, Queue queue)
      : setup_(std::move(setup)), memory_(*setup_.context, std::move(queue)) {
    if (setup_.store != nullptr)
      stored_ = std::make_unique<StoredPrograms>(setup_.context->api(), *setup_.store);
  }

  Status supports(const Graph& graph, const Node& node) const override {
    return find_rule(graph, node).status();
  }
  Result<std::vector<Unit>> prepare(Region& region) override {
    const StoredPrograms::Work work(stored_.get());
    INLAY_ASSIGN(std::vector<Unit> units, lower_region(setup_, region));
    for (Unit& unit : units) {
      if (stored_) stored_->adopt(unit);
    }
    return units;
  }
  std::string fingerprint() const override {
    const Hardware& device = setup_.context->device();
    return text(device.name, ", ", device.driver, ", ", device.compute_units, " compute units");
  }
  Result<std::unique_ptr<Stream>> stream() override {
    INLAY_ASSIGN(Queue queue, Queue::create(setup_.context));
    auto stream = std::make_unique<DeviceStream>(setup_.context, std::move(queue));
    stream->keep_programs_in(stored_.get());
    return stream;
  }
  Device* device() override { return &memory_; }

 private:
  Setup setup_;
  DeviceMemory memory_;
  std::unique_ptr<StoredPrograms> stored_;
};

class OpenClBackend final : public Backend {
 public:
  explicit OpenClBackend(Result<Api> (*load)()) : load_(load) {}

  std::string id() const override { return "opencl"; }
  void check_options(Settings& settings) const override { read_setup(settings); }

  std::vector<DeviceInfo> devices() override {
    const Result<Api> api = load_();
    const std::vector<Hardware> found = api ? list_devices(*api) : std::vector<Hardware>();
    if (found.empty()) {
      const Error reason = api ? choose_device(found, "any").error() : api.error();
      return {{.backend = id(), .available = false, .reason = reason.message}};
    }
    std::vector<DeviceInfo> infos;
    infos.reserve(found.size());
    for (const Hardware& device : found) infos.push_back(describe(device, infos.size()));
    return infos;
  }

  Result<std::unique_ptr<Target>> open(Settings& settings) override {
    Setup setup = read_setup(settings);
    INLAY_ASSIGN(setup.context, context_for(setup.device_choice));
    INLAY_ASSIGN(setup.tuner, Tuner::create(setup));
    INLAY_ASSIGN(Queue queue, Queue::create(setup.context));
    return std::make_unique<OpenClTarget>(std::move(setup), std::move(queue));
  }

 private:
  Result<std::shared_ptr<Context>> context_for(std::string_view choice) {
    const std::lock_guard lock(mutex_);
    INLAY_ASSIGN(const Api api, load_());
    INLAY_ASSIGN(Hardware device, choose_device(list_devices(api), choice));
    std::shared_ptr<Context>& context = contexts_[device.id];
    if (!context) {
      INLAY_ASSIGN(context, Context::create(api, std::move(device)));
    }
    return context;
  }

  Result<Api> (*load_)();
  std::mutex mutex_;
  std::map<cl_device_id, std::shared_ptr<Context>> contexts_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(Result<Api> (*load)()) { return std::make_shared<OpenClBackend>(load); }

}  // namespace inlay::detail::opencl

std::shared_ptr<inlay::Backend> inlay::detail::make_opencl_backend() {
  return opencl::make_backend(opencl::load_api);
}
