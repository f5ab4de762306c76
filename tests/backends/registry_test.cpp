// Contexts, capabilities and "auto", with back ends that are made up here.

#include <algorithm>
#include <chrono>
#include <thread>

#include <inlay/builder.hpp>
#include <inlay/detail/backend/reference.hpp>
#include <inlay/ops/control.hpp>

#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using std::chrono::milliseconds;

/// The reference kernels on float32, each after a sleep. It writes down what its contexts are told.
class Pretend final : public Backend {
 public:
  explicit Pretend(std::string name, milliseconds step = {}) : name_(std::move(name)), step_(step) {}

  std::string id() const override { return name_; }
  std::vector<DeviceInfo> devices() override { return {{name_, "pretend"}}; }
  Result<std::unique_ptr<Target>> open(Settings& /*settings*/) override {
    if (!present) return fail(ErrorCode::unavailable, "unplugged");
    return std::make_unique<Opened>(*this);
  }
  std::unique_ptr<BackendContext> make_context() override {
    return std::make_unique<Diary>(*this, ++contexts);
  }

  bool present = true;
  bool takes_nodes = true;
  bool fails_runs = false;
  bool refuses_unloads = false;
  Capabilities declared;
  int contexts = 0;
  int targets = 0;
  int steps_run = 0;
  std::string diary;

 private:
  struct SlowStep final : Step {
    SlowStep(Pretend& owner, std::unique_ptr<Step> inner) : backend(owner), plain(std::move(inner)) {}
    Status run(const StepBuffers& buffers) override {
      ++backend.steps_run;
      std::this_thread::sleep_for(backend.step_);
      return backend.fails_runs ? fail(ErrorCode::device, "lost") : plain->run(buffers);
    }
    Pretend& backend;
    std::unique_ptr<Step> plain;
  };

  struct SlowKernel final : Kernel {
    SlowKernel(Pretend& owner, const Node& node) : backend(owner), plain(detail::make_plain_kernel(node)) {}
    Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
      return std::make_unique<SlowStep>(backend, checked(plain->plan(context)));
    }
    Pretend& backend;
    std::unique_ptr<Kernel> plain;
  };

  struct Opened final : Target {
    explicit Opened(Pretend& owner) : backend(owner) { ++backend.targets; }
    ~Opened() override { --backend.targets; }
    Status supports(const Graph& graph, const Node& node) const override {
      const bool takes = backend.takes_nodes && graph[node.inputs[0]].type == DataType::f32 &&
                         !node.op.is<op::MatMul>() && !node.op.is<op::Conv>();
      return takes ? Status() : fail(ErrorCode::unsupported, "not this");
    }
    Result<std::vector<Unit>> prepare(Region& region) override {
      std::vector<Unit> units;
      for (const NodeId id : region.nodes()) {
        const Node& node = region.graph().nodes[id];
        if (node.op.kind() != OpKind::reshape)
          units.push_back({{id}, node.inputs, node.outputs, std::make_unique<SlowKernel>(backend, node)});
      }
      return units;
    }
    Capabilities capabilities() const override { return backend.declared; }
    Pretend& backend;
  };

  struct Diary final : BackendContext {
    Diary(Pretend& owner, int ordinal) : backend(owner), name(static_cast<char>('a' + ordinal - 1)) {}
    void before_load(std::uint64_t model) override { write("load", model); }
    void after_load(std::uint64_t model, const Status& outcome) override {
      write(outcome ? "loaded" : "failed", model);
    }
    Status before_unload(std::uint64_t model) override {
      write("unload", model);
      return backend.refuses_unloads ? fail(ErrorCode::device, "busy") : Status();
    }
    void after_unload(std::uint64_t model, const Status& outcome) override {
      write(outcome ? "gone" : "stays", model);
    }
    /// As "a:load1/0": the context, the event, the model, and the targets alive.
    void write(const char* event, std::uint64_t model) const {
      backend.diary += detail::text(name, ':', event, model, '/', backend.targets, ' ');
    }
    Pretend& backend;
    char name;
  };

  std::string name_;
  milliseconds step_;
};

Graph exponential(const Shape& shape = {4}) {
  GraphBuilder builder;
  builder.output("y",
                 builder.add(op::Unary{{UnaryFunction::exp}}, {builder.input("x", DataType::f32, shape)}));
  return checked(std::move(builder).finish());
}

Runtime runtime_with(std::initializer_list<std::shared_ptr<Pretend>> backends, const Options& options) {
  Runtime runtime = checked(Runtime::create(options));
  require(runtime.remove_backend("opencl"));
  for (const auto& backend : backends) {
    if (backend->id() == "cpu") require(runtime.remove_backend("cpu"));
    require(runtime.add_backend(backend));
  }
  return runtime;
}

TEST_CASE("a context hears of every load and unload of its runtime", "[context]") {
  const auto npu = std::make_shared<Pretend>("npu");
  const Runtime first = runtime_with({npu}, {.backends = {"npu"}});
  const Runtime second = runtime_with({npu}, {});
  CHECK(checked(first.load(exponential())).info().id == 1);
  CHECK(std::exchange(npu->diary, "") == "a:load1/0 a:loaded1/1 a:unload1/1 a:gone1/0 ");

  CHECK_FALSE(first.load(std::string("no such file")));
  CHECK_FALSE(first.load(exponential(), R"({"npu": {"unknown": 1}})"));
  CHECK_FALSE(first.load(exponential(), R"({"shapes": {"x": [5]}})"));
  CHECK(std::exchange(npu->diary, "") ==
        "a:load2/0 a:failed2/0 a:load3/0 a:failed3/0 a:load4/0 a:failed4/0 ");

  checked(second.load(exponential()));
  CHECK(npu->diary == "b:load1/0 b:loaded1/0 b:unload1/0 b:gone1/0 ");
  CHECK(npu->contexts == 2);
}

TEST_CASE("a context may refuse an unload, but not the end of a model", "[context]") {
  const auto willing = std::make_shared<Pretend>("willing");
  const auto npu = std::make_shared<Pretend>("npu");
  npu->refuses_unloads = true;
  Runtime runtime = runtime_with({willing, npu}, {.backends = {"npu"}});
  {
    Model model = checked(runtime.load(exponential()));
    require(runtime.remove_backend("npu"));
    require_error(model.unload(), ErrorCode::device, "back end 'npu' refuses to unload the model: busy");
    CHECK(willing->diary == "a:load1/0 a:loaded1/0 a:unload1/0 a:stays1/0 ");
    CHECK(checked(model.run({{"x", tensor_of(DataType::f32, {4}, {0, 0, 0, 0})}}))[0].as<float>()[0] == 1);
  }
  CHECK(npu->diary == "a:load1/0 a:loaded1/1 a:unload1/1 a:stays1/1 a:unload1/1 a:gone1/0 ");
}

BackendInfo info_of(const Runtime& runtime, std::string_view id) {
  for (const BackendInfo& info : runtime.backends()) {
    if (info.id == id) return info;
  }
  FAIL("no such back end");
  return {};
}

TEST_CASE("capabilities are declared or found out", "[capabilities]") {
  const auto npu = std::make_shared<Pretend>("npu");
  const Runtime runtime = runtime_with({npu}, {});
  BackendInfo info = info_of(runtime, "npu");
  CHECK(info.available);
  CHECK(info.capabilities.types == std::vector{DataType::f32});
  CHECK(info.capabilities.imports == std::vector{MemorySource::caller_buffer, MemorySource::dma_buf});
  CHECK(info.costs.empty());
  CHECK(npu->steps_run == 0);
  CHECK(info_of(runtime, "reference").capabilities.types.size() == detail::data_type_count);

  npu->declared.types = {DataType::i16};
  CHECK(info_of(runtime, "npu").capabilities.types == std::vector{DataType::i16});
  npu->present = false;
  info = checked(runtime.measure_backend("npu"));
  CHECK((!info.available && info.reason == "unplugged" && info.costs.empty()));
  require_error(runtime.measure_backend("nup"), ErrorCode::not_found, "did you mean 'npu'");
}

TEST_CASE("costs are measured on request, or set", "[capabilities]") {
  const auto npu = std::make_shared<Pretend>("npu", milliseconds(300));
  const auto with = [&](const char* json) { return runtime_with({npu}, checked(Options().with(json))); };
  const BackendInfo set = checked(
      with(R"({"npu": {"cost": {"float32": {"time": 0.5}, "int8": {"power": 2}}}})").measure_backend("npu"));
  REQUIRE(set.costs.size() == 2);
  CHECK((set.costs[0].time == 0.5 && !set.costs[0].power));
  CHECK((set.costs[1].type == DataType::i8 && !set.costs[1].time && set.costs[1].power == 2));
  CHECK(npu->steps_run == 0);

  const BackendInfo measured = checked(with("").measure_backend("npu"));
  REQUIRE(measured.costs.size() == 1);
  CHECK(measured.costs[0].time.value_or(0) > 2);
  CHECK_FALSE(measured.costs[0].power);

  require_error(Runtime::create(R"({"cpu.cost.float32.time": 0})"), ErrorCode::invalid_option, "above 0");
  require_error(Runtime::create(R"({"cpu.cost.float32.tim": 1})"), ErrorCode::invalid_option,
                "did you mean 'cpu.cost.float32.time'");
}

TEST_CASE("a back end without control flow gets nothing inside a branch", "[capabilities]") {
  GraphBuilder builder;
  const auto branch = std::make_shared<const Graph>(exponential());
  const ValueId x = builder.add(op::Unary{{UnaryFunction::sin}}, {builder.input("x", DataType::f32, {4})});
  builder.output("y", builder.add(op::If{branch, branch}, {builder.input("if", DataType::boolean, {}), x}));
  const Graph graph = checked(std::move(builder).finish());
  const auto npu = std::make_shared<Pretend>("npu");
  npu->declared.control_flow = GENERATE(true, false);
  const Model model = checked(runtime_with({npu}, {.backends = {"npu"}}).load(graph));
  REQUIRE(model.info().nodes.size() == 3);
  CHECK(model.info().nodes[0].backend == "npu");
  CHECK(model.info().nodes[1].backend == (npu->declared.control_flow ? "npu" : "cpu"));
}

/// In `pattern`, a star stands for any text.
bool is_like(std::string_view text, std::string_view pattern) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return text == pattern;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t rest = star; rest <= text.size(); ++rest) {
    if (is_like(text.substr(rest), pattern.substr(star + 1))) return true;
  }
  return false;
}

void check_like(const std::string& text, const std::string& pattern) {
  INFO(text << " should be like " << pattern);
  CHECK(is_like(text, pattern));
}

/// A CPU and a GPU of which one is slow.
struct Machine {
  explicit Machine(bool gpu_is_faster, Options options = {})
      : cpu(std::make_shared<Pretend>("cpu", milliseconds(gpu_is_faster ? 60 : 0))),
        gpu(std::make_shared<Pretend>("gpu", milliseconds(gpu_is_faster ? 0 : 60))),
        runtime(runtime_with({cpu, gpu}, (options.backends = {"auto"}, options))) {}

  /// Also checks that the model runs where the choice says.
  std::string choice(const Graph& graph = exponential(), std::string_view options = {}) const {
    cpu->steps_run = gpu->steps_run = 0;
    const Model model = checked(runtime.load(graph, options));
    check_like(model.info().backend_choice, model.info().nodes.back().backend + ": *");
    return model.info().backend_choice;
  }
  bool measured() const { return cpu->steps_run + gpu->steps_run > 0; }

  std::shared_ptr<Pretend> cpu;
  std::shared_ptr<Pretend> gpu;
  Runtime runtime;
};

TEST_CASE("auto takes the faster back end, and remembers it", "[auto]") {
  const bool gpu_is_faster = GENERATE(true, false);
  const std::string winner = gpu_is_faster ? "gpu" : "cpu";
  const Machine machine(gpu_is_faster);
  check_like(machine.choice(), winner + ": measured*; cpu: *; gpu: *");
  check_like(machine.choice(), winner + ": remembered*");
  CHECK_FALSE(machine.measured());
  check_like(machine.choice(exponential({unknown_dim})), winner + ": measured*");
  check_like(machine.choice(exponential({unknown_dim}), R"({"shapes": {"x": [9]}})"), winner + ": measured*");
  CHECK(machine.cpu->targets + machine.gpu->targets == 0);
}

TEST_CASE("auto remembers in the cache, for other runtimes", "[auto]") {
  const Folder cache;
  check_like(Machine(true, {.cache_dir = cache / "cache"}).choice(), "gpu: measured*");
  const Machine later(true, {.cache_dir = cache / "cache"});
  check_like(later.choice(), "gpu: remembered*");
  CHECK_FALSE(later.measured());
  later.gpu->present = false;
  CHECK(later.choice() == "cpu: nothing else is available; gpu: unplugged");
  CHECK_FALSE(later.measured());
}

TEST_CASE("auto stays on the CPU where it cannot compare", "[auto]") {
  const Machine machine(true);
  SECTION("the other fails, which may pass") {
    machine.gpu->fails_runs = true;
    check_like(machine.choice(), "cpu: *gpu: lost*");
    machine.gpu->fails_runs = false;
    check_like(machine.choice(), "gpu: measured*");
  }
  SECTION("the other takes nothing") {
    machine.gpu->takes_nodes = false;
    check_like(machine.choice(), "cpu: *gpu: it takes none of the nodes*");
  }
  SECTION("made-up inputs do not fit") {
    GraphBuilder builder;
    const ValueId x = builder.input("x", DataType::f32, {2, unknown_dim});
    builder.output("y", builder.add(op::Binary{}, {x, builder.input("z", DataType::f32, {2, 3})}));
    const Graph graph = checked(std::move(builder).finish());
    check_like(machine.choice(graph), "cpu: nothing could be measured*");
    check_like(machine.choice(graph, R"({"shapes": {"x": [2, 3]}})"), "gpu: measured*");
  }
  SECTION("errors are those of any load") {
    require_error(machine.runtime.load(std::string("absent.onnx")), ErrorCode::not_found, "absent.onnx");
    require_error(machine.runtime.load(exponential(), R"({"gpu.x": 1})"), ErrorCode::invalid_option, "gpu.x");
    require_error(machine.runtime.load(exponential(), R"({"backends": ["auto", "cpu"]})"),
                  ErrorCode::invalid_option, "alone");
  }
}

TEST_CASE("auto leaves state untouched", "[auto]") {
  GraphBuilder builder;
  const ValueId total = builder.variable("total", builder.scalar(DataType::f32, 10));
  const ValueId next = builder.add(op::Binary{}, {total, builder.input("x", DataType::f32, {})});
  builder.assign(total, next);
  builder.output("y", next);
  const Machine machine(true);
  Runner runner = checked(checked(machine.runtime.load(checked(std::move(builder).finish()))).runner());
  CHECK(machine.measured());
  AnyTensor one = tensor_of(DataType::f32, {}, {1});
  require(runner.bind("x", one));
  require(runner.run());
  CHECK(checked(runner.output(0)).as<float>()[0] == 11);
}

TEST_CASE("auto compares the CPU with OpenCL", "[auto][needs-opencl]") {
  Case g;
  g.expose(g.add(op::MatMul{}, {g.random_input({8, 16}), g.random_constant({16, 16})}));
  const Model model = checked(shared_runtime().load(g.built(), R"({"backends": "auto"})"));
  check_like(model.info().backend_choice,
             model.info().nodes[0].backend + ": measured*; cpu: * ms; opencl: * ms*");
  CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-5);
}

}  // namespace
}  // namespace inlay::test
